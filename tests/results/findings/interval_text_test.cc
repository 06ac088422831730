#include "decodelab/results/findings/interval_text.h"

#include <gtest/gtest.h>

#include <cmath>

namespace decodelab {
namespace {

TEST(IntervalText, HasAsManyDigitsAsTheWidthCallsFor) {
  const std::vector<std::pair<Interval, std::string>> cases{
      {{0.0523, 0.011, 0.404, 16}, "0.052 [0.011, 0.40]"},
      {{1.3e-5, 1.26e-7, 2.3e-4, 16}, "1.3e-05 [1.3e-07, 0.00023]"},
      {{0.99612, 0.99555, 0.99671, 50}, "0.9961 [0.9956, 0.9967]"},
      {{-1.9, -2.1, -1.6, 16}, "-1.90 [-2.10, -1.60]"},
      {{-10.12, -10.25, -9.973, 16}, "-10.12 [-10.25, -9.97]"},
      {{0, 0, 0.1, 16}, "0 [0, 0.10]"},
      {{1000003.2, 1000001.1, 1000005, 9}, "1000003.2 [1000001.1, 1000005.0]"},
      {{-0.2, -0.42, -2.8e-17, 9}, "-0.20 [-0.42, 0]"},
      {{1234.5, 1100.2, 1401, 9}, "1234 [1100, 1401]"},
      {{1e-18, -0.1, 0.1, 9}, "0 [-0.10, 0.10]"},
      {{0, 0, 0, 100}, "0"},
      {{0.5, NAN, NAN, 1}, "0.500"},
  };
  for (const auto& [interval, text] : cases) EXPECT_EQ(ShowInterval(interval), text);
}

}  // namespace
}  // namespace decodelab
