// Takes from samples.jsonl the scores that an analysis cannot compute again, such as those of a
// scorer which this program lacks.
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
  // `manifest` is that of the folder. Nothing is kept of a file that is missing or damaged.
  KeptScores(const ResultsFolder& folder, const Manifest& manifest, const Registry& registry,
             bool keeps_judge, int threads);

  // A metric for the mean of each kept column. The column of a judge that the manifest names has
  // none here, since the option `judge` decides whether that is measured.
  [[nodiscard]] const std::vector<Metric>& columns() const { return columns_; }
  // The sets of `source`, with the kept scores. It refuses a set that samples.jsonl lacked, whose
  // scores are not known. This object must outlive the result.
  [[nodiscard]] SetSource AddTo(const SetSource& source) const;

 private:
  using Place = std::tuple<size_t, std::string, size_t>;  // The cell, prompt and repeat.

  Strings names_;
  std::vector<Metric> columns_;
  std::map<Place, std::vector<std::vector<double>>> scores_;  // [name][sample]
};

}  // namespace decodelab
