// A cell: one full choice of settings, in a form in which equal cells are equal.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/keys.h"

namespace decodelab {

// Whether `name` is `samples` or `beam_width`, the two settings that give the size of a set.
inline bool IsSizeSetting(std::string_view name) {
  return name == option::kSamples.name || name == option::kBeamWidth.name;
}

// Makes `samples` and `beam_width` default to each other.
void LinkSizes(Settings& settings);

// Whether the strategy reads this setting.
bool Uses(const Strategy& strategy, const Key& key);
// Whether `key` is a parameter of a transform or constraint that `settings` have off.
bool IsIdleParameter(const Key& key, const Settings& settings, const Keys& keys);

// Whether the strategy reads answers while it decodes. The answer keys are then part of the cell.
inline bool NeedsAnswers(const Strategy& strategy, const Settings& cell) {
  return strategy.needs_answers && strategy.needs_answers(cell);
}
// If so, `thinking_end` is part of the cell.
inline bool HasThinkingBudget(const Settings& cell) {
  return cell.Has(option::kThinkingBudget.name) && cell.Get(option::kThinkingBudget) >= 0;
}
// The values of the answer keys in `settings`, with their defaults filled in.
Settings AnswerKeysIn(const Settings& settings);

// Checks `given`, and keeps the strategy and the sizes. Any other setting is kept only if the
// strategy uses it and it is not at its default.
Settings NormalizeCell(const Settings& given, const Keys& keys);

// What the tables need to know about a cell that has a target.
struct CellTarget {
  Aim aim = Aim::kStepByStep;
  bool own_distribution = false;  // Its strategy reshapes each step, or it masks first.
  Strings fields{};               // Those of a prompt's record that its constraints read.
};

// A cell as results show it.
struct Cell {
  std::string label{};
  Settings columns{};  // A value for each column that applies to it.
  // The columns that need not agree for a comparison: transforms that are off, and a fixed size.
  Strings idle{};

  // Whether it has a chat's default limit, which gives way to the model's context.
  bool has_chat_limit = false;

  // Planning fills in the rest, which is what the tables need to know without the model.
  size_t input = 0;  // Which of the experiment's sets of tokenised prompts it reads.
  size_t repeats = 1;
  Strings estimators{};
  int64_t vocabulary = 0;
  std::optional<size_t> context{};  // The model's, if it has the limit of a chat.
  bool uses_reference = false;
  bool uses_choices = false;
  bool reads_prompt = false;  // Whether a user's strategy or transform may read the record.
  bool stops_early = false;
  std::optional<Guarantee> guarantee{};  // Empty, like `subsets`, for another engine's texts.
  std::optional<Subsets> subsets{};
  // Its strategy and transforms that were a user's. They may have the names of built-in ones.
  Strings users_code{};
  bool is_chat = false;  // Whether its samples are replies in a chat.
  Strings stops{};       // Its stop strings, with any text that ends a turn of that chat.
  std::optional<Settings> answer_keys{};  // Those that it was decoded with, if it needs answers.
  std::optional<CellTarget> target{};
  // The contexts beside its own that it reads, in the order of their names in `others`.
  std::vector<size_t> contexts{};
  size_t rows_per_prefix = 1;  // More than 1 if its tokens are chosen from several contexts.
  bool is_mixed = false;       // Whether `mix` or `mix_floor` changes its distribution.
  bool compares = false;       // Whether it has compare_with.
  // Whether it also draws each token from the distribution that was compared, so that the
  // divergences add up to one between whole sequences.
  bool draws_as_compared = false;
  std::string fingerprint{};  // A hash of the model, and of the settings that affect a set.

  // The values of these columns, to group cells by. One that the cell lacks is empty.
  [[nodiscard]] std::vector<std::optional<Value>> ValuesOf(const Strings& names) const {
    std::vector<std::optional<Value>> values;
    for (const std::string& name : names) {
      const Value* value = columns.Find(name);
      values.push_back(value != nullptr ? std::optional(*value) : std::nullopt);
    }
    return values;
  }

  // Its columns after a prompt of this length, which may leave less room than max_new_tokens.
  [[nodiscard]] Settings ColumnsAfter(size_t prompt_length) const;

  [[nodiscard]] bool IsUsers(const std::string& name) const {
    return std::ranges::count(users_code, name) > 0;
  }
  // Whether its strategy is the built-in one of this name.
  [[nodiscard]] bool Runs(const std::string& builtin) const {
    return columns.Get(option::kStrategy) == builtin && !IsUsers(builtin);
  }
  // The strategy that made its sets, or null if this program lacks it.
  [[nodiscard]] const Strategy* FindStrategy(const Registry& registry) const;

  // Whether its strategy aims at the target itself. Its samples' probabilities are then unknown.
  [[nodiscard]] bool aims_at_target() const { return target && target->aim != Aim::kStepByStep; }
};

// The cells of an experiment, and the settings that its results have as columns.
struct Design {
  Strings columns;
  std::vector<Cell> cells;
  size_t cells_of_first_folder = 0;  // Set if several folders were joined.

  // The columns in which cells differ.
  [[nodiscard]] Strings Varying() const;
  [[nodiscard]] bool HasTarget() const;
  [[nodiscard]] bool HasRepeats() const;
  // For each cell: the place of its model in a manifest, which lists them as they first appear.
  [[nodiscard]] std::vector<size_t> ModelNumbers() const;
  // For each cell: the first that differs from it only in ModelColumns, unless that is itself.
  [[nodiscard]] std::vector<std::optional<size_t>> Counterparts() const;
};

// Where several folders were joined, this column may say which one a cell came from.
constexpr const char* kFolderColumn = "folder";

// The columns that say which model made a cell's samples. `folder` is one, since two folders may
// give one name to different weights.
Strings ModelColumns();
// The settings that are columns in all results.
Strings StandardColumns();

// `conversation_lists` are the values of `prompts` in which some record is a conversation.
Design DescribeCells(const std::vector<Settings>& cells, const std::set<std::string>& swept,
                     const Keys& keys, const std::set<std::string>& conversation_lists = {});

// Gives the cell its value of `key` from `settings`, unless that has no effect on it.
void SetColumn(const Key& key, const Settings& settings, const Strategy& strategy, bool has_chats,
               const Keys& keys, Cell& cell);
// Names each cell by the columns that tell it from the others.
void LabelCells(Design& design, const Keys& keys);

// Puts `text` on one line, and cuts it to the length of a label. A text that is cut ends in a hash
// of the whole, since few-shot templates may differ only in the middle.
std::string Abbreviate(const std::string& text);

}  // namespace decodelab
