#include "decodelab/run/cell_prompts.h"

#include <algorithm>

#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompts/prompt_template.h"

namespace decodelab {
namespace {

bool NeedsBuilding(const std::vector<Prompt>& records, const PromptFormat& format) {
  return format.Rewrites() || std::ranges::count(records, Prompt::kMessages, &Prompt::form) > 0;
}

bool MakesChats(const std::vector<Prompt>& records, const PromptFormat& format) {
  const auto is_chat = [&](const Prompt& record) { return format.MakesChat(record); };
  return format.chat || std::ranges::any_of(records, is_chat);
}

// An other that is no chat does not inherit what only a chat reads.
PromptFormat FormatOfOther(const Settings& cell, const Settings& other,
                           const std::vector<Prompt>& records) {
  PromptFormat format = FormatOfCell(SettingsOfOther(cell, other));
  if (MakesChats(records, format)) return format;
  if (!other.Get(option::kSystem).empty()) RefuseWithoutChat(option::kSystem.name);
  return {.prompt_template = format.prompt_template};
}

// A record's prompt_tokens are the cell's own prompt. An other with another format needs its text.
void DropGivenTokens(std::vector<Prompt>& prompts, const PromptFormat& format) {
  const bool reads_text =
      format.prompt_template.empty() ||
      std::ranges::count(PromptTemplate(format.prompt_template).fields(), "prompt") > 0;
  for (Prompt& prompt : prompts) {
    if (prompt.tokens && prompt.text.empty() && reads_text) {
      Refuse(
          "prompt '{}' has only prompt_tokens, from which no other prompt can be made; give it its "
          "text too",
          prompt.id);
    }
    prompt.tokens.reset();
  }
}

}  // namespace

CellPrompts::CellPrompts(const Experiment& experiment, const Registry& registry, ModelPool& pool,
                         int64_t memory_bytes)
    : experiment_(experiment), pool_(pool), builder_(memory_bytes) {
  // This comes first, since opening a model may download or load its weights.
  for (const Settings& cell : experiment.cells) {
    for (const std::string& name : OthersReadBy(cell, experiment.others, registry)) {
      pool.CheckSameTokens(cell, SettingsOfOther(cell, experiment.others.at(name)), name);
    }
  }
  for (const Settings& cell : experiment.cells) {
    own_.push_back(BuildOwn(cell));
    others_.emplace_back();
    for (const std::string& name : OthersReadBy(cell, experiment.others, registry)) {
      const Settings& other = experiment.others.at(name);
      others_.back().emplace(name, At("others." + name, [&] { return BuildOther(cell, other); }));
    }
  }
  builder_.Finish();
}

// That of `settings`, if it has one. A base model has none, and borrows that of the cell's model,
// or else of an other.
const ModelSource& CellPrompts::ModelWithChatTemplate(const Settings& settings,
                                                      const Settings& cell,
                                                      const PromptFormat& format) {
  const auto has_one = [&](const ModelSource& each) {
    return HasChatTemplate(pool_.ChatSourceFor(each));
  };
  const std::vector<Prompt>& records = experiment_.prompt_sets.at(cell.Get(option::kPrompts));
  const ModelSource& model = pool_.Open(settings);
  if (experiment_.others.empty() || has_one(model) || !MakesChats(records, format)) return model;
  if (const ModelSource& own = pool_.Open(cell); has_one(own)) return own;
  for (const auto& [name, other] : experiment_.others) {
    const Settings of_other = SettingsOfOther(cell, other);
    pool_.CheckSameTokens(cell, of_other, name);
    if (const ModelSource& lender = pool_.Open(of_other); has_one(lender)) return lender;
  }
  return model;
}

PromptsForModel CellPrompts::BuildOwn(const Settings& cell) {
  const std::string list = cell.Get(option::kPrompts);
  const std::vector<Prompt>& records = experiment_.prompt_sets.at(list);
  const ModelSource& model = pool_.Open(cell);
  const PromptFormat format = FormatOfCell(cell);
  const ModelSource& with_template = ModelWithChatTemplate(cell, cell, format);
  const auto [entry, is_new] = known_.try_emplace({list, &with_template, format, true}, &records);
  if (is_new && NeedsBuilding(records, format)) {
    builder_.Add(built_.emplace_back(records), format, pool_.ChatSourceFor(with_template));
    entry->second = &built_.back();
  }
  return {&model, entry->second};
}

PromptsForModel CellPrompts::BuildOther(const Settings& cell, const Settings& other) {
  const std::string list = cell.Get(option::kPrompts);
  const std::vector<Prompt>& records = experiment_.prompt_sets.at(list);
  const Settings settings = SettingsOfOther(cell, other);
  const ModelSource& model = pool_.Open(settings);
  const PromptFormat format = FormatOfOther(cell, other, records);
  const bool keeps_tokens = format == FormatOfCell(cell);
  const ModelSource& with_template = ModelWithChatTemplate(settings, cell, format);
  const auto [entry, is_new] =
      known_.try_emplace({list, &with_template, format, keeps_tokens}, &records);
  if (is_new && (NeedsBuilding(records, format) || !keeps_tokens)) {
    std::vector<Prompt>& prompts = built_.emplace_back(records);
    if (!keeps_tokens) DropGivenTokens(prompts, format);
    builder_.AddAnyTemplate(prompts, format, pool_.ChatSourceFor(with_template));
    entry->second = &prompts;
  }
  return {&model, entry->second};
}

}  // namespace decodelab
