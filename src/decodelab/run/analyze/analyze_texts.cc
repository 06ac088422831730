// `analyze` on texts from another engine, which come with no tokens or log-probabilities.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/experiment/prompts/generated_texts.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/findings/shown.h"
#include "decodelab/results/metrics/metrics.h"
#include "decodelab/results/metrics/ngrams.h"
#include "decodelab/results/metrics/selectors.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/run/analyze/analyze.h"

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

// Whether the user has added a metric, a scorer or a selector. Only those read a prompt's record.
bool HasPlugins(const Registry& registry) {
  const auto same = [](const auto& a, const auto& b) {
    return a.name == b.name && a.summary == b.summary;
  };
  return !registry.scorers().empty() ||
         !std::ranges::equal(registry.metrics(), BuiltinMetrics(), same) ||
         !std::ranges::equal(registry.selectors(), BuiltinSelectors(), same);
}

TextRequest RequestTexts(const Yaml& overrides, const AnalysisOptions& options, const Keys& keys) {
  TextRequest request{.fields = ReadFieldNames(overrides),
                      .settings = {std::string(option::kAnswer.name)},
                      .needs_prompts = !options.task.judge.empty(),
                      .keeps_records = HasPlugins(keys.registry()) || !options.task.by.empty()};
  request.shapes_replies = [reader =
                                AnswerReader(options.task.answer_keys)](std::string_view text) {
    const ReplyContext context = reader.ContextOf(text, {}, {}, /*is_chat=*/false);
    return context.starts_in_thought || !context.next_question.empty() ||
           !context.answer_label.empty();
  };
  for (const std::string& field : options.task.by) request.settings.insert(Lowercase(field));
  const std::string& correct_by = options.task.correct_by;
  if (std::ranges::count(keys.registry().scorers(), correct_by, &SampleScorer::name) == 0) {
    request.truth_field = correct_by;
  }
  for (const Key& key : keys.all()) {
    // A column of numbers called `precision` is a score, since that setting's values are words.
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
  TextFacts facts{.knows_cuts = file.knows_cuts};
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

// Whether a set of the strategy is as good as so many independent draws, whatever its settings.
bool GivesPlainDraws(const Strategy& strategy) {
  const bool independent =
      strategy.guarantee == Guarantee::kIndependent || strategy.size == Size::kOne;
  return independent && !strategy.needs_choices && !strategy.stops_early &&
         strategy.aim == Aim::kStepByStep;
}

// Says why the file's texts are not plain draws; empty if they are, as far as it shows.
std::string WhyNotPlainDraws(const TextFile& file, const Registry& registry) {
  for (const std::string& name : file.strategies) {
    const auto strategy = std::ranges::find(registry.strategies(), name, &Strategy::name);
    // Among our own samples, an unknown strategy is a plug-in, which may promise nothing.
    const bool plain =
        strategy != registry.strategies().end() ? GivesPlainDraws(*strategy) : !file.from_run;
    if (!plain) return fmt::format("its column `strategy` has {}", name);
  }
  if (!file.from_run) return "";
  if (!file.weight_field.empty()) return fmt::format("it has the column `{}`", file.weight_field);
  if (file.failed > 0) return fmt::format("it has {} that failed", Count(file.failed, "text"));
  return "";
}

// Our own samples are always refused, since their folder would give other values. Another engine's
// texts can still be described, as long as nothing is estimated from them.
void RefuseDependentDraws(const fs::path& path, const TextFile& file, const TaskPlan& plan,
                          const Registry& registry) {
  if (!file.from_run && !plan.reader && !plan.has_marks() && plan.events.empty()) return;
  const std::string reason = WhyNotPlainDraws(file, registry);
  if (reason.empty()) return;
  Refuse(
      "{}: a file's texts are taken as independent draws, but {}, so the results would be biased. "
      "{}",
      path.string(), reason,
      file.from_run ? "Analyse the folder that `run` wrote them into"
                    : "If `run` made them, analyse its folder; if they are independent draws after "
                      "all, rename that column");
}

// The file's columns that have the name of a metric or a score that the analysis computes.
Strings ColumnsNamedLikeMetrics(const TextFacts& facts, const TaskPlan& plan, bool has_judge,
                                const Registry& registry) {
  TaskPlan without_columns = plan;
  without_columns.columns.clear();
  std::set<std::string> taken;
  for (const MetricSpec& metric : DeclareMetrics(without_columns, registry)) {
    const bool is_computed =
        metric.missing.empty() && metric.worth_of.empty() && !metric.only_with_failures;
    if (is_computed) taken.insert(metric.name);
  }
  for (const SampleScorer& scorer : plan.scorers) taken.insert(scorer.name);
  if (has_judge) taken.insert(kJudgeColumn);
  Strings names = facts.columns;
  std::erase_if(names, [&](const std::string& name) { return !taken.contains(name); });
  return names;
}

// A column that has the name of one of our metrics gets this before it, so that both are kept.
constexpr std::string_view kFilePrefix = "file_";

// Which names are taken depends on the plan, so it is made again if a column has to be renamed.
TaskPlan PlanTexts(const Design& design, TextFile& file, AnalysisOptions& options,
                   const Registry& registry) {
  std::string& select_by = options.task.select_by;
  const std::string asked = select_by;
  if (asked.starts_with(kFilePrefix) && !file.columns.contains(asked) &&
      file.columns.contains(asked.substr(kFilePrefix.size()))) {
    select_by = asked.substr(kFilePrefix.size());
  }
  TextFacts facts = FactsOf(file);
  TaskPlan plan(design, PromptsOf(file), &facts, options, registry);
  const bool has_judge = !options.task.judge.empty();
  const Strings clashing = ColumnsNamedLikeMetrics(facts, plan, has_judge, registry);
  if (clashing.empty()) {
    CheckShow(options.task.show, plan);
    return plan;
  }
  for (const std::string& name : clashing) {
    auto column = file.columns.extract(name);
    column.key().insert(0, kFilePrefix);
    while (file.columns.contains(column.key())) column.key().insert(0, kFilePrefix);
    const bool is_scored = std::ranges::count(plan.scorers, name, &SampleScorer::name) > 0 ||
                           (has_judge && name == kJudgeColumn);
    if (select_by == name && (asked != name || !is_scored)) select_by = column.key();
    if (options.task.correct_by == name && !is_scored) options.task.correct_by = column.key();
    if (options.task.vote_weight == name && !is_scored) options.task.vote_weight = column.key();
    Warn(fmt::format("decodelab computes {} too, so the file's column is called {}", name,
                     column.key()));
    file.columns.insert(std::move(column));
  }
  facts = FactsOf(file);
  return PlanTask(design, PromptsOf(file), &facts, options, registry);
}

// Empty for a pipe, which can be read only once.
std::string HashTexts(const fs::path& path) {
  return fs::is_regular_file(path) ? Hasher().File(path).Hex() : "";
}

// A folder that the user did not name may be reused only for the same file, which may have been
// edited or moved since.
void RefuseIfOfOtherTexts(const ResultsFolder& folder, const fs::path& path,
                          const std::string& hash) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  if (!manifest || manifest->texts == path || (!hash.empty() && manifest->texts_hash == hash)) {
    return;
  }
  std::error_code missing;
  if (fs::equivalent(manifest->texts, path, missing)) return;
  Refuse(
      "{0} holds the analysis of {1}, which this would replace. Choose another folder with --out; "
      "to replace it, write --out {0}",
      folder.path().string(), manifest->texts);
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
    sample.finish = text.is_cut ? Finish::kLength : Finish::kStop;
    for (const auto& [name, values] : file.columns) {
      set.marks.columns[name].push_back(values[text.number]);
      if (name != "model_logprob") continue;
      // A text with no value must never be the likeliest.
      sample.model_logprob = std::isnan(values[text.number]) ? -INFINITY : values[text.number];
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

std::string AnalyzeTexts(const fs::path& path, const fs::path& out, bool out_was_named,
                         const Yaml& overrides, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  AnalysisOptions options = ReadTextOptions(overrides, request.keys);
  std::optional<Tokenizer> tokenizer;
  if (!options.words) {
    tokenizer = OpenTokenizer(TokenizerName(ReadOption(option::kModel, overrides),
                                            ReadOption(option::kTokenizer, overrides)),
                              request.resources)
                    .tokenizer;
  }
  const ResultsFolder folder(out);
  if (fs::exists(folder.experiment()) || fs::exists(folder.prompts())) {
    Refuse("{} holds the results of an experiment; choose another folder with --out", out.string());
  }
  const std::string hash = HashTexts(path);
  if (!out_was_named) RefuseIfOfOtherTexts(folder, path, hash);
  TextFile file = ReadTexts(path, RequestTexts(overrides, options, request.keys));

  Design design{StandardColumns(), {}};
  const int64_t vocabulary = tokenizer ? std::ssize(tokenizer->pieces()) : 0;
  for (const std::string& label : file.cells.list) {
    design.cells.push_back({.label = label, .vocabulary = vocabulary});
  }
  const TaskPlan plan = PlanTexts(design, file, options, request.keys.registry());
  RefuseDependentDraws(path, file, plan, request.keys.registry());
  if (file.failed > 0) {
    Warn(fmt::format("the file has {} with `finish: failed`, which count as any other",
                     Count(file.failed, "text")));
  }

  const FileLock lock = folder.Lock();
  if (const std::optional<Manifest> earlier = FindManifest(folder)) {
    WarnOfLostMetrics(*earlier, request);
  }
  folder.RemoveUnfinishedFiles();
  const auto read = [&](const SetVisitor& visit) { ReadTextSets(file, tokenizer, threads, visit); };
  Analysis analysis(folder, design, read, plan, options, request);
  analysis.Measure();
  RemoveTables(folder);
  WriteTextsManifest(folder, design, path, hash);
  analysis.WriteTables();
  return analysis.Report();
}

}  // namespace decodelab
