#include <hwy/base.h>
#include <hwy/targets.h>

#include <cstring>

#include "decodelab/model/backends/cpu/kernels/int16_product.h"
#include "decodelab/model/backends/cpu/kernels/norms.h"
#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "decodelab/model/backends/cpu/kernels/plain_product.h"
#include "decodelab/model/backends/cpu/kernels/product.h"
#include "kernels_fixture.h"
#include "support.h"

namespace decodelab {
namespace {

INSTANTIATE_TEST_SUITE_P(Targets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return std::string(hwy::TargetName(info.param)); });

constexpr size_t kRows = 271;
constexpr size_t kIn = 401;
constexpr size_t kOut = 147;

// A matrix of [kIn, kOut] in memory of its own.
struct TestMatrix {
  explicit TestMatrix(NumberType type)
      : pages(PackedWeights::Floats(type, kIn, kOut)), packed(pages.data(), type, kIn, kOut) {}

  // x * weights, written over `y` by `at_once` rows at a time.
  [[nodiscard]] std::vector<float> Times(std::vector<float> x, Epilogue epilogue,
                                         std::vector<float> y, size_t at_once, int threads) const {
    ThreadPool thread_pool(threads);
    thread_pool.Run(1, [&](int) {
      for (size_t r = 0; r < kRows; r += at_once) {
        Multiply(thread_pool, std::min(at_once, kRows - r), {&x[r * kIn], kIn}, packed, epilogue,
                 {&y[r * kOut], kOut});
      }
    });
    return y;
  }

  Pages pages;
  PackedWeights packed;
};

double Activated(Activation activation, double x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kGeluErf:
      return x * (1 + std::erf(x / std::sqrt(2))) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
  }
  return x;
}

TEST_P(Kernels, APlainProductEqualsItsDefinitionForAnyShape) {
  for (const auto [rows, inputs, outputs] : std::vector<std::array<size_t, 3>>{
           {1, 1, 1}, {5, 16, 4}, {7, 45, 35}, {kRows, kIn, kOut}, {50, 4100, 3}}) {
    const std::vector<float> in = Normal(rows * inputs);
    const std::vector<float> weights = Normal(outputs * inputs);
    const std::vector<float> bias = Normal(outputs);
    const bool has_bias = rows != 5;
    std::vector<float> out(rows * outputs, NAN);
    ThreadPool thread_pool(2);
    thread_pool.Run(1, [&](int) {
      MultiplyPlain(thread_pool, {rows, inputs, outputs, in.data(), weights.data(),
                                  has_bias ? bias.data() : nullptr, out.data()});
    });
    for (size_t i = 0; i < out.size(); ++i) {
      double expected = has_bias ? bias[i % outputs] : 0;
      for (size_t k = 0; k < inputs; ++k) {
        expected += double{in[i / outputs * inputs + k]} * weights[i % outputs * inputs + k];
      }
      ASSERT_NEAR(out[i], expected, 1e-5 * std::sqrt(inputs)) << rows << " rows";
    }
  }
}

TEST_P(Kernels, ProductsAreRightAndDoNotDependOnRowsOrThreads) {
  const std::vector<float> w = Normal(kIn * kOut);
  const std::vector<float> bias = Normal(kOut);
  const std::vector<float> start = Normal(kRows * kOut);
  const std::vector<float> x = Normal(kRows * kIn);
  const TestMatrix matrix(NumberType::kFloat32);
  matrix.packed.SetInputs(0, std::as_bytes(std::span(w)));
  std::ranges::copy(bias, matrix.packed.bias());

  for (const Epilogue epilogue :
       {Epilogue{Write::kStore, Activation::kGeluTanh}, Epilogue{Write::kAdd},
        Epilogue{Write::kMultiply, Activation::kSilu}}) {
    const std::vector<float> whole = matrix.Times(x, epilogue, start, kRows, 1);
    for (const size_t at_once : {1, 2, 3, 4, 5, 7, 100}) {
      ASSERT_EQ(matrix.Times(x, epilogue, start, at_once, 3), whole) << at_once;
    }
    for (size_t i = 0; i < whole.size(); i += 13) {
      double y = bias[i % kOut];
      for (size_t k = 0; k < kIn; ++k) y += double{x[i / kOut * kIn + k]} * w[k * kOut + i % kOut];
      const double factor = epilogue.write == Write::kMultiply ? start[i] : 1;
      const double term = epilogue.write == Write::kAdd ? start[i] : 0;
      ASSERT_NEAR(whole[i], factor * Activated(epilogue.activation, y) + term,
                  1e-4 * std::abs(factor));
    }
  }
}

