#include <mutex>

#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"
#include "decodelab/run/execute.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

std::string ForReading(const std::string& prompt, const SetResult& set) {
  std::string text;
  for (const Sample& sample : set.samples) {
    text += fmt::format("{:8.2f}  {}{}\n", sample.model_logprob, Printable(prompt + sample.text),
                        sample.finish == Finish::kEos ? " [end]" : "");
  }
  return text;
}

int Generate(const Arguments& arguments) {
  const std::string& prompt = arguments.First("the prompt");
  if (!IsUtf8(prompt)) Refuse("the prompt is not valid UTF-8");
  Yaml document = arguments.Overrides(1);
  document.Set("prompts",
               {.kind = Yaml::kList, .items = {Yaml::Scalar(prompt, "the prompt", true)}});
  const Plan plan(ReadExperiment(document, "generate", arguments.keys), arguments.keys.registry(),
                  arguments.resources());

  std::map<std::pair<size_t, size_t>, std::pair<SetId, SetResult>> sets;  // By cell and repeat.
  std::mutex mutex;
  Execution execution{plan};
  execution.wanted = [](const SetId& id) { return id.cell.has_value(); };
  execution.on_set = [&](const SetId& id, SetResult set) {
    const std::scoped_lock lock(mutex);
    sets[{id.cell.value_or(0), id.repeat}] = {id, std::move(set)};
  };
  WorkDone done;
  execution.Run(done);

  std::set<size_t> warned;
  for (const auto& [place, entry] : sets) {
    const auto& [cell, repeat] = place;
    const auto& [id, set] = entry;
    const Cell& view = plan.set_index.design.cells[cell];
    const Cell& cell_plan = plan.set_index.design.cells[cell];
    const int64_t asked = view.columns.Get(option::kSamples);
    if (std::ssize(set.samples) < asked && !cell_plan.stops_early && warned.insert(cell).second) {
      Warn(fmt::format("{}: only {} exist, fewer than the {} asked for", view.label,
                       Count(set.samples.size(), "sequence"), asked));
    }
    if (arguments.Has("json")) {
      Print(SampleLines(plan.set_index.RecordStart(id, cell), set));
      continue;
    }
    Print(fmt::format("{:>8}  {}{}\n{}", "logprob", Printable(view.label),
                      cell_plan.repeats > 1 ? fmt::format(", repeat {}", repeat) : "",
                      ForReading(prompt, set)));
  }
  return 0;
}

}  // namespace

Command GenerateCommand() {
  return {
      "generate", "PROMPT [key=value...]", "Decodes one prompt and prints it.", {"json"}, Generate};
}

}  // namespace decodelab
