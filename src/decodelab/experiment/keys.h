// Every key of an experiment, from the declarations here and in the registry.
#pragma once

#include <string>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/experiment/prompts/field_names.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {
namespace option {

inline const Option<std::string> kModel{
    "model", "openai-community/gpt2",
    "A Hugging Face id (id@revision pins it), a folder in that layout, or a .pt file."};
inline const Option<std::string> kTokenizer{"tokenizer", "",
                                            "An id or folder, if not the model's own tokenizer."};
inline const Option<std::string> kPrompts{
    "prompts", "", "A .txt, .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .arrow file, or a list."};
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
inline const Option<int64_t> kFormatVersion{
    .name = "format_version",
    .fallback = 3,
    .help = "Set in a results folder, so that it keeps the defaults that it ran with.",
    .range = {1, 3}};
inline const Option<Strings> kPlugins{
    .name = "plugins",
    .fallback = {},
    .help = "Python files to run, which define strategies, scorers and other plug-ins."};
inline const Option<std::string> kPromptField{
    .name = "prompt_field",
    .fallback = "",
    .help =
        "The column or path (prompt.text) to read; by default prompt, else text, else the only "
        "column.",
    .free_text = true};
inline const Option<std::string> kReferenceField{
    .name = "reference_field",
    .fallback = "",
    .help = "The column or path that holds the references; by default reference.",
    .free_text = true};
inline const Option<std::string> kIdField{
    .name = "id_field",
    .fallback = "",
    .help = "The column or path that holds the prompt's id; by default id or prompt_id.",
    .free_text = true};
inline const Option<std::string> kTextField{
    .name = "text_field",
    .fallback = "",
    .help =
        "For `analyze FILE`: the column or path of the "
        "text or list of texts; by default text, output or completion.",
    .free_text = true};
inline const Option<Strings> kCellField{
    .name = "cell_field",
    .fallback = {},
    .help = "For `analyze FILE`: the columns or paths that tell cells apart; by default cell."};
inline const Option<std::string> kRecordsField{
    .name = "records_field",
    .fallback = "",
    .help = "The path to the list of records inside one JSON object, or the sheet of a workbook.",
    .free_text = true};
inline const Option<Strings> kColumns{"columns", {}, "Names for a table that has no header."};
inline const Option<std::string> kEncoding{
    "encoding", "", "Of a prompt or text file; by default UTF-8, or what a byte-order mark says."};
inline const Option<int64_t> kLimit{"limit", 0, "Only the first N prompts; 0 is all.", {.min = 0}};
inline const Option<std::string> kNgramUnit{
    "ngram_unit", "token", "What n-grams are made of.", {}, {"token", "word"}};
inline const Option<Strings> kAt{
    .name = "at",
    .fallback = {},
    .help = "The K of pass_at_K and its like; by default the powers of two, and each `samples`."};
inline const Option<Strings> kSelect{
    .name = "select",
    .fallback = {},
    .help = "The selectors that each pick one sample from every set; see `list selectors`."};
inline const Option<std::string> kSelectBy{
    .name = "select_by",
    .fallback = "",
    .help = "The column whose highest value the selector `best` picks.",
    .free_text = true};
inline const Option<std::string> kCorrectBy{
    .name = "correct_by",
    .fallback = "",
    .help = "A scorer, or a column of another engine's file, that says which samples are right.",
    .free_text = true};
inline const Option<std::string> kVoteWeight{
    .name = "vote_weight",
    .fallback = "",
    .help = "What a sample's vote counts for in weighted_vote_at_K: confidence, or any score.",
    .free_text = true};
inline const Option<int64_t> kUntilLead{
    .name = "until_lead",
    .fallback = 0,
    .help = "Replays each set's draws until one answer leads by so many votes; 0 is off.",
    .range = {0, 65536}};
inline const Option<Strings> kBy{
    .name = "by",
    .fallback = {},
    .help = "Fields of the records. The results are also given for each of their values."};
inline const Option<std::string> kJudge{
    .name = "judge",
    .fallback = "",
    .help = "A model that scores every text after its prompt, into the column judge_logprob."};
inline const Option<Strings> kShow{
    .name = "show",
    .fallback = {},
    .help = "The metrics that come first in the terminal, the findings and the report."};
inline const Option<std::string> kQuestion{
    .name = "question",
    .fallback = "",
    .help = "What the experiment asks, in words. It heads the report.",
    .free_text = true};

}  // namespace option

// The keys that say how an answer is read.
std::vector<Setting> AnswerKeys();
// The keys that are about a task and its report, AnswerKeys included. All are options of the
// analysis.
std::vector<Setting> TaskKeys();

struct Key {
  enum Scope : uint8_t {
    kCell,        // Can be swept.
    kExperiment,  // One value for all cells.
    kStructure,   // Has a shape of its own, such as `sweep`.
  };
  Setting setting;
  Scope scope = kCell;
  bool transform = false;  // Also set for the keys of a mix and of a thinking budget.
  // Whether its value is hashed into a set's key. If not, it reaches that key through the hash of
  // the weights or of the tokenizer, the prompt's tokens, or the number of the repeat.
  bool in_fingerprint = true;
  // Whether the results have a column for it only if it is swept. So adding prompts or repeats
  // leaves earlier records as they were, and a long template is not copied into every row.
  bool column_only_if_swept = false;
  Strings strategies{};  // If it is a setting of strategies, their names.
  // Set for `template`, `chat` and their like. They reach a set's key through the prompt's tokens.
  bool shapes_prompt = false;
  bool only_for_chats = false;
  bool mapping = false;        // It is written as a mapping, and its value is that as JSON.
  bool target = false;         // Set for `power`, and for the settings of constraints.
  std::string parameter_of{};  // The setting that it is a parameter of, if any.
  std::string only_with{};     // The value that this needs there. If empty, any but the default.
};

// One value of `setting`; an empty node gives the default.
Value ReadValue(const Setting& setting, const Yaml& node);

// The value of `option` in `mapping`.
template <class T>
T ReadOption(const Option<T>& option, const Yaml& mapping) {
  const Yaml* node = mapping.Find(option.name);
  return node != nullptr ? std::get<T>(ReadValue(option, *node)) : option.fallback;
}

// The values of the keys that say how to read a file of records.
FieldNames ReadFieldNames(const Yaml& mapping);

class Keys {
 public:
  // Refuses a setting of the registry whose name is that of another key.
  explicit Keys(const Registry& registry);

  [[nodiscard]] const std::vector<Key>& all() const { return keys_; }
  [[nodiscard]] const Registry& registry() const { return registry_; }
  [[nodiscard]] const Key* Lookup(std::string_view name) const;
  // Refuses an unknown name. It suggests the nearest key, or ours for one of transformers'.
  [[nodiscard]] const Key& Find(std::string_view name) const;
  [[nodiscard]] const Key& Find(const Yaml& entry) const;

  // One value of `key`, with the checks and the form that are the key's own.
  [[nodiscard]] Value Read(const Key& key, const Yaml& node) const;

 private:
  void Add(Key key);

  const Registry& registry_;
  std::vector<Key> keys_;
};

// The JSON Schema of an experiment file.
std::string ExperimentSchema(const Keys& keys);

}  // namespace decodelab
