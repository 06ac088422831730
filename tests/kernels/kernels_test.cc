#include <hwy/targets.h>

#include "decodelab/kernels/attention.h"
#include "decodelab/kernels/pages.h"
#include "decodelab/kernels/product.h"
#include "support.h"

namespace decodelab {
namespace {

// Runs once for each instruction set that this CPU has.
class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::vector<float> Normal(size_t size) {
    std::vector<float> values(size);
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    return values;
  }

 private:
  std::mt19937_64 random_ = Seeded(3);
};
INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return std::string(hwy::TargetName(info.param)); });

TEST_P(Kernels, ProductsAreRightAndDoNotDependOnRowsOrThreads) {
  constexpr size_t kRows = 271;
  constexpr size_t kIn = 401;
  constexpr size_t kOut = 147;
  const std::vector<float> w = Normal(kIn * kOut);
  const std::vector<float> bias = Normal(kOut);
  const std::vector<float> start = Normal(kRows * kOut);
  std::vector<float> x = Normal(kRows * kIn);
  const Pages pages(PackedWeights::Floats(kIn, kOut));
  const PackedWeights packed(pages.data(), kIn, kOut);
  packed.SetInputs(0, w);
  std::ranges::copy(bias, packed.bias());

  for (const Epilogue epilogue : {Epilogue::kStore, Epilogue::kAdd, Epilogue::kGelu}) {
    const auto multiply = [&](size_t at_once, int threads) {
      std::vector<float> y = start;
      ThreadPool thread_pool(threads);
      thread_pool.Run(1, [&](int) {
        for (size_t r = 0; r < kRows; r += at_once) {
          Multiply(thread_pool, std::min(at_once, kRows - r), {&x[r * kIn], kIn}, packed, epilogue,
                   {&y[r * kOut], kOut});
        }
      });
      return y;
    };
    const std::vector<float> whole = multiply(kRows, 1);
    for (const size_t at_once : {1, 2, 3, 4, 5, 7, 100}) {
      ASSERT_EQ(multiply(at_once, 3), whole) << at_once;
    }
    for (size_t i = 0; i < whole.size(); i += 13) {
      double y = bias[i % kOut];
      for (size_t k = 0; k < kIn; ++k) y += double{x[i / kOut * kIn + k]} * w[k * kOut + i % kOut];
      if (epilogue == Epilogue::kAdd) y += start[i];
      if (epilogue == Epilogue::kGelu) {
        y *= 0.5 * (1 + std::tanh(std::sqrt(2 / M_PI) * (y + 0.044715 * y * y * y)));
      }
      ASSERT_NEAR(whole[i], y, 1e-4);
    }
  }
}

TEST_P(Kernels, AttentionIsRightAndDoesNotDependOnItsGroup) {
  for (const size_t size : {6, 64, 80}) {
    const size_t padded = PaddedHead(size);
    const Pages pages(100 * 2 * padded);
    std::vector<const float*> slots;
    for (size_t i = 0; i < 200; ++i) std::ranges::copy(Normal(size), pages.data() + i * padded);
    for (size_t i = 0; i < 100; ++i) slots.push_back(pages.data() + i * 37 % 100 * 2 * padded);
    const std::vector<float> query = Normal(size);
    std::vector<std::vector<float>> together(4, std::vector<float>(size));
    std::vector<AttentionRow> rows;
    for (const size_t length : {1, 32, 33, 97}) {
      rows.push_back({std::span(slots).subspan(rows.size(), length), query.data(),
                      together[rows.size()].data()});
    }
    Attend(rows, 0, size);
    for (size_t r = 0; r < rows.size(); ++r) {
      std::vector<float> alone(size);
      Attend(std::vector{AttentionRow{rows[r].path, query.data(), alone.data()}}, 0, size);
      EXPECT_EQ(alone, together[r]);
      std::vector<double> sums(size + 1);  // The last is the total weight.
      for (const float* slot : rows[r].path) {
        const double weight =
            std::exp(std::inner_product(query.begin(), query.end(), slot, 0.0) / std::sqrt(size));
        for (size_t i = 0; i <= size; ++i) sums[i] += weight * (i < size ? slot[padded + i] : 1);
      }
      for (size_t i = 0; i < size; ++i) ASSERT_NEAR(alone[i], sums[i] / sums[size], 1e-5);
    }
  }
}

}  // namespace
}  // namespace decodelab
