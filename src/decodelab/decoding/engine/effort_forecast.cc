#include "decodelab/decoding/engine/effort_forecast.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace decodelab {
namespace {

// `mean_length` is the tokens made for each sequence that has ended.
double EffortLeft(const RunningSet& set, double mean_length) {
  const auto limit = static_cast<double>(set.config().LimitAfter(set.prompt_length()));
  const auto length = static_cast<double>(set.waiting()[0].length());
  const double of_live = std::min(limit - length, std::max(length, mean_length));
  const double left = static_cast<double>(set.live_sequences()) * of_live +
                      static_cast<double>(set.unstarted_sequences()) * std::min(limit, mean_length);
  return std::min(left, MostEffort(set.config(), set.prompt_length()) - set.Effort());
}

}  // namespace

void EffortForecast::AddEnded(const RunningSet& set) {
  ended_ += {.generated_tokens = set.generated_tokens(),
             .ended_sequences = static_cast<int64_t>(set.config().width),
             .expected_effort = set.Effort(),
             .most_effort = MostEffort(set.config(), set.prompt_length())};
}

WorkDone EffortForecast::TakeChange(const std::list<RunningJob>& jobs) {
  WorkDone now = ended_;
  for (const RunningJob& job : jobs) {
    for (const auto& set : job.sets()) {
      const size_t width = set->config().width;
      const size_t unended = std::min(width, set->live_sequences() + set->unstarted_sequences());
      now += {.ended_sequences = static_cast<int64_t>(width - unended),
              .expected_effort = set->Effort(),
              .most_effort = MostEffort(set->config(), set->prompt_length())};
    }
  }
  const double mean_length = now.ended_sequences == 0
                                 ? INFINITY
                                 : now.expected_effort / static_cast<double>(now.ended_sequences);
  for (const RunningJob& job : jobs) {
    for (const auto& set : job.sets()) now.expected_effort += EffortLeft(*set, mean_length);
  }
  const WorkDone before = std::exchange(taken_, now);
  return {.generated_tokens = now.generated_tokens - before.generated_tokens,
          .ended_sequences = now.ended_sequences - before.ended_sequences,
          .expected_effort = now.expected_effort - before.expected_effort,
          .most_effort = now.most_effort - before.most_effort};
}

}  // namespace decodelab