TEST_P(Kernels, WeightsOf16BitsGiveTheBitsOfTheirFloat32Copies) {
  const std::vector<float> x = Normal(kRows * kIn);
  const std::vector<float> zeros(kRows * kOut);
  for (const NumberType type : {NumberType::kFloat16, NumberType::kBfloat16}) {
    std::vector<uint16_t> by_input;  // [kIn, kOut]
    std::vector<uint16_t> by_output(kIn * kOut);
    std::vector<float> widened;
    for (const float value : Normal(kIn * kOut)) {
      // Cubes reach down to the subnormal numbers of float16.
      const float weight = value * value * value;
      const size_t i = by_input.size();
      by_input.push_back(type == NumberType::kFloat16
                             ? hwy::BitCastScalar<uint16_t>(hwy::F16FromF32(weight))
                             : hwy::BitCastScalar<uint16_t>(hwy::BF16FromF32(weight)));
      by_output[i % kOut * kIn + i / kOut] = by_input[i];
      widened.push_back(Widen(type, reinterpret_cast<const std::byte*>(&by_input[i])));
      ASSERT_NEAR(widened[i], weight, std::abs(weight) / 256 + 1e-7);
    }
    std::vector<float> widened_together(widened.size());
    Widen(type, std::as_bytes(std::span(by_input)), widened_together);
    ASSERT_EQ(widened_together, widened);

    const TestMatrix wide(NumberType::kFloat32);
    wide.packed.SetInputs(0, std::as_bytes(std::span(widened)));
    const std::vector<float> expected = wide.Times(x, {}, zeros, kRows, 1);

    const TestMatrix from_inputs(type);
    from_inputs.packed.SetInputs(0, std::as_bytes(std::span(by_input)));
    EXPECT_EQ(from_inputs.Times(x, {}, zeros, kRows, 1), expected);
    const TestMatrix from_outputs(type);
    from_outputs.packed.SetOutputs(0, std::as_bytes(std::span(by_output)));
    for (const size_t at_once : {1, 2, 3, 4, 5, 100}) {
      EXPECT_EQ(from_outputs.Times(x, {}, zeros, at_once, 2), expected) << at_once;
    }
    std::vector<float> column(kIn);
    from_outputs.packed.GetOutput(70, column);
    for (size_t k = 0; k < kIn; ++k) ASSERT_EQ(column[k], widened[k * kOut + 70]);
  }
}

// As TestMatrix, in int16. It takes any number of rows.
struct Int16Matrix {
  [[nodiscard]] std::vector<float> Times(std::vector<float> x, size_t at_once, int threads) const {
    const size_t rows = x.size() / kIn;
    std::vector<float> y(rows * kOut);
    Int16Rows rounded;
    ThreadPool thread_pool(threads);
    thread_pool.Run(1, [&](int) {
      for (size_t r = 0; r < rows; r += at_once) {
        rounded.Set(thread_pool, std::min(at_once, rows - r), kIn, {&x[r * kIn], kIn});
        Multiply(thread_pool, rounded, packed, {}, {&y[r * kOut], kOut});
      }
    });
    return y;
  }

  Pages pages{Int16Weights::Floats(kIn, kOut)};
  Int16Weights packed{pages.data(), kIn, kOut};
};

