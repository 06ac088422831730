#include "decodelab/decoding/constraints/alphabet.h"

#include <algorithm>
#include <unordered_map>

namespace decodelab {

Alphabet::Alphabet(std::span<const CodePoints> sets) : starts_{0} {
  for (const CodePoints& set : sets) {
    for (const auto& [begin, end] : set) {
      starts_.push_back(begin);
      if (end < kCodePointCount) starts_.push_back(end);
    }
  }
  std::ranges::sort(starts_);
  starts_.erase(std::ranges::unique(starts_).begin(), starts_.end());

  // Each set splits every class into the part within it, which gets a new label, and the rest.
  classes_.resize(starts_.size());
  uint32_t labels = 1;
  for (const CodePoints& set : sets) {
    std::unordered_map<uint32_t, uint32_t> within;
    for (const auto& [begin, end] : set) {
      const size_t last = IntervalOf(end - 1);
      for (size_t i = IntervalOf(begin); i <= last; ++i) {
        const auto [label, is_new] = within.try_emplace(classes_[i], labels);
        if (is_new) ++labels;
        classes_[i] = label->second;
      }
    }
  }

  std::unordered_map<uint32_t, uint32_t> numbers;  // By label.
  for (size_t i = 0; i < classes_.size(); ++i) {
    const auto [number, is_new] = numbers.try_emplace(classes_[i], first_members_.size());
    if (is_new) first_members_.push_back(starts_[i]);
    classes_[i] = number->second;
  }
  for (char32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = classes_[IntervalOf(code)];
}

size_t Alphabet::IntervalOf(char32_t code) const {
  return std::ranges::upper_bound(starts_, code) - starts_.begin() - 1;
}

std::span<const uint32_t> Alphabet::ClassesIn(const CodePointRange& range) const {
  const size_t first = IntervalOf(range.begin);
  return std::span(classes_).subspan(first, IntervalOf(range.end - 1) + 1 - first);
}

std::vector<uint32_t> Alphabet::ClassesOf(const CodePoints& set) const {
  std::vector<uint32_t> classes;
  for (const CodePointRange& range : set) {
    const std::span<const uint32_t> found = ClassesIn(range);
    classes.insert(classes.end(), found.begin(), found.end());
  }
  std::ranges::sort(classes);
  classes.erase(std::ranges::unique(classes).begin(), classes.end());
  return classes;
}

}  // namespace decodelab
