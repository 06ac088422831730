// The operators that only a GPU has, for the CPU and the meta device. They take the real schemas,
// refuse what the real kernels refuse, and lay their results out as those do.
#pragma once

#include <ATen/ATen.h>
#include <torch/library.h>

namespace decodelab {

enum class PlantedFault : uint8_t {
  kNone,
  kReadsOneKeyTooFew,
  kReadsPastTheRun,
  kLogSumsInBaseTwo,
  kThrows,
  kProductsForgetToAdd,
};

// While it exists, the device runs the code of a GPU.
class StandIns {
 public:
  explicit StandIns(c10::DispatchKey device, PlantedFault planted = PlantedFault::kNone)
      : library_(torch::Library::IMPL, "aten", device, __FILE__, __LINE__) {
    fault = planted;
    flash_calls = 0;
    efficient_calls = 0;
    Register<Flash>("_flash_attention_forward");
    Register<MemoryEfficient>("_efficient_attention_forward");
    Register<Product>("mm.dtype_out");
    Register<Product>("addmm.dtype_out");
  }

  template <c10::KernelFunction::BoxedKernelFunction* kKernel>
  void Register(const char* name) {
    library_.impl(name, torch::CppFunction::makeFromBoxedFunction<kKernel>());
  }

  // Takes a call's arguments off the stack, by their names.
  static std::map<std::string, c10::IValue> Arguments(const c10::OperatorHandle& op,
                                                      torch::jit::Stack* stack) {
    std::map<std::string, c10::IValue> arguments;
    const std::vector<c10::Argument>& declared = op.schema().arguments();
    for (auto each = declared.rbegin(); each != declared.rend(); ++each) {
      arguments[each->name()] = torch::jit::pop(*stack);
    }
    return arguments;
  }

  static inline std::atomic<int> flash_calls;
  static inline std::atomic<int> efficient_calls;

 private:
  struct Runs {
    at::Tensor query_starts;
    at::Tensor key_starts;
    at::Tensor key_counts;
    int64_t most_queries;
    int64_t most_keys;
  };

  // q is [queries, heads, size], and k and v [places, heads, size]. Each run's log-sum-exp goes to
  // log_sums_of(run, first query, queries), which is [heads, queries].
  template <class F>
  static at::Tensor Attend(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                           const Runs& runs, double scale, F log_sums_of) {
    TORCH_CHECK(fault != PlantedFault::kThrows, "no kernel for this GPU");
    for (const at::Tensor& x : {q, k, v}) {
      TORCH_CHECK(x.dim() == 3 && x.dtype() == q.dtype() && x.size(1) == q.size(1));
      TORCH_CHECK(x.stride(2) == 1 && x.size(2) % 8 == 0 && x.stride(1) % 8 == 0);
      TORCH_CHECK(x.stride(0) % 8 == 0 && x.storage_offset() % 8 == 0);
    }
    const int64_t count = runs.key_counts.size(0);
    for (const at::Tensor& x : {runs.query_starts, runs.key_starts, runs.key_counts}) {
      TORCH_CHECK(x.dtype() == at::kInt && x.dim() == 1 && x.is_contiguous());
    }
    TORCH_CHECK(count > 0 && runs.query_starts.size(0) == count + 1);
    TORCH_CHECK(runs.key_starts.size(0) == count + 1);
    if (q.is_meta()) return at::empty_like(q);

    at::Tensor out = at::full_like(q, NAN);
    for (int64_t run = 0; run < count; ++run) {
      const int64_t first = runs.query_starts.const_data_ptr<int>()[run];
      const int64_t queries = runs.query_starts.const_data_ptr<int>()[run + 1] - first;
      int64_t keys = runs.key_counts.const_data_ptr<int>()[run];
      TORCH_CHECK(queries <= runs.most_queries && 0 < keys && keys <= runs.most_keys);
      if (fault == PlantedFault::kReadsOneKeyTooFew && keys > 64) --keys;
      if (fault == PlantedFault::kReadsPastTheRun && keys > 64) ++keys;
      const auto by_head = [](const at::Tensor& x, int64_t start, int64_t size) {
        return x.narrow(0, start, size).transpose(0, 1).to(at::kFloat);
      };
      const int64_t start = runs.key_starts.const_data_ptr<int>()[run];
      const at::Tensor scores =
          by_head(q, first, queries).bmm(by_head(k, start, keys).mT()) * scale;
      const at::Tensor weights = scores.softmax(2).to(q.dtype()).to(at::kFloat);
      out.narrow(0, first, queries).copy_(weights.bmm(by_head(v, start, keys)).transpose(0, 1));
      const double unit = fault == PlantedFault::kLogSumsInBaseTwo ? std::log(2) : 1;
      log_sums_of(run, first, queries).copy_(scores.logsumexp(2) / unit);
    }
    return out;
  }