double Dot(const float* a, const float* b) {
  double sum = 0;
  for (size_t k = 0; k < kIn; ++k) sum += double{a[k]} * b[k];
  return sum;
}

// Rounding moves a run by at most sqrt(kRun) / 2 steps, and a step is at most its norm / 32767.
constexpr double kWorstRounding = 2 * 8.0 / 32767;

TEST_P(Kernels, Int16ProductsAreRightAndDoNotDependOnRowsThreadsOrVnni) {
  const std::vector<float> w = Normal(kOut * kIn);
  const std::vector<float> bias = Normal(kOut);
  const std::vector<float> x = Normal(kRows * kIn);
  const Int16Matrix matrix;
  matrix.packed.SetOutputs(0, w);
  std::ranges::copy(bias, matrix.packed.bias());

  const std::vector<float> whole = matrix.Times(x, kRows, 1);
  for (size_t i = 0; i < whole.size(); i += 13) {
    // Each of the 2 kIn roundings has a standard deviation of 1e-4, so this is seven of the sum's.
    ASSERT_NEAR(whole[i], bias[i % kOut] + Dot(&x[i / kOut * kIn], &w[i % kOut * kIn]), 0.02);
  }
  for (const size_t at_once : {1, 2, 3, 4, 5, 7, 100}) {
    AllowVnniForTest(true);
    ASSERT_EQ(matrix.Times(x, at_once, 3), whole) << at_once;
    AllowVnniForTest(false);
    ASSERT_EQ(matrix.Times(x, at_once, 1), whole) << at_once;
  }
}

TEST_P(Kernels, Int16WeightsAreTheSameFromEitherLayout) {
  const std::vector<float> by_output = Normal(kOut * kIn);
  std::vector<float> by_input(kIn * kOut);
  for (size_t i = 0; i < by_input.size(); ++i) by_input[i] = by_output[i % kOut * kIn + i / kOut];
  const Int16Matrix from_outputs;
  from_outputs.packed.SetOutputs(0, std::span(by_output).first(20 * kIn));
  from_outputs.packed.SetOutputs(20, std::span(by_output).subspan(20 * kIn));
  const Int16Matrix from_inputs;
  from_inputs.packed.SetRun(0, std::span(by_input).first(kRun * kOut));
  from_inputs.packed.SetRun(1, std::span(by_input).subspan(kRun * kOut));
  const size_t bytes = Int16Weights::Floats(kIn, kOut) * sizeof(float);
  EXPECT_EQ(std::memcmp(from_inputs.pages.data(), from_outputs.pages.data(), bytes), 0);

  std::vector<float> column(kIn);
  from_inputs.packed.GetOutput(kOut - 1, column);
  for (size_t k = 0; k < kIn; ++k) ASSERT_NEAR(column[k], by_output[(kOut - 1) * kIn + k], 3e-4);
}

// A vector times itself, or its opposite, reaches the bound of Cauchy and Schwarz.
TEST_P(Kernels, Int16SumsNeverOverflow) {
  std::vector<float> vectors;  // [kOut, kIn]
  for (size_t j = 0; j < kOut; ++j) {
    const float size =
        std::pow(10.0F, static_cast<float>(j % 7 * 5) - 15) * (j % 2 == 0 ? 1.0F : -1.0F);
    for (size_t k = 0; k < kIn; ++k) vectors.push_back(k % kRun < 1 + j * j / 60 ? size : 0);
  }
  const Int16Matrix matrix;
  matrix.packed.SetOutputs(0, vectors);
  const std::vector<float> y = matrix.Times(vectors, kOut, 1);
  for (size_t i = 0; i < y.size(); ++i) {
    const float* a = &vectors[i / kOut * kIn];
    const float* b = &vectors[i % kOut * kIn];
    // Below 1e-36, the product of two steps is no longer a normal float32.
    const double tolerance = kWorstRounding * std::sqrt(Dot(a, a) * Dot(b, b)) + 1e-36;
    ASSERT_NEAR(y[i], Dot(a, b), tolerance) << i;
  }
}

