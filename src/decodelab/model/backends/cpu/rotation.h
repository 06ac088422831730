// Rotary position embeddings, applied.
#pragma once

#include <vector>

#include "decodelab/model/architecture.h"

namespace decodelab {

// The rotation of one position. Nothing is tabulated, so a long context costs nothing.
class Rotation {
 public:
  void Set(const Rotary& rotary, size_t position);
  // Turns the first elements of one head's query or key.
  void Apply(float* head) const;

 private:
  std::vector<float> cosines_;
  std::vector<float> sines_;
};

}  // namespace decodelab
