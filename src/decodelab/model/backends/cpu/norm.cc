#include "decodelab/model/backends/cpu/norm.h"

#include "decodelab/model/backends/cpu/kernels/norms.h"

namespace decodelab {

Norm::Norm(const StoredNorm& stored, const Architecture& architecture)
    : kind_(architecture.norm),
      epsilon_(architecture.epsilon),
      gain_(stored.ReadGain()),
      bias_(stored.ReadBias()) {}

void Norm::Apply(const float* x, float* out) const {
  if (kind_ == NormKind::kRms) {
    RmsNorm(x, gain_, epsilon_, out);
  } else {
    LayerNorm(x, gain_, bias_.data(), epsilon_, out);
  }
}

}  // namespace decodelab
