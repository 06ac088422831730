// Tests whether the samples of many sets come as often as a guarantee says.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "decodelab/base/set_result.h"

namespace decodelab {

// Indices of samples in a set, whose joint distribution is tested.
using Picks = std::vector<size_t>;

class FrequencyTests {
 public:
  // The exact log-probability of each of a sample's tokens, or else one for all of them.
  using Logprobs = std::function<std::vector<double>(const Sample&)>;

  explicit FrequencyTests(Guarantee guarantee) : guarantee_(guarantee) {}

  // Throws if a test fails. Forks have picks of their own.
  void Check(std::span<const SetResult> sets, std::span<const Picks> picks,
             const Logprobs& logprobs);
  // Empty if every test could be made.
  [[nodiscard]] std::string DescribeUntested() const;

 private:
  using Choose = std::function<Picks(const SetResult&)>;

  void CheckForks(std::span<const SetResult> sets, const Logprobs& logprobs);
  void Test(std::span<const SetResult> sets, const Choose& choose, const std::string& name,
            const Logprobs& logprobs);
  [[nodiscard]] double JointProbability(const SetResult& set, const Picks& picks,
                                        const Logprobs& logprobs) const;

  Guarantee guarantee_;
  std::set<std::string> untested_;
};

}  // namespace decodelab
