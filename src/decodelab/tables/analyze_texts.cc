// `analyze` on texts from another engine, which come with no tokens or log-probabilities.
#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/backends/source.h"
#include "decodelab/base/strings.h"
#include "decodelab/metrics/metrics.h"
#include "decodelab/metrics/ngrams.h"
#include "decodelab/prompts/generated_texts.h"
#include "decodelab/selectors/selectors.h"
#include "decodelab/store/manifest.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/log.h"
#include "decodelab/system/thread_pool.h"
#include "decodelab/tables/analyze.h"

namespace decodelab {
namespace {

AnalysisOptions ReadTextOptions(const Yaml& overrides, const Keys& keys) {
  AnalysisOptions options = ReadAnalysisOptions(overrides, keys);
  if (overrides.Find(option::kNgramUnit.name) == nullptr) options.words = true;
  // These cells have labels and no settings, so `baseline=beam` names a cell.
  if (const Value* name = options.baseline.Find(option::kStrategy.name)) {
    options.baseline = Settings().Set("cell", *name);
  }
  return options;
}

// Only a user's own metrics, scorers and selectors can read a prompt's record.
bool HasPlugins(const Registry& registry) {
  const auto same = [](const auto& a, const auto& b) {
    return a.name == b.name && a.summary == b.summary;
  };
  return !registry.scorers().empty() ||
         !std::ranges::equal(registry.metrics(), BuiltinMetrics(), same) ||
         !std::ranges::equal(registry.selectors(), BuiltinSelectors(), same);
}

TextRequest RequestTexts(const Yaml& overrides, const AnalysisOptions& options, const Keys& keys) {
  TextRequest request{.fields = keys.ReadFieldNames(overrides),
                      .settings = {std::string(option::kAnswer.name)},
                      .needs_prompts = !options.task.judge.empty(),
                      .keeps_records = HasPlugins(keys.registry())};
  for (const Key& key : keys.all()) {
    // A number under this name is a score, since the setting's values are words.
    if (key.setting == option::kPrecision) continue;
    if (key.scope == Key::kCell) request.settings.insert(key.setting.name);
  }
  return request;
}

// The first set of `texts`.
std::span<const Text> FirstSet(std::span<const Text> texts) {
  const auto in_first = [&](const Text& text) { return text.set() == texts[0].set(); };
  return {texts.begin(), std::ranges::find_if_not(texts, in_first)};
}

TextFacts FactsOf(const TextFile& file) {
  std::vector<std::vector<size_t>> sizes(file.cells.list.size());  // [cell][set]
  for (std::span<const Text> rest = file.texts; !rest.empty();) {
    const size_t size = FirstSet(rest).size();
    sizes[rest[0].cell].push_back(size);
    rest = rest.subspan(size);
  }
  TextFacts facts;
  for (const auto& [name, values] : file.columns) facts.columns.push_back(name);
  for (std::vector<size_t>& of_cell : sizes) {
    std::ranges::sort(of_cell);
    facts.usual_sizes.push_back(of_cell[(of_cell.size() - 1) / 2]);
    facts.largest_size = std::max(facts.largest_size, of_cell.back());
  }
  return facts;
}

std::vector<PromptInfo> PromptsOf(const TextFile& file) {
  std::vector<PromptInfo> prompts;
  for (size_t p = 0; p < file.prompts.size(); ++p) {
    prompts.push_back({.id = file.prompt_ids.list[p],
                       .references = file.prompts[p].references,
                       .fields = file.prompts[p].fields});
  }
  return prompts;
}

void WarnOfDependentDraws(const TextFile& file, const TaskPlan& plan, const Registry& registry) {
  if (file.failed > 0) {
    Warn(fmt::format(
        "the file has {} with `finish: failed`, which count as any other; if `run` made them, "
        "analyse its folder",
        Count(file.failed, "text")));
  }
  if (!plan.reader && plan.events.empty()) return;
  Strings names;
  for (const Strategy& strategy : registry.strategies()) {
    const bool independent =
        strategy.guarantee == Guarantee::kIndependent || strategy.size == Size::kOne;
    if (!independent && file.strategies.contains(strategy.name)) names.push_back(strategy.name);
  }
  if (names.empty()) return;
  Warn(fmt::format(
      "a file's texts are taken as independent draws, which those of {} are not, so their "
      "accuracy, pass@k, votes and events are biased; if `run` made them, analyse its folder",
      fmt::join(names, ", ")));
}

// A metric of the program's wins over a column of its name, which wins over a metric of the task.
void WarnOfColumnsNamedLikeMetrics(const TextFacts& facts, const TaskPlan& plan) {
  TaskPlan without_columns = plan;
  without_columns.columns.clear();
  const std::vector<TaskMetric> of_task = TaskMetricsOf(without_columns);
  for (const std::string& name : facts.columns) {
    const auto has_name = [&](const TaskMetric& each) { return each.metric.name == name; };
    if (std::ranges::count(plan.set_metrics, name, &Metric::name) > 0 ||
        std::ranges::count(CellMetrics(), name, &Metric::name) > 0) {
      Warn(fmt::format("the tables have decodelab's {0}, and not the file's; rename that column",
                       name));
    } else if (std::ranges::any_of(of_task, has_name)) {
      Warn(fmt::format("the tables have the file's {0}, and not decodelab's; rename that column",
                       name));
    }
  }
}

SavedSet SetOfTexts(std::span<const Text> texts, const TextFile& file) {
  const Text& first = texts[0];
  SavedSet set{.cell = first.cell,
               .prompt_id = file.prompt_ids.list[first.prompt],
               .repeat = first.repeat,
               .references = file.prompts[first.prompt].references,
               .prompt_hash = first.prompt,
               .prompt_text = file.prompt_texts.list[first.prompt_text],
               .prompt_fields = file.prompts[first.prompt].fields};
  for (const Text& text : texts) {
    Sample& sample = set.result.samples.emplace_back(text.text);
    sample.finish = Finish::kStop;
    for (const auto& [name, values] : file.columns) {
      set.marks.columns[name].push_back(values[text.record]);
      if (name == "model_logprob") sample.model_logprob = values[text.record];
    }
  }
  return set;
}

// Without a tokenizer, words stand in for tokens.
void AddTokens(std::vector<Sample>& samples, const std::optional<Tokenizer>& tokenizer) {
  if (tokenizer) {
    for (Sample& sample : samples) {
      sample.tokens = tokenizer->Encode(sample.text, TextKind::kContinuation);
    }
    return;
  }
  std::vector<Units> words = UnitsOf(samples, true);
  for (size_t i = 0; i < samples.size(); ++i) samples[i].tokens = std::move(words[i]);
}

void ReadTextSets(const TextFile& file, const std::optional<Tokenizer>& tokenizer, int threads,
                  const SetVisitor& visit) {
  constexpr size_t kTextsAtOnce = 16384;
  for (std::span<const Text> rest = file.texts; !rest.empty();) {
    ThrowIfInterrupted();
    std::vector<SavedSet> sets;
    for (size_t taken = 0; taken < kTextsAtOnce && !rest.empty();) {
      const std::span<const Text> texts = FirstSet(rest);
      sets.push_back(SetOfTexts(texts, file));
      taken += texts.size();
      rest = rest.subspan(texts.size());
    }
    ParallelFor(threads, sets.size(),
                [&](size_t i) { AddTokens(sets[i].result.samples, tokenizer); });
    visit(sets);
  }
}

}  // namespace

std::string AnalyzeTexts(const fs::path& path, const fs::path& out, const Yaml& overrides,
                         const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const AnalysisOptions options = ReadTextOptions(overrides, request.keys);
  std::optional<Tokenizer> tokenizer;
  if (!options.words) {
    tokenizer = OpenTokenizer(ReadOption(option::kModel, overrides),
                              ReadOption(option::kTokenizer, overrides), request.resources);
  }
  const ResultsFolder folder(out);
  if (fs::exists(folder.experiment()) || fs::exists(folder.prompts())) {
    Refuse("{} holds the results of an experiment; choose another folder with --out", out.string());
  }
  const TextFile file = ReadTexts(path, RequestTexts(overrides, options, request.keys));

  Design design{StandardColumns(), {}};
  const int64_t vocabulary = tokenizer ? std::ssize(tokenizer->pieces()) : 0;
  for (const std::string& label : file.cells.list) {
    design.cells.push_back({.label = label, .vocabulary = vocabulary});
  }
  const TextFacts facts = FactsOf(file);
  const TaskPlan plan = PlanTask(design, PromptsOf(file), &facts, options, request.keys.registry());
  WarnOfDependentDraws(file, plan, request.keys.registry());
  WarnOfColumnsNamedLikeMetrics(facts, plan);

  const FileLock lock = folder.Lock();
  folder.RemoveUnfinishedFiles();
  const auto read = [&](const SetVisitor& visit) { ReadTextSets(file, tokenizer, threads, visit); };
  Analysis analysis(folder, design, read, plan, options, request);
  analysis.WriteTables();
  WriteTextsManifest(folder, design, path);
  return analysis.Report();
}

}  // namespace decodelab
