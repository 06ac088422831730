// Layer norms and RMS norms.
#pragma once

#include <vector>

#include "decodelab/model/architecture.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

class Norm {
 public:
  Norm(const StoredNorm& stored, const Architecture& architecture);

  // x and out are [size()], and may be the same.
  void Apply(const float* x, float* out) const;
  [[nodiscard]] size_t size() const { return gain_.size(); }

 private:
  NormKind kind_;
  double epsilon_;
  std::vector<float> gain_;
  std::vector<float> bias_;  // A layer norm has one.
};

}  // namespace decodelab
