// samples.jsonl and prompts.jsonl: written from the store in one canonical order, and read back.
#pragma once

#include <functional>
#include <map>

#include "decodelab/store/folder.h"
#include "decodelab/store/saved_set.h"

namespace decodelab {

// The lines of samples.jsonl for one set.
std::string SampleLines(const Json& start, const SetResult& set);

// Writes both files, by cell, prompt and repeat. Warns of what is missing, and returns whether
// nothing is.
bool WriteSamples(const ResultsFolder& folder, const SetIndex& set_index, int threads);

// Hands over the sets in order, some megabytes at a time, without their per-token values.
void ReadSamples(const fs::path& path, const Design& design, int threads,
                 const std::function<void(std::span<const SavedSet>)>& visit);

// The records of prompts.jsonl, which may have several for an id if settings change its tokens.
class SavedPrompts {
 public:
  struct Entry {
    Settings mark;
    std::vector<Token> tokens;
    Strings references;
  };
  SavedPrompts(const fs::path& path, const Strings& columns, bool with_tokens);

  [[nodiscard]] const Entry& Find(const std::string& id, const Cell& cell) const;

 private:
  std::string origin_;
  std::multimap<std::string, Entry> entries_;
};

}  // namespace decodelab
