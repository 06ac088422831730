#include "decodelab/results/findings/gaps.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "decodelab/base/strings.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

constexpr size_t kMostValuesListed = 6;

double MeanOf(const Gap& gap) { return gap.difference.interval.mean; }

// The largest of the clear gaps, or of all if none is clear.
const Gap& Largest(const Gaps& gaps) {
  return *std::ranges::max_element(gaps.gaps, {}, [](const Gap& gap) {
    return std::pair(gap.difference.is_clear(), std::abs(MeanOf(gap)));
  });
}

size_t MostPairs(const Gaps& gaps) {
  size_t most = 0;
  for (const Gap& gap : gaps.gaps) most = std::max(most, gap.difference.interval.n);
  return most;
}

// This is stronger than a mean gap of 0, which wins and losses can also give by cancelling.
bool NoPairDiffers(const Gaps& gaps) {
  return std::ranges::all_of(gaps.gaps, [](const Gap& gap) { return gap.difference.all_agree; });
}

size_t CountClear(const Gaps& gaps, int sign) {
  return std::ranges::count_if(gaps.gaps, [&](const Gap& gap) {
    return gap.difference.is_clear() && sign * MeanOf(gap) > 0;
  });
}

// The values of a setting at which no gap is clear.
Strings ValuesWithoutClearGap(const std::string& setting, const Gaps& gaps, const Naming& naming) {
  std::map<Value, bool> any_clear;
  for (const Gap& gap : gaps.gaps) {
    const Value* value = gap.cell->columns.Find(setting);
    if (value != nullptr) any_clear[*value] |= gap.difference.is_clear();
  }
  Strings values;
  for (const auto& [value, clear] : any_clear) {
    if (!clear) values.push_back(naming.OfValue(setting, value));
  }
  return values;
}

// Returns a sentence that starts with a space, or nothing if every value has some clear gap.
std::string WhereNoGapIsClear(const Gaps& gaps, const ComparisonGroup& group,
                              const Naming& naming) {
  Strings places;
  for (const std::string& setting : group.varying) {
    const Strings values = ValuesWithoutClearGap(setting, gaps, naming);
    if (values.empty()) continue;
    if (values.size() > kMostValuesListed) {
      places.push_back(
          fmt::format("{} of the values of {}", values.size(), naming.OfSetting(setting)));
      continue;
    }
    const std::string list = fmt::format("{}", fmt::join(values, naming.in_words() ? " or " : ","));
    places.push_back(naming.OfValues(setting, list));
  }
  if (places.empty()) return "";
  if (!naming.in_words()) {
    return fmt::format(" No clear difference at {}.", fmt::join(places, ", or at "));
  }
  return fmt::format(" No clear difference with {}.", fmt::join(places, ", or with "));
}

// Such as "the largest gap is +0.33 [0.24, 0.42] (0.80 against 0.47), at temperature=0.3".
std::string DescribeLargest(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming) {
  const Gap& gap = Largest(gaps);
  const std::string size = ShowInterval(gap.difference.interval);
  const bool is_positive = MeanOf(gap) > 0 && ShowMean(gap.difference.interval) != "0";
  const bool another_is_larger = std::ranges::any_of(
      gaps.gaps, [&](const Gap& other) { return std::abs(MeanOf(other)) > std::abs(MeanOf(gap)); });
  std::string which = gaps.gaps.size() > 1 ? "largest gap" : "gap";
  if (another_is_larger) which = "largest clear gap";
  std::string detail = gap.detail;
  const Interval& interval = gap.difference.interval;
  // An interval is not adjusted, so it may leave out 0 although the gap is not clear.
  const bool excludes_zero = IsWorthShowing(interval) && (interval.low > 0 || interval.high < 0);
  if (excludes_zero && !gap.difference.is_clear()) {
    detail += fmt::format("; adjusted p = {:.2g}", gap.difference.p_adjusted);
  }
  std::string text =
      fmt::format("the {} is {}{} ({})", which, is_positive ? "+" : "", size, detail);
  const std::string place = naming.OfPlace(*gap.cell, group.varying);
  if (!place.empty()) text += (naming.in_words() ? ", with " : ", at ") + place;
  Strings own = group.varying_in_baselines;  // A cell may have several baselines.
  std::erase_if(own,
                [&](const std::string& name) { return AgreeOn(name, *gap.cell, *gap.baseline); });
  const std::string of_baseline = naming.OfPlace(*gap.baseline, own);
  if (!of_baseline.empty()) text += ", against " + of_baseline;
  return text;
}

