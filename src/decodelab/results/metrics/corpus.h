// The metrics that have one value for a whole cell, gathered a set at a time.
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
  // With more prompts than this, corpus_self_bleu uses an evenly spaced share of them.
  static constexpr size_t kMostSequences = 10000;

  // The units are words, or else tokens.
  explicit Corpus(bool words) : words_(words) {}
  // `set` is not empty.
  void Add(std::span<const Sample> set, bool first_of_prompt);
  // In the order of CellMetrics().
  [[nodiscard]] std::vector<std::optional<double>> Values() const;

 private:
  void CountUnits(const Sample& sample);
  void KeepFirst(const Sample& sample);
  [[nodiscard]] std::optional<double> Zipf() const;

  bool words_;
  std::vector<int64_t> token_counts_;  // [token]
  std::map<std::string, int64_t, std::less<>> word_counts_;
  std::vector<Sample> firsts_;  // The first sequence of one prompt in every `stride_`.
  size_t prompts_ = 0;
  size_t stride_ = 1;
};

}  // namespace decodelab
