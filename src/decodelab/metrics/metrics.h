// The built-in metrics. docs/methods.md defines each.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"

namespace decodelab {

std::vector<Metric> BuiltinMetrics();

// Those with one value for a whole cell. They have no `compute`; a Corpus gives them, in order.
const std::vector<Metric>& CellMetrics();

class Corpus {
 public:
  // With more prompts than this, corpus_self_bleu uses an evenly spaced share of them.
  static constexpr size_t kMostSequences = 10000;

  explicit Corpus(bool words) : words_(words) {}
  void Add(std::span<const Sample> set, bool first_of_prompt);
  [[nodiscard]] std::vector<std::optional<double>> Values() const;

 private:
  [[nodiscard]] std::optional<double> Zipf() const;

  bool words_;
  std::vector<int64_t> token_counts_;
  std::map<std::string, int64_t, std::less<>> word_counts_;
  std::vector<Sample> firsts_;
  size_t prompts_ = 0;
  size_t stride_ = 1;
};

}  // namespace decodelab