std::string Condition(const Gaps& gaps) {
  return gaps.matched.empty() ? "" : fmt::format("At about equal {}, ", gaps.matched);
}

// Such as "lower in 3 of 8 and higher in 1 of 8", from the words for the two directions.
std::string DescribeDirections(const Gaps& gaps, const std::string& down, const std::string& up) {
  const size_t all = gaps.gaps.size();
  Strings parts;
  for (const auto& [sign, words] : {std::pair(-1, down), std::pair(1, up)}) {
    const size_t count = CountClear(gaps, sign);
    if (count == 0) continue;
    parts.push_back(all == 1 ? words : fmt::format("{} in {} of {}", words, count, all));
  }
  return ListInWords(parts);
}

}  // namespace

double LargestClearGap(const Gaps& gaps) {
  const Gap& gap = Largest(gaps);
  return gap.difference.is_clear() ? std::abs(MeanOf(gap)) : 0;
}

std::string DescribeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming) {
  const std::string subject = naming.AsSentence(Condition(gaps) + naming.OfMetric(*gaps.metric));
  if (NoPairDiffers(gaps)) return subject + " is the same.";
  const std::string size = DescribeLargest(gaps, group, naming);
  if (Largest(gaps).difference.is_clear()) {
    return fmt::format("{} is {}; {}.{}", subject, DescribeDirections(gaps, "lower", "higher"),
                       size, WhereNoGapIsClear(gaps, group, naming));
  }
  if (!CanBeClear(MostPairs(gaps), gaps.comparisons)) {
    return fmt::format("{} has too little data to tell; {}.", subject, size);
  }
  return fmt::format("{} shows no clear difference; {}.", subject, size);
}

Verdict JudgeGaps(const Gaps& gaps, const ComparisonGroup& group, const Naming& naming) {
  // A verdict at equal cost follows the one at equal K, and so need not repeat its names.
  const bool follows = !gaps.matched.empty();
  const std::string opening =
      follows ? Condition(gaps) : fmt::format("Against {}, ", group.baseline);
  const std::string subject = follows ? "it" : group.subject;
  const std::string start = opening + subject;
  const std::string object = follows ? "that chance" : naming.OfMetric(*gaps.metric);
  if (NoPairDiffers(gaps)) {
    return {gaps.metric->name, fmt::format("{} did not change {} in any of {}.", start, object,
                                           Count(MostPairs(gaps), "pair"))};
  }
  const std::string detail = naming.AsSentence(DescribeLargest(gaps, group, naming)) + '.';
  if (!Largest(gaps).difference.is_clear()) {
    const std::string sentence =
        CanBeClear(MostPairs(gaps), gaps.comparisons)
            ? fmt::format("{} made no clear difference to {}.", start, object)
            : fmt::format("{}there is too little data to tell whether {} changed {}.", opening,
                          subject, object);
    return {gaps.metric->name, sentence, detail};
  }
  const bool goes_down = CountClear(gaps, -1) > 0;
  const std::string directions =
      DescribeDirections(gaps, "lowered " + object, goes_down ? "raised it" : "raised " + object);
  const char* noun = gaps.gaps.size() > 1 ? " comparisons" : "";
  return {gaps.metric->name, fmt::format("{} {}{}.", start, directions, noun),
          detail + (follows ? "" : WhereNoGapIsClear(gaps, group, naming))};
}

}  // namespace decodelab
