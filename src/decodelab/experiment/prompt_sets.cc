#include "decodelab/experiment/prompt_sets.h"

#include <algorithm>
#include <optional>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/decoding/constraints/model_constraints.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {
namespace {

std::string EmitPrompts(const Yaml& source) {
  Yaml holder{.kind = Yaml::kMap};
  holder.Set(std::string(option::kPrompts.name), source);
  return EmitYaml(holder);
}

// The prompts as a YAML list, if that reads back the same. It may not, since JSON can nest deeper
// than our YAML, and can have longer keys.
std::optional<std::vector<Yaml>> AsYamlList(const std::vector<Prompt>& prompts,
                                            const RecordNeeds& needs) {
  try {
    Yaml list{.kind = Yaml::kList};
    for (const Prompt& prompt : prompts) list.items.push_back(ParseYaml(prompt.ToJsonLine(), ""));
    const Yaml saved = ParseYaml(EmitPrompts(list), "");
    if (PromptLoader().Read(saved.items.at(0), needs) != prompts) return std::nullopt;
    return std::move(list.items);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace

std::string PromptSets::Label(const Yaml& source) {
  std::string& label = labels_[EmitPrompts(source)];
  if (!label.empty()) return label;
  const std::string stem = source.kind == Yaml::kScalar ? RecordFileStem(source.text) : "list";
  label = stem;
  for (int n = 2; sources_.contains(label); ++n) {
    label = fmt::format("{}-{}", stem, n);
  }
  sources_[label] = {source};
  return label;
}

std::set<std::string> PromptSets::Read(const std::vector<Settings>& cells, const Keys& keys) {
  std::set<std::pair<std::string, std::string>> uses;  // (label, template)
  for (const Settings& cell : cells) {
    if (!cell.Has(option::kPrompts.name)) continue;
    uses.emplace(cell.Get(option::kPrompts), FormatOfCell(cell).prompt_template);
    for (const auto& [name, other] : experiment_.others) {
      uses.emplace(cell.Get(option::kPrompts), SettingsOfOther(cell, other).Get(option::kTemplate));
    }
    const Strings fields = ConstraintFields(keys.registry().constraints(), cell);
    RecordNeeds& needs = sources_.at(cell.Get(option::kPrompts)).needs;
    needs.constraint_fields.insert(fields.begin(), fields.end());
  }
  for (const auto& [label, prompt_template] : uses) sources_.at(label).needs.Add(prompt_template);

  std::set<std::string> with_conversations;
  for (const auto& [label, source] : sources_) {
    std::vector<Prompt>& prompts = experiment_.prompt_sets[label];
    prompts = loader_.Read(source.value, source.needs);
    if (std::ranges::count(prompts, Prompt::kMessages, &Prompt::form) > 0) {
      with_conversations.insert(label);
    }
  }
  return with_conversations;
}

void PromptSets::Freeze(Yaml& source, bool may_inline) {
  const std::string label = Label(source);
  const std::vector<Prompt>& prompts = experiment_.prompt_sets.at(label);
  std::string lines;
  for (const Prompt& prompt : prompts) lines += prompt.ToJsonLine() + '\n';

  // A node takes two bytes at least, so this keeps the saved file well within the limits.
  if (may_inline && lines.size() < kMaxYamlNodes) {
    if (std::optional<std::vector<Yaml>> items = AsYamlList(prompts, sources_.at(label).needs)) {
      source.kind = Yaml::kList;
      source.items = std::move(*items);
      return;
    }
  }
  source.kind = Yaml::kScalar;
  source.items.clear();
  source.text =
      fmt::format("{}/{:.16}/{}.jsonl", kSavedPromptsFolder, Hasher().Bytes(lines).Hex(), label);
  experiment_.saved_files[source.text] = std::move(lines);
}

}  // namespace decodelab
