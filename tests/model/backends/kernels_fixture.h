#pragma once

#include <hwy/targets.h>

#include "decodelab/model/backends/cpu/kernels/int16_product.h"
#include "support.h"

namespace decodelab {

// Runs once for each instruction set that this CPU has. kernels_test.cc instantiates it.
class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    AllowVnniForTest(true);
  }

  std::vector<float> Normal(size_t size) {
    std::vector<float> values(size);
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    return values;
  }

 private:
  std::mt19937_64 random_ = Seeded(3);
};

}  // namespace decodelab
