// What a run's cells and metrics are called. The terminal has the identifiers that a user types,
// and the report has words.
#pragma once

#include <map>
#include <string>

#include "decodelab/base/json.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/metrics/metric_spec.h"

namespace decodelab {

// "a", "a and b", or "a, b and c".
std::string ListInWords(const Strings& items);

// The design must outlive it.
class Naming {
 public:
  enum Style : uint8_t { kIdentifiers, kWords };

  Naming(const Design& design, Style style);

  [[nodiscard]] bool in_words() const { return style_ == kWords; }
  // Those that tell the cells apart. `beam_width` and `repeats` are among them only if needed.
  [[nodiscard]] const Strings& settings() const { return settings_; }

  // "hit_at_4", or "the chance of a right answer among 4".
  [[nodiscard]] std::string OfMetric(const MetricSpec& metric) const;
  [[nodiscard]] std::string OfSetting(const std::string& name) const;
  [[nodiscard]] std::string OfValue(const std::string& setting, const Value& value) const;
  // "samples=4", or "4 samples". `values` is what OfValue gave, or a list of such.
  [[nodiscard]] std::string OfValues(const std::string& setting, const std::string& values) const;
  // Another engine's texts have no strategy, and go by their cell's label.
  [[nodiscard]] std::string OfStrategy(const Cell& cell) const;
  // "samples=4 temperature=1", or "4 samples and temperature 1", for those that the cell has.
  [[nodiscard]] std::string OfPlace(const Cell& cell, const Strings& settings) const;
  // Its strategy, and each setting that tells it from the other cells.
  [[nodiscard]] std::string OfCell(const Cell& cell) const;
  // Joins what OfStrategy and OfPlace gave. Either may be empty.
  [[nodiscard]] std::string Join(const std::string& strategy, const std::string& place) const;
  // Gives a text in words its capital letter.
  [[nodiscard]] std::string AsSentence(std::string text) const;

  // The names of the settings, and of those values that are not shown as they are.
  [[nodiscard]] Json ToJson() const;

 private:
  const Design& design_;
  Style style_;
  Strings settings_;
  std::map<std::string, std::map<std::string, std::string>> values_;  // By setting and value.
};

}  // namespace decodelab
