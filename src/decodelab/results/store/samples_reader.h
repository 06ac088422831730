// Reads samples.jsonl and prompts.jsonl back, to import what the store has lost, and for `score`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Says how samples.jsonl or prompts.jsonl is damaged; empty if both are what `manifest` describes.
std::string FindDamageInSampleFiles(const ResultsFolder& folder, const Manifest& manifest);

// Both files must have passed that check. Of its prompt, a set has only the id and the tokens. Of
// its marks, it has only the columns that `scores` names.
void ReadSampleFiles(const ResultsFolder& folder, const Manifest& manifest, int threads,
                     const SetVisitor& visit, const Strings& scores = {});

// An id has several records where the settings change its text, its tokens or their scores.
class PromptsFile {
 public:
  struct Record {
    InputPrompt input;
    Settings settings{};  // A cell reads this record only if it has all of these.
    std::optional<std::vector<double>> logprobs{};
  };

  PromptsFile(const fs::path& path, const Design& design);

  [[nodiscard]] const Record& Find(const std::string& id, const Cell& cell) const;
  // In the order in which they first appear.
  [[nodiscard]] const Strings& ids() const { return ids_; }

 private:
  std::string path_;
  Strings ids_;
  std::map<std::string, std::vector<Record>> records_;  // By id, in the file's order.
};

}  // namespace decodelab
