// The columns of samples.jsonl that come from scorers which this program lacks. An analysis keeps
// them, since it cannot compute them again.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

class KeptScores {
 public:
  KeptScores() = default;
  // `manifest` is that of the folder. It keeps nothing of a file that is missing or damaged, and
  // the judge's column only if it is told to.
  KeptScores(const ResultsFolder& folder, const Manifest& manifest, const Registry& registry,
             bool keeps_judge);

  [[nodiscard]] bool Has(const std::string& name) const;

  // As the metrics that their means are.
  [[nodiscard]] const std::vector<Metric>& columns() const { return columns_; }
  // The sets of `source`, with those columns. It refuses a set that samples.jsonl lacked, whose
  // scores are not known. This object must outlive the result.
  [[nodiscard]] SetSource AddTo(const SetSource& source) const;

 private:
  using Place = std::tuple<size_t, std::string, size_t>;  // The cell, prompt and repeat.

  std::vector<Metric> columns_;
  std::map<Place, std::vector<double>> scores_;  // [sample][column], in one list.
};

}  // namespace decodelab
