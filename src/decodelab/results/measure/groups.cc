#include "decodelab/results/measure/groups.h"

#include <algorithm>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {
namespace {

constexpr size_t kMostGroupsOfField = 1000;

Record RecordOf(const PromptInfo& prompt) {
  const std::string place = fmt::format("by: prompt '{}'", prompt.id);
  return {ParseJson(prompt.fields, place), place, Record::kTable};
}

}  // namespace

std::string GroupOf(const PromptInfo& prompt, const std::string& field) {
  return RecordOf(prompt).Label(field);
}

void CheckFieldOfGroups(const std::string& field, const Design& design,
                        std::span<const PromptInfo> prompts) {
  if (field == "cell" || std::ranges::count(design.columns, field) > 0) {
    Refuse(
        "by: {} is a setting, for whose values the results are given already; name a field of the "
        "records",
        field);
  }
  if (std::ranges::count(design.columns, "field") > 0) {
    Refuse("a setting is named field, which the tables of `by` need; rename it");
  }
  std::set<std::string> values;
  for (const PromptInfo& prompt : prompts) {
    values.insert(GroupOf(prompt, field));
    if (values.size() <= kMostGroupsOfField) continue;
    Refuse("by: '{}' has more than the limit of {} values; add a field that puts them in bins",
           field, kMostGroupsOfField);
  }
  if (values != std::set<std::string>{""}) return;
  const Strings known = RecordOf(prompts[0]).Keys();
  Refuse("by: no record has a value of '{}'; {}", field,
         known.empty() ? "these prompts have no fields" : Suggest(field, known));
}

}  // namespace decodelab
