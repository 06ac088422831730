#include "decodelab/model/backends/torch/self_check.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <deque>
#include <functional>
#include <optional>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/matrix.h"
#include "decodelab/model/backends/torch/process_settings.h"

namespace decodelab {
namespace {

// What is wrong with a kernel, if anything.
using Fault = std::optional<std::string>;

// The results here are of the order of 1. TF32 exceeds this error, and float32 stays far
// below.
constexpr double kMostFloat32Error = 1e-4;

// It leaves the process's own generator alone.
class RandomTensors {
 public:
  // As float32, from -1 to 1, and exact in `type`.
  at::Tensor Make(at::IntArrayRef shape, at::ScalarType type) {
    return at::empty(shape, at::kFloat).uniform_(-1, 1, generator_).to(type).to(at::kFloat);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

Fault Compare(const std::function<at::Tensor()>& compute, const at::Tensor& expected,
              double most_error) {
  try {
    const auto error = (compute().cpu() - expected).abs().max().item<double>();
    if (error <= most_error) return std::nullopt;
    return fmt::format("is wrong by {:.2g}", error);
  } catch (const std::exception& error) {
    ThrowIfOutOfMemory(error);
    return fmt::format("fails with \"{}\"", Reason(error));
  }
}

// A prompt, and branches of many lengths that leave it or one another. They grow by turns, so they
// lie in runs both long and short.
class SmallTree {
 public:
  SmallTree() {
    constexpr int kPromptLength = 300;
    constexpr int kBranches = 36;
    constexpr int kLongestBranch = 100;
    std::vector<const Place*> tips{Add(nullptr)};
    for (int i = 1; i < kPromptLength; ++i) {
      tips[0] = Add(tips[0]);
      if (i >= kPromptLength - kBranches) end_of_prompt_.push_back(tips[0]->Path());
    }
    for (int step = 0; step < kLongestBranch; ++step) {
      if (std::ssize(tips) < kBranches) tips.push_back(Add(tips[tips.size() / 2]));
      for (size_t i = 0; i < tips.size(); ++i) {
        if (i < 3 || step % 8 == 0) tips[i] = Add(tips[i]);
      }
    }
    for (const Place* tip : tips) tips_.push_back(tip->Path());
  }

  // The rows of a prompt, those of a step, and one row alone; with windows and without.
  [[nodiscard]] std::vector<TreeBatch> Batches(int64_t heads) const {
    return {{end_of_prompt_, 150, heads, kLeastPassBytes},
            {tips_, 0, heads, kLeastPassBytes},
            {std::span(tips_).first(1), 70, heads, kLeastPassBytes}};
  }

  // A kernel that reads any other place meets a NaN.
  at::Tensor RandomPool(const HeadShape& shape, at::ScalarType type, RandomTensors& random) const {
    std::vector<int64_t> taken;
    for (const Place& place : places_) taken.push_back(place.index());
    const at::Tensor numbers =
        random.Make({std::ssize(taken), shape.kv_heads, 2, shape.size}, type);
    return NewPool(pool_.size() + 1, shape, at::kFloat)
        .fill_(NAN)
        .index_copy_(0, at::tensor(taken), numbers)
        .to(type);
  }

 private:
  const Place* Add(const Place* parent) {
    return &places_.emplace_back(pool_, parent, std::numeric_limits<int32_t>::max());
  }

  PlacePool pool_;
  std::deque<Place> places_;
  std::vector<PlacePath> end_of_prompt_;
  std::vector<PlacePath> tips_;
};

// In 16 bits, the weights of the values and of the parts are rounded, and so are their two sums.
double MostAttentionError(at::ScalarType cache_type) {
  constexpr double kRoundings = 4;
  if (cache_type == at::kFloat) return kMostFloat32Error;
  return kRoundings * std::ldexp(1.0, cache_type == at::kHalf ? -11 : -8);
}

Fault CheckAttention(AttentionMethod method, const HeadShape& shape, at::ScalarType cache_type,
                     at::Device device) {
  // The scores then have a standard deviation of 2, so that single keys show in the results.
  const double scale = 6 / std::sqrt(static_cast<double>(shape.size));
  const SmallTree tree;
  RandomTensors random;
  const at::Tensor plain_pool = tree.RandomPool(shape, cache_type, random);
  const at::Tensor pool = plain_pool.to(device, cache_type, /*non_blocking=*/false, /*copy=*/true);
  for (const TreeBatch& batch : tree.Batches(shape.heads)) {
    const int64_t rows = std::ssize(batch.paths);
    const at::Tensor queries = random.Make({rows, shape.heads, shape.size}, cache_type);
    const at::Tensor keys = random.Make({rows, shape.kv_heads, shape.size}, cache_type);
    const at::Tensor values = random.Make(keys.sizes(), cache_type);
    const auto attend = [&](AttentionMethod how, const at::Tensor& where) {
      return TreePlan::Make(how, batch, where)
          ->StoreAndAttend(queries.to(where.device()), keys.to(where.device()),
                           values.to(where.device()), where, {scale});
    };
    Fault fault =
        Compare([&] { return attend(method, pool); },
                attend(AttentionMethod::kReference, plain_pool), MostAttentionError(cache_type));
    if (fault) return fault;
  }
  return std::nullopt;
}

Fault CheckProducts(Precision precision, at::Device device) {
  constexpr int64_t kSize = 256;
  const at::ScalarType type = precision == Precision::kBfloat16 ? at::kBFloat16 : at::kFloat;
  RandomTensors random;
  const at::Tensor weights = random.Make({kSize, kSize}, type) / 8;
  const auto matrix = MatrixOfTensor(weights.to(device, type), precision);
  for (const int64_t rows : {1, 64}) {
    const at::Tensor x = random.Make({rows, kSize}, type);
    const auto multiply_twice = [&] {
      at::Tensor out = at::full({rows, kSize}, NAN, at::dtype(at::kFloat).device(device));
      matrix->Multiply(x.to(device), Write::kStore, out);
      matrix->Multiply(x.to(device), Write::kAdd, out);
      return out;
    };
    const at::Tensor expected = 2 * x.to(at::kDouble).mm(weights.to(at::kDouble).t());
    if (Fault fault = Compare(multiply_twice, expected, kMostFloat32Error)) return fault;
  }
  return std::nullopt;
}

}  // namespace

AttentionMethod CheckKernels(const HeadShape& shape, at::ScalarType cache_type, Precision precision,
                             at::Device device) {
  if (device.is_meta()) return AttentionMethod::kInPlace;
  const c10::InferenceMode inference;
  const c10::DeviceGuard on_device(device);
  const WholeFloat32 whole_float32;
  const auto refuse_if = [&](const Fault& fault, const char* what) {
    if (!fault) return;
    Refuse("on {}, {} {} in a check on loading; try another version of torch or another GPU",
           device.str(), what, *fault);
  };
  if (HasGpuKernels(device)) refuse_if(CheckProducts(precision, device), "a matrix product");

  const Fault fault = CheckAttention(AttentionMethod::kInPlace, shape, cache_type, device);
  if (!fault) return AttentionMethod::kInPlace;
  refuse_if(CheckAttention(AttentionMethod::kReference, shape, cache_type, device),
            "even plain attention");
  Warn(fmt::format(
      "on {}, the fused kernel for attention {} in a check on loading. The reference takes its "
      "place, so results are right, but long sequences are slow; try another version of torch",
      device.str(), *fault));
  return AttentionMethod::kReference;
}

}  // namespace decodelab
