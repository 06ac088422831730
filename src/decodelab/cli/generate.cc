#include <mutex>
#include <numeric>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/cli/command.h"
#include "decodelab/results/findings/target_messages.h"
#include "decodelab/results/measure/marking.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/run/execute.h"
#include "decodelab/run/fingerprint.h"

namespace decodelab {
namespace {

struct Generated {
  std::map<std::pair<size_t, size_t>, SetResult> sets;  // By cell and repeat.
  std::map<size_t, Sample> scored_prompts;              // By input.
  bool out_of_room = false;                             // Decoding was stopped early.
};

// Stops the decoding.
struct OutOfRoom : std::exception {};

// All the sets are held until the end, so that they can be printed in order. They get room for
// their full length only while that is a small part of the memory.
int64_t RoomForSets(const Plan& plan) {
  double least = 0;
  double most = 0;
  for (size_t c = 0; c < plan.configs.size(); ++c) {
    const GenerationConfig& config = plan.configs[c];
    const Cell& cell = plan.set_index.design.cells[c];
    const auto sets = static_cast<double>(cell.repeats);
    least += sets * static_cast<double>(ResultBytes(
                        config, config.LeastLengthAfter(plan.LongestPrompt(cell.input))));
    most += sets * static_cast<double>(ResultBytes(config, config.max_new_tokens));
  }
  if (plan.configs.size() == 1 && plan.set_index.design.cells[0].repeats == 1) return 0;
  const double small_part = static_cast<double>(plan.resources.memory_bytes) / 8;
  return static_cast<int64_t>(std::min({std::max(least, small_part), most, 1e18}));
}

size_t MeanLength(const SetResult& set) {
  size_t tokens = 0;
  for (const Sample& sample : set.samples) tokens += sample.tokens.size();
  return tokens / std::max<size_t>(1, set.samples.size());
}

Generated Decode(const Plan& plan, int64_t room) {
  Generated generated;
  int64_t held = 0;
  std::mutex mutex;
  Execution execution{plan};
  execution.on_set = [&](const SetId& id, SetResult set) {
    const std::scoped_lock lock(mutex);
    if (id.cell) {
      // The last set is within the budget of the engine.
      const bool was_full = held > room;
      held += ResultBytes(plan.configs[*id.cell], MeanLength(set));
      generated.sets[{*id.cell, id.repeat}] = std::move(set);
      if (was_full) throw OutOfRoom();
    } else {
      generated.scored_prompts[id.input] = std::move(set.samples.at(0));
    }
  };
  WorkDone done;
  try {
    execution.Run(done);
  } catch (const OutOfRoom&) {
    generated.out_of_room = true;
  }
  return generated;
}

// In both, `scored_prompt` is null unless the cell records prompt_logprobs and has them.
void PrintJson(const Design& design, const SavedSet& set, const Sample* scored_prompt) {
  for (size_t i = 0; i < set.result.samples.size(); ++i) {
    Json record = SampleRecord(design, set, i);
    if (scored_prompt != nullptr && !record.contains(kPromptLogprobs)) {
      record[kPromptLogprobs] = scored_prompt->token_model_logprobs;
    }
    Print(DumpJson(record) + '\n');
  }
}

void PrintText(const Cell& cell, const CellTask& task, const Prompt& prompt, const SavedSet& set,
               const Sample* scored_prompt) {
  const WeightedSet weighted(set.result.samples, task.sampling, task.size,
                             set.result.outcome.out_of_rows);
  const std::string repeat = cell.repeats > 1 ? fmt::format(", repeat {}", set.repeat) : "";
  std::string text = fmt::format("{:>8}  {}{}\n", "logprob", Printable(cell.label), repeat);
  if (scored_prompt != nullptr) {
    text += fmt::format("{:8.2f}  {} [the prompt, after its first token]\n",
                        scored_prompt->model_logprob, Printable(prompt.text));
  }
  // A reply to a chat stands by itself. Any other sample is read with the text that it continues.
  const std::string start = prompt.form == Prompt::kChat ? "" : prompt.text;
  for (size_t i = 0; i < set.result.samples.size(); ++i) {
    const Sample& sample = set.result.samples[i];
    text += fmt::format("{:8.2f}  {}", sample.model_logprob, Printable(start + sample.text));
    if (sample.finish == Finish::kEos) text += " [end]";
    if (sample.finish == Finish::kFailed) text += " [failed]";
    if (weighted.sampling == Sampling::kWeighted) {
      text += fmt::format(" [weight: {:.2g}]", weighted.weights[i]);
    }
    if (sample.fork_position) text += fmt::format(" [forked at {}]", *sample.fork_position);
    if (cell.compares) {
      const std::vector<double>& kl = sample.token_records.at("kl");
      text += fmt::format(" [KL: {:.3g}]", std::reduce(kl.begin(), kl.end()));
    }
    if (!set.marks.answers.empty()) {
      const std::optional<std::string>& answer = set.marks.answers[i];
      text += answer ? fmt::format(" [answer: {}]", Printable(*answer)) : " [no answer]";
    }
    text += '\n';
  }
  const double log_normalizer =
      LogNormalizer(set.result, weighted, ParseEstimators(cell.estimators));
  const std::string normalizer = DescribeNormalizer(log_normalizer, set.result.outcome);
  if (!normalizer.empty()) text += fmt::format("{:>8}  The normalizer is {}.\n", "", normalizer);
  Print(text);
}

// The warning about a set, or nothing.
std::string DescribeTrouble(const Cell& cell, const SetResult& set) {
  std::string trouble = DescribeTargetTrouble(set);
  const int64_t asked = cell.columns.Get(option::kSamples);
  const size_t size = set.samples.size();
  if (!trouble.empty() || std::cmp_greater_equal(size, asked) || cell.stops_early) return trouble;
  if (cell.guarantee == Guarantee::kForks) return "the trace is empty, and so has no forks";
  const bool are_openings = cell.guarantee == Guarantee::kDistinctOpenings;
  return fmt::format("only {} {}, fewer than the {} asked for",
                     Count(size, are_openings ? "opening" : "sequence"),
                     size == 1 ? "exists" : "exist", asked);
}

void RefuseKeysOfTables(const Yaml& overrides) {
  for (const Setting& setting : TaskKeys()) {
    if (std::ranges::count(AnswerKeys(), setting) > 0) continue;
    if (overrides.Find(setting.name) == nullptr) continue;
    Refuse("{} has no effect on this command, which makes no tables; use `run`", setting.name);
  }
}

int Generate(const Arguments& arguments) {
  const std::string& prompt = arguments.First("the prompt");
  if (!IsUtf8(prompt)) Refuse("the prompt is not valid UTF-8");
  Yaml document = arguments.Overrides(1);
  document.Set("prompts",
               {.kind = Yaml::kList, .items = {Yaml::Scalar(prompt, "the prompt", true)}});
  RefuseKeysOfTables(document);
  if (!ReadOption(option::kPlugins, document).empty()) {
    Refuse("`generate` loads no plug-ins from an `include`; write plugins=FILE");
  }
  const Registry& registry = arguments.keys.registry();
  Plan plan(ReadExperiment(document, "generate", arguments.keys), registry, arguments.resources());
  const int64_t room = RoomForSets(plan);
  plan.PlanMemory(room);
  const Design& design = plan.set_index.design;
  const TaskPlan task(design, plan.set_index.Prompts(), nullptr, plan.experiment.analysis,
                      registry);
  Generated generated = Decode(plan, room);

  std::set<size_t> warned;
  for (auto& [place, result] : generated.sets) {
    const auto [c, repeat] = place;
    const Cell& cell = design.cells[c];
    const std::string trouble = DescribeTrouble(cell, result);
    if (!trouble.empty() && warned.insert(c).second) Warn(cell.label + ": " + trouble);
    const Prompt& built = plan.set_index.PromptOf({cell.input, 0}).prompt;
    SavedSet set{c, built.id, repeat, std::move(result)};
    set.prompt_text = built.text;
    set.prompt_tokens = plan.set_index.PromptOf({cell.input, 0}).tokens;
    MarkSet(design, task, set);
    const Sample* scored_prompt = nullptr;
    if (RecordsPromptLogprobs(plan.experiment.cells[c]) &&
        generated.scored_prompts.contains(cell.input)) {
      scored_prompt = &generated.scored_prompts.at(cell.input);
    }
    if (arguments.Has("json")) {
      PrintJson(design, set, scored_prompt);
    } else {
      PrintText(cell, task.cells[c], built, set, scored_prompt);
    }
  }
  if (generated.out_of_room) {
    Refuse(
        "the results have outgrown their {} of memory, so only the finished sets were printed; "
        "raise --memory, or use `run`, which saves each set as it ends",
        FormatBytes(room));
  }
  return 0;
}

}  // namespace

Command GenerateCommand() {
  return {.name = "generate",
          .usage = "PROMPT [key=value...]",
          .summary = "Decodes one prompt and prints it.",
          .examples = {"\"The sea was\" strategy=stochastic_beam samples=4 max_new_tokens=8"},
          .flags = {"json"},
          .run = Generate,
          .plugins = Command::kFromArgument};
}

}  // namespace decodelab