TEST_P(Kernels, Int16PassesOnNanAndInfinityAndKeepsZeros) {
  const Int16Matrix matrix;
  matrix.packed.SetOutputs(0, Normal(kOut * kIn));
  EXPECT_THAT(matrix.Times(std::vector<float>(kIn), 1, 1), testing::Each(0));
  for (const size_t place : {size_t{0}, size_t{37}, kRun - 1, kIn - 1}) {
    for (const float bad : {NAN, INFINITY, -INFINITY}) {
      std::vector<float> x = Normal(kIn);
      x[place] = bad;
      ASSERT_THAT(matrix.Times(x, 1, 1), testing::Each(testing::IsNan())) << place << ' ' << bad;
    }
  }
}

TEST_P(Kernels, NormsAreRightAtEverySize) {
  for (const size_t size : {2, 7, 8, 16, 45}) {
    const std::vector<float> x = Normal(size);
    const std::vector<float> gain = Normal(size);
    const std::vector<float> bias = Normal(size);
    const auto count = static_cast<double>(size);
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
    const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
    std::vector<float> rms(size);
    RmsNorm(x.data(), gain, 0.1, rms.data());
    std::vector<float> layer = x;
    LayerNorm(layer.data(), gain, bias.data(), 0.1, layer.data());
    for (size_t i = 0; i < size; ++i) {
      ASSERT_NEAR(rms[i], x[i] / std::sqrt(mean_square + 0.1) * gain[i], 1e-5);
      const double deviation = std::sqrt(mean_square - mean * mean + 0.1);
      ASSERT_NEAR(layer[i], (x[i] - mean) / deviation * gain[i] + bias[i], 1e-5);
    }
  }
}

TEST_P(Kernels, ActivationsAreRightToRounding) {
  // With no weights, the products are the biases.
  const TestMatrix matrix(NumberType::kFloat32);
  std::vector<float> x(kIn);
  std::vector<float> y(kOut);
  ThreadPool thread_pool(1);
  for (const float spread : {0.01F, 1.0F, 3.0F, 100.0F, 1e6F}) {
    std::ranges::transform(Normal(kOut), matrix.packed.bias(), [&](float z) { return z * spread; });
    for (const Activation activation :
         {Activation::kRelu, Activation::kSilu, Activation::kGeluErf, Activation::kGeluTanh}) {
      Multiply(thread_pool, 1, {x.data(), kIn}, matrix.packed, {Write::kStore, activation},
               {y.data(), kOut});
      for (size_t i = 0; i < kOut; ++i) {
        const double input = matrix.packed.bias()[i];
        ASSERT_NEAR(y[i], Activated(activation, input), 4e-7 * std::abs(input)) << input;
      }
    }
  }
}

TEST_P(Kernels, FindsNanAndInfinityAtEveryPlaceInEachType) {
  const std::map<NumberType, std::array<uint32_t, 3>> largest_infinity_nan{
      {NumberType::kFloat32, {0x7F7FFFFF, 0xFF800000, 0x7F800001}},
      {NumberType::kFloat16, {0x7BFF, 0xFC00, 0x7C01}},
      {NumberType::kBfloat16, {0x7F7F, 0xFF80, 0x7F81}}};
  constexpr size_t kCount = 71;
  for (const auto& [type, numbers] : largest_infinity_nan) {
    for (size_t place = 0; place < kCount; ++place) {
      for (const uint32_t bits : numbers) {
        std::vector<std::byte> stored(kCount * BytesOf(type));
        std::memcpy(&stored[place * BytesOf(type)], &bits, BytesOf(type));
        ASSERT_EQ(AllFinite(type, stored), bits == numbers[0]) << place;
      }
    }
  }
}

}  // namespace
}  // namespace decodelab
