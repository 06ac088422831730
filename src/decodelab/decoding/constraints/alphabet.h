// Divides the characters into classes, within which a pattern does not tell them apart.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "decodelab/decoding/constraints/code_points.h"

namespace decodelab {

class Alphabet {
 public:
  // Each of `sets` is then a union of classes.
  explicit Alphabet(std::span<const CodePoints> sets);

  [[nodiscard]] size_t size() const { return first_members_.size(); }
  [[nodiscard]] uint32_t ClassOf(char32_t code) const {
    return code < ascii_.size() ? ascii_[code] : classes_[IntervalOf(code)];
  }
  // The classes that the characters of a range are in, with repeats.
  [[nodiscard]] std::span<const uint32_t> ClassesIn(const CodePointRange& range) const;
  // The same for a set, in order and without repeats.
  [[nodiscard]] std::vector<uint32_t> ClassesOf(const CodePoints& set) const;
  [[nodiscard]] char32_t FirstMember(uint32_t of_class) const { return first_members_[of_class]; }

 private:
  [[nodiscard]] size_t IntervalOf(char32_t code) const;

  std::vector<char32_t> starts_;   // Of the intervals that the sets cut the code points into.
  std::vector<uint32_t> classes_;  // By interval.
  std::array<uint32_t, 128> ascii_{};
  std::vector<char32_t> first_members_;
};

}  // namespace decodelab
