// Every key of an experiment, from the declarations here and in the registry.
#pragma once

#include <string>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {
namespace option {

inline const Option<std::string> kModel{
    "model", "openai-community/gpt2",
    "A Hugging Face id (id@revision pins it), a folder in that layout, or a .pt file."};
inline const Option<std::string> kTokenizer{"tokenizer", "",
                                            "An id or folder, if not the model's own tokenizer."};
inline const Option<std::string> kPrompts{
    "prompts", "", "A .txt, .jsonl, .json, .csv or .tsv file, or a list of strings or of records."};
inline const Option<std::string> kTruncate{"truncate",
                                           "none",
                                           "left drops the start of a prompt that does not fit.",
                                           {},
                                           {"none", "left"}};
inline const Option<int64_t> kRepeats{
    "repeats", 1, "Independent draws of each whole set.", {1, 1e6}};

inline const Option<std::string> kName{
    .name = "name",
    .fallback = "",
    .help = "Names the results folder; by default the file's name.",
    .free_text = true};
inline const Option<std::string> kPromptField{
    .name = "prompt_field",
    .fallback = "",
    .help = "The column to read; by default prompt, else text, else the only one.",
    .free_text = true};
inline const Option<int64_t> kLimit{"limit", 0, "Only the first N prompts; 0 is all.", {.min = 0}};
inline const Option<std::string> kNgramUnit{
    "ngram_unit", "token", "What n-grams are made of.", {}, {"token", "word"}};

}  // namespace option

struct Key {
  enum Scope : uint8_t {
    kCell,        // Can be swept.
    kExperiment,  // One value for all cells.
    kStructure,   // Has a shape of its own, such as `sweep`.
  };
  Setting setting;
  Scope scope = kCell;
  bool transform = false;
  Strings strategies{};  // Those that declare it, if it is a strategy's own.
};

class Keys {
 public:
  explicit Keys(const Registry& registry);

  [[nodiscard]] const std::vector<Key>& all() const { return keys_; }
  [[nodiscard]] const Registry& registry() const { return registry_; }
  [[nodiscard]] const Key* Lookup(std::string_view name) const;
  // Refuses an unknown name, with the nearest one or with our word for transformers'.
  [[nodiscard]] const Key& Find(std::string_view name) const;
  [[nodiscard]] const Key& Find(const Yaml& entry) const;

 private:
  const Registry& registry_;
  std::vector<Key> keys_;
};

// One value of `setting`; an empty node gives the default.
Value ReadValue(const Setting& setting, const Yaml& node);

template <class T>
T ReadOption(const Option<T>& option, const Yaml& mapping) {
  const Yaml* node = mapping.Find(option.name);
  return node != nullptr ? std::get<T>(ReadValue(option, *node)) : option.fallback;
}

// The JSON Schema of an experiment file.
std::string ExperimentSchema(const Keys& keys);

}  // namespace decodelab
