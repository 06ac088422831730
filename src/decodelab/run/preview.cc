#include "decodelab/run/preview.h"

#include <algorithm>
#include <set>
#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/results/compare/compare.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/run/execute.h"
#include "decodelab/run/pilot.h"

namespace decodelab {
namespace {

// A sweep of templates or models may have any number of first prompts.
constexpr size_t kMostPromptsShown = 8;
// Only the ends of a long prompt are shown, since they are where a template usually goes wrong.
constexpr size_t kBytesShownAtEachEnd = 500;

struct FirstPrompt {
  const Cell& cell;   // The first cell that has this prompt.
  std::string other;  // The name in `others` that reads it, or empty for the cell's own model.
  std::string id;
  std::vector<Token> tokens;
  std::string text;  // Of its tokens, so that it shows a start token and what truncation left.
};

// One for each way in which the cells' first prompts differ.
std::vector<FirstPrompt> FirstPrompts(const Plan& plan) {
  std::vector<FirstPrompt> prompts;
  std::set<std::pair<std::string, std::vector<Token>>> seen;
  const auto add = [&](const Cell& cell, const std::string& other, size_t context) {
    const Input& input = plan.set_index.inputs[cell.input];
    const InputPrompt& first = input.prompts.at(0);
    const std::vector<Token> tokens(first.TokensIn(context).begin(), first.TokensIn(context).end());
    const std::string text = plan.ContextsOf(input.model)[context]->tokenizer().Decode(tokens);
    if (!seen.emplace(text, tokens).second) return;
    prompts.push_back({cell, other, first.prompt.id, tokens, RepairUtf8(text)});
  };
  const std::vector<Cell>& cells = plan.set_index.design.cells;
  for (size_t i = 0; i < plan.set_index.inputs.size(); ++i) {
    add(cells[plan.CellsOf(i).at(0)], "", 0);
  }
  for (size_t c = 0; c < cells.size(); ++c) {
    for (const auto& [name, context] : plan.configs[c].others) add(cells[c], name, context);
  }
  return prompts;
}

std::string ShortenInMiddle(const std::string& text) {
  if (text.size() <= 3 * kBytesShownAtEachEnd) return text;
  const auto start_of_character = [&](size_t at) {
    return ValidUtf8Length(std::string_view(text).substr(0, at));
  };
  const size_t head = start_of_character(kBytesShownAtEachEnd);
  const size_t tail = start_of_character(text.size() - kBytesShownAtEachEnd);
  return fmt::format("{} [... {} more bytes, which --json shows ...] {}", text.substr(0, head),
                     tail - head, text.substr(tail));
}

// The bar before each line shows where a prompt ends in a line break.
std::string ShowFirstPrompts(const std::vector<FirstPrompt>& prompts) {
  std::string shown;
  for (size_t i = 0; i < std::min(prompts.size(), kMostPromptsShown); ++i) {
    const auto& [cell, other, id, tokens, text] = prompts[i];
    const std::string where = prompts.size() > 1 ? " in " + Printable(cell.label) : "";
    shown += fmt::format("Prompt '{}' as {} sees it{} ({}):\n", Printable(id),
                         other.empty() ? "the model" : "others." + other, where,
                         Count(tokens.size(), "token"));
    for (const std::string& line : Split(ShortenInMiddle(text), '\n')) {
      shown += line.empty() ? "  |\n" : fmt::format("  | {}\n", Printable(line));
    }
    shown += '\n';
  }
  if (prompts.size() > kMostPromptsShown) {
    shown += fmt::format("--json shows {} more.\n\n", prompts.size() - kMostPromptsShown);
  }
  return shown;
}

Execution::Count CountSets(const Prepared& prepared, const Shard& shard) {
  const Plan& plan = prepared.plan;
  const StoreReader stored(prepared.folder.sets());
  stored.WarnOfDamage();
  Execution execution{plan, shard};
  execution.wanted = [&](const SetId& id) { return !stored.Has(plan.set_index.Key(id)); };
  Execution::Count all;
  for (const Execution::Count& count : execution.CountByModel()) {
    all.sets += count.sets;
    all.wanted += count.wanted;
    all.most_effort += count.most_effort + static_cast<double>(count.prompt_rows);
  }
  return all;
}

// Each sequence is counted with a prompt of its own, so samples of one prompt fit more easily.
Preview PreviewCache(const Plan& plan, size_t model) {
  const ModelInfo info = plan.JointInfo(model);
  const int64_t position_bytes = (info.gpu ? info.gpu->cost : info.cost).position_bytes;
  const size_t positions = plan.budgets[model].nodes;
  const size_t length = plan.needs[model].length;
  const std::string& name = plan.set_index.models[model].name;
  const auto& [products, cache] = plan.set_index.models[model].precisions;
  std::string which;
  if (plan.models.size() > 1) {
    which = fmt::format(" of {} (precision={}, kv_precision={})", Printable(name), products, cache);
  }
  if (info.contexts > 1) which += fmt::format(" in its {} contexts", info.contexts);
  const ModelSource& source = *plan.models[model];
  std::string text = source.way().empty()
                         ? ""
                         : fmt::format("{} runs {}.\n", Printable(name), Printable(source.way()));
  text += fmt::format(
      "A position{} takes {:.1f}K of memory, and {} holds {} positions: {} of full length ({} "
      "tokens with the prompt).\n",
      which, static_cast<double>(position_bytes) / 1024,
      info.gpu ? "the GPU" : "--memory " + FormatBytes(plan.resources.memory_bytes), positions,
      Count(positions / length, "sequence"), length);
  return {text,
          {{"model", name},
           {"backend", source.backend()},
           {"precision", products},
           {"kv_precision", cache},
           {"position_bytes", position_bytes},
           {"positions", positions},
           {"full_length", length},
           {"full_sequences", positions / length}}};
}

}  // namespace

Preview PreviewRun(const Prepared& prepared, const RunRequest& request, size_t pilot_prompts) {
  std::optional<Preview> pilot;
  if (pilot_prompts > 0) pilot = RunPilot(prepared, request, pilot_prompts);
  const Plan& plan = prepared.plan;
  const Design& design = plan.set_index.design;
  const size_t comparisons = PairCells(design, plan.experiment.analysis).size();
  const Execution::Count all = CountSets(prepared, request.shard.value_or(Shard()));
  const std::vector<FirstPrompt> first_prompts = FirstPrompts(plan);

  Json json{{"cells", Json::array()},
            {"prompts", plan.PromptCount()},
            {"sets_done", all.sets - all.wanted},
            {"sets_left", all.wanted}};
  for (size_t c = 0; c < design.cells.size(); ++c) json["cells"].push_back(CellFields(design, c));
  for (const auto& [cell, other, id, tokens, text] : first_prompts) {
    json["first_prompts"].push_back(
        {{"cell", cell.label}, {"prompt_id", id}, {"text", text}, {"tokens", tokens}});
    if (!other.empty()) json["first_prompts"].back()["other"] = other;
  }

  std::string text;
  for (const Cell& cell : design.cells) text += Printable(cell.label) + '\n';
  text += '\n' + ShowFirstPrompts(first_prompts);
  text +=
      fmt::format("{}, {}, {}.\n{} of {} done in {}; {} left, of up to {:.0f} tokens.\n",
                  Count(design.cells.size(), "cell"), Count(plan.PromptCount(), "prompt"),
                  Count(comparisons, "comparison"), all.sets - all.wanted, Count(all.sets, "set"),
                  Printable(prepared.folder.path().string()), all.wanted, all.most_effort);
  for (size_t m = 0; m < plan.models.size(); ++m) {
    const Preview cache = PreviewCache(plan, m);
    text += cache.text;
    json["caches"].push_back(cache.json);
  }
  if (pilot) {
    text += '\n' + pilot->text;
    json["pilot"] = pilot->json;
  }
  return {text, std::move(json)};
}

}  // namespace decodelab
