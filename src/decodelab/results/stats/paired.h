// The difference between two cells, from their values on the same prompts.
//
// A test of signs alone takes equal means to imply that a difference is as likely up as down. That
// fails between a cell of few draws and one of many: on a rare event the first is a little lower on
// nearly every prompt, and much higher on one that the sample may lack. So both the test and the
// interval add one made-up pair, which differs by `step` against the claim.
//
// Say that an event has a chance of 1 in 64 on each of 30 prompts. A cell of 64 samples sees it on
// most prompts, and a cell of one sample usually never does. Nearly all the signs then agree, but a
// single lucky draw would have made up the whole gap.
#pragma once

#include <cstdint>
#include <span>

#include "decodelab/results/stats/inference.h"

namespace decodelab {

// How lopsided the draws of a prompt are: their third central moment over their second. It is 0 if
// they are symmetric, and the size of the jump if all but a rare few are equal.
class Skew {
 public:
  void Add(double draw);
  // Takes in another prompt, whose draws stay measured from their own mean.
  void Pool(const Skew& other) {
    squares_ += other.squares_;
    cubes_ += other.cubes_;
  }
  [[nodiscard]] double size() const { return squares_ > 0 ? std::abs(cubes_) / squares_ : 0; }

 private:
  double n_ = 0;
  double mean_ = 0;
  // The sums of these powers of the distances from the mean.
  double squares_ = 0;
  double cubes_ = 0;
};

// The mean difference with a 95% interval, and the two-sided p-value of equal means. That is never
// below kSignificanceLevel if the interval holds 0.
struct PairedTest {
  Interval interval;
  double p_value = NAN;
};

// Tests one of `comparisons` differences whose p-values will be adjusted together. A `step` of 0
// adds no made-up pair.
PairedTest CompareMeans(std::span<const double> own, std::span<const double> baseline, double step,
                        size_t comparisons, uint64_t seed);

// The same test for shares. `step` is how far one draw moves a prompt's value, in the cell that has
// fewer draws.
PairedTest CompareShares(std::span<const double> own, std::span<const double> baseline, double step,
                         size_t comparisons, uint64_t seed);

}  // namespace decodelab