  static void Flash(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    auto given = Arguments(op, stack);
    const at::Tensor q = given["query"].toTensor();
    TORCH_CHECK(q.element_size() == 2 && q.size(2) <= 256 && !given["is_causal"].toBool());
    const at::Tensor log_sums = q.new_empty({q.size(1), q.size(0)}, at::kFloat);
    const at::Tensor out =
        Attend(q, given["key"].toTensor(), given["value"].toTensor(),
               {given["cum_seq_q"].toTensor(), given["cum_seq_k"].toTensor(),
                given["seqused_k"].toTensor(), given["max_q"].toInt(), given["max_k"].toInt()},
               given["scale"].toDouble(), [&](int64_t, int64_t first, int64_t queries) {
                 return log_sums.narrow(1, first, queries);
               });
    ++flash_calls;
    torch::jit::push(*stack, out, log_sums, at::Tensor(), at::Tensor(), at::Tensor());
  }

  static void MemoryEfficient(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    auto given = Arguments(op, stack);
    const at::Tensor q = given["query"].toTensor();
    TORCH_CHECK(given["compute_log_sumexp"].toBool() && given["custom_mask_type"].toInt() == 0);
    const Runs runs{given["cu_seqlens_q"].toTensor(), given["cu_seqlens_k"].toTensor(),
                    given["seqlen_k"].toTensor(), given["max_seqlen_q"].toInt(),
                    given["max_seqlen_k"].toInt()};
    const at::Tensor log_sums =
        q.new_full({runs.key_counts.size(0), q.size(2), (runs.most_queries + 31) / 32 * 32},
                   INFINITY, at::kFloat);
    const at::Tensor out = Attend(
        q.squeeze(0), given["key"].toTensor().squeeze(0), given["value"].toTensor().squeeze(0),
        runs, given["scale"].toDouble(),
        [&](int64_t run, int64_t, int64_t queries) { return log_sums[run].narrow(1, 0, queries); });
    ++efficient_calls;
    torch::jit::push(*stack, out.unsqueeze(0), log_sums, at::Tensor(), at::Tensor(), 0, 0);
  }

  static void Product(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    auto given = Arguments(op, stack);
    const bool adds = given.contains("mat1");
    const at::Tensor a = given[adds ? "mat1" : "self"].toTensor();
    const at::Tensor b = given["mat2"].toTensor();
    const at::Tensor out = given["out"].toTensor();
    TORCH_CHECK(a.dtype() == at::kBFloat16 && b.dtype() == at::kBFloat16);
    TORCH_CHECK(given["out_dtype"].toScalarType() == at::kFloat && out.dtype() == at::kFloat);
    TORCH_CHECK(a.size(1) == b.size(0) && out.sizes().equals({a.size(0), b.size(1)}));
    const at::Tensor product = a.to(at::kFloat).mm(b.to(at::kFloat));
    const bool does_add = adds && fault != PlantedFault::kProductsForgetToAdd;
    out.copy_(does_add ? given["self"].toTensor() + product : product);
    torch::jit::push(*stack, out);
  }

  static inline PlantedFault fault;
  torch::Library library_;
};

}  // namespace decodelab
