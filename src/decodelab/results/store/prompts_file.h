// prompts.jsonl: written from an index, and read back where there is none.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// Returns the file's HashLines.
std::string WritePromptsFile(const fs::path& path, const SetIndex& index, const StoreReader& store);
// The same hash, with nothing written.
std::string HashPromptLines(const SetIndex& index, const StoreReader& store);

// An id has several records where the settings change its text, its tokens or their scores.
class PromptsFile {
 public:
  struct Record {
    Settings settings;  // A cell reads this record only if it has all of these.
    std::string text;
    std::vector<Token> tokens;
    Strings references;
    std::optional<std::vector<double>> logprobs;
    std::string other_fields{};  // As in Prompt.
  };

  PromptsFile(const fs::path& path, const Design& design);

  [[nodiscard]] const Record& Find(const std::string& id, const Cell& cell) const;
  [[nodiscard]] std::vector<PromptInfo> prompts() const;
  // The id that was the last to appear.
  [[nodiscard]] const std::string& last_id() const { return last_id_; }

 private:
  std::string path_;
  std::string last_id_;
  std::map<std::string, std::vector<Record>> records_;  // By id, in the file's order.
};

}  // namespace decodelab
