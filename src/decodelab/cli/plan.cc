#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"
#include "decodelab/run/execute.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/tables/compare.h"

namespace decodelab {
namespace {

int ShowPlan(const Arguments& arguments) {
  const RunRequest request = arguments.Request();
  const Prepared prepared(request, arguments.keys);
  const Plan& plan = prepared.plan;
  const Design& design = plan.set_index.design;
  const size_t comparisons = PairCells(design, plan.experiment.analysis).size();

  const StoreReader stored(prepared.folder.sets());
  stored.WarnOfDamage();
  Execution execution{plan, request.shard.value_or(Shard())};
  execution.wanted = [&](const SetId& id) { return !stored.Has(plan.set_index.Key(id)); };
  Execution::Count all;
  for (const Execution::Count& count : execution.CountByModel()) {
    all.sets += count.sets;
    all.wanted += count.wanted;
    all.effort += count.effort;
  }

  if (arguments.Has("json")) {
    Json json{{"cells", Json::array()},
              {"prompts", plan.PromptCount()},
              {"sets_done", all.sets - all.wanted},
              {"sets_left", all.wanted}};
    for (size_t c = 0; c < design.cells.size(); ++c) {
      json["cells"].push_back(CellFields(design, c));
    }
    Print(DumpJson(json) + '\n');
    return 0;
  }
  std::string text;
  for (const Cell& cell : design.cells) text += Printable(cell.label) + '\n';
  Print(fmt::format("{}\n{}, {}, {}.\n{} of {} done in {}; {} left, of up to {:.0f} tokens.\n",
                    text, Count(design.cells.size(), "cell"), Count(plan.PromptCount(), "prompt"),
                    Count(comparisons, "comparison"), all.sets - all.wanted, Count(all.sets, "set"),
                    Printable(prepared.folder.path().string()), all.wanted, all.effort));
  return 0;
}

}  // namespace

Command PlanCommand() {
  return {"plan",
          "FILE [key=value...]",
          "Checks an experiment, and shows its cells and the work left.",
          {"out", "shard", "json", "no-report"},
          ShowPlan};
}

}  // namespace decodelab
