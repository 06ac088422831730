// What the metrics of a whole cell need to know, gathered a set at a time.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

class Corpus {
 public:
  // The units are words, or else tokens.
  explicit Corpus(bool words) : words_(words) {}
  // `set` is not empty.
  void Add(std::span<const Sample> set, bool first_of_prompt);

  [[nodiscard]] std::optional<double> SelfBleuOfFirsts() const;
  [[nodiscard]] std::optional<double> Zipf() const;

 private:
  void CountUnits(const Sample& sample);
  void KeepFirst(const Sample& sample);

  bool words_;
  std::vector<int64_t> token_counts_;  // [token]
  std::map<std::string, int64_t, std::less<>> word_counts_;
  std::vector<Sample> firsts_;  // The first sequence of one prompt in every `stride_`.
  size_t prompts_ = 0;
  size_t stride_ = 1;
};

}  // namespace decodelab
