// What a step asks of a GPU, counted on meta tensors for a Llama of 8 billion parameters.
#include <ATen/record_function.h>

#include "decodelab/base/system/log.h"
#include "decodelab/model/backends/portable_layout.h"
#include "decodelab/model/backends/torch_backend.h"
#include "decodelab/model/open/checkpoint.h"
#include "decodelab/model/open/source.h"
#include "model/backends/torch/llama_checkpoint.h"
#include "model/backends/torch/stand_ins.h"

namespace decodelab {
namespace {

struct Traffic {
  // Those that do work on the device: neither views nor allocations.
  std::multiset<std::string> operators;
  int64_t bytes = 0;  // That they read and write there.
  int64_t uploaded_bytes = 0;
};

// Counts LibTorch's operators on this thread, without those that they call in turn.
class TrafficMeter {
 public:
  TrafficMeter()
      : handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(Enter, Leave)
                                               .needsInputs(true)
                                               .needsOutputs(true)
                                               .scopes({at::RecordScope::FUNCTION}))) {
    traffic = {};
  }
  TrafficMeter(const TrafficMeter&) = delete;
  TrafficMeter& operator=(const TrafficMeter&) = delete;
  ~TrafficMeter() {
    at::removeCallback(handle_);
    uploads.clear();
  }

  static inline Traffic traffic;

 private:
  using Tensors = std::vector<at::Tensor>;
  struct Call : at::ObserverContext {
    Tensors in;
  };

  // The interpreter shows its whole stack, of which only the last `count` values are the call's.
  static Tensors TensorsIn(std::span<const c10::IValue> values, size_t count) {
    Tensors tensors;
    for (const c10::IValue& value : values.last(std::min(count, values.size()))) {
      if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
      if (!value.isTensorList()) continue;
      for (const at::Tensor& tensor : value.toTensorVector()) tensors.push_back(tensor);
    }
    return tensors;
  }

  static int64_t BytesIn(std::span<const at::Tensor> tensors) {
    int64_t bytes = 0;
    for (const at::Tensor& tensor : tensors) bytes += tensor.numel() * tensor.element_size();
    return bytes;
  }

  // The numbers that a meta tensor stands for, if it is a view of an upload.
  static at::Tensor NumbersOf(const at::Tensor& view) {
    const auto upload = std::ranges::find_if(
        uploads, [&](const auto& each) { return each.first.is_alias_of(view); });
    return upload->second.as_strided(view.sizes(), view.strides(), view.storage_offset());
  }

  // Most operators read all of their inputs, and write all of their outputs.
  static int64_t BytesMoved(const std::string& name, const Tensors& in, const Tensors& out) {
    if (name == "index_select") return BytesIn({&in[1], 1}) + 2 * BytesIn(out);
    if (name == "index_copy_") return BytesIn({&in[1], 1}) + 2 * BytesIn({&in[2], 1});
    if (name == "_flash_attention_forward") {
      const auto keys = NumbersOf(in[5]).sum().item<int64_t>();
      return BytesIn({in.data(), 1}) + 2 * keys * BytesIn({{in[1][0]}}) + BytesIn(out);
    }
    return BytesIn(in) + BytesIn(out);
  }

  static std::unique_ptr<at::ObserverContext> Enter(const at::RecordFunction& call) {
    if (!std::string_view(call.name()).starts_with("aten::")) return nullptr;
    auto context = std::make_unique<Call>();
    if (depth++ == 0) context->in = TensorsIn(call.inputs(), call.num_inputs());
    return context;
  }

  static void Leave(const at::RecordFunction& call, at::ObserverContext* context) {
    if (context == nullptr) return;
    if (depth == 1) Count(call, static_cast<Call*>(context)->in);
    --depth;
  }

  static void Count(const at::RecordFunction& call, Tensors in) {
    const std::string name = std::string(call.name()).substr(std::strlen("aten::"));
    const Tensors out = TensorsIn(call.outputs(), call.num_outputs());
    if (out.empty() || !out[0].is_meta() || name.find("empty") != std::string::npos) return;
    const bool has_out_argument = std::string_view(call.overload_name()).ends_with("out");
    if (has_out_argument) in.pop_back();
    const bool writes = has_out_argument || name.ends_with('_');
    if (!writes && !in.empty() && out[0].is_alias_of(in[0])) return;

    if (!in.empty() && in[0].is_cpu()) {
      uploads.emplace_back(out[0], in[0]);
      traffic.uploaded_bytes += BytesIn(out);
    }
    traffic.operators.insert(name);
    traffic.bytes += BytesMoved(name, in, out);
  }

  static inline int depth = 0;
  static inline std::vector<std::pair<at::Tensor, at::Tensor>> uploads;  // Each with its source.
  at::CallbackHandle handle_;
};

// Only Python's torch has the shapes of these two.
void IndexSelectShape(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  auto given = StandIns::Arguments(op, stack);
  std::vector<int64_t> shape = given["self"].toTensor().sizes().vec();
  shape[given["dim"].toInt()] = given["index"].toTensor().numel();
  stack->push_back(given.contains("out") ? given["out"]
                                         : given["self"].toTensor().new_empty(shape));
}

void EmbeddingBagShape(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  auto given = StandIns::Arguments(op, stack);
  const at::Tensor table = given["weight"].toTensor();
  torch::jit::push(*stack, table.new_empty({given["offsets"].toTensor().numel(), table.size(1)}),
                   at::Tensor(), at::Tensor(), at::Tensor());
}

class LargeModel : public testing::Test {
 protected:
  static constexpr LlamaSizes kSizes{32, 4096, 14336, 32, 8, 128, 128256};

  LargeModel() {
    stand_ins_.Register<IndexSelectShape>("index_select");
    stand_ins_.Register<IndexSelectShape>("index_select.out");
    stand_ins_.Register<EmbeddingBagShape>("_embedding_bag_forward_only");
  }

  // The step that brings sequences with nothing in common to this length.
  Traffic StepOf(size_t rows, size_t length) {
    Repository repository(files_.path(), {});
    const Checkpoint checkpoint(repository);
    const auto model =
        Torch().LoadPortable({checkpoint.architecture, checkpoint.weights, checkpoint.info,
                              Precision::kBfloat16, NumberType::kBfloat16},
                             {.threads = 1, .device = "meta"});
    ThreadPool thread_pool(1);
    const std::unique_ptr<ModelRunner> runner = model->NewRunner(thread_pool);
    RunnerLimits limits{
        .slots = rows * length, .pass_bytes = int64_t{1} << 40, .keeps_hidden = false};
    runner->set_limits(limits);

    // Their positions come by turns, as in a run, though in larger batches.
    std::vector<Slot> tips(rows, kNoSlot);
    std::vector<Slot> batch;
    for (size_t position = 1; position <= length; ++position) {
      for (Slot& tip : tips) batch.push_back(tip = runner->Add(tip, 0));
      if (position + 1 == length || (position < length && batch.size() >= 1 << 14)) {
        runner->Compute(std::exchange(batch, {}));
      }
    }
    const auto logits = std::make_unique_for_overwrite<float[]>(rows * kSizes.vocabulary);
    limits.pass_bytes = kLeastPassBytes;
    runner->set_limits(limits);
    const TrafficMeter meter;
    runner->Compute(tips);
    runner->Logits(tips, {logits.get(), rows * kSizes.vocabulary});
    return TrafficMeter::traffic;
  }

 private:
  StandIns stand_ins_{c10::DispatchKey::Meta};
  LlamaCheckpoint files_{kSizes};
};

TEST_F(LargeModel, AStepReadsLittleBesideTheWeightsAndTheCacheInFewOperators) {
  constexpr size_t kRows = 256;
  constexpr size_t kLength = 2000;
  const LlamaSizes& s = kSizes;
  const size_t of_layer = s.width * (2 * (s.heads + s.kv_heads) * s.head_size + 3 * s.inner);
  const size_t weights = s.layers * of_layer + s.vocabulary * s.width;
  const size_t cache = kRows * kLength * s.layers * 2 * s.kv_heads * s.head_size;
  const auto needed = static_cast<double>(2 * (weights + cache));

  const Traffic step = StepOf(kRows, kLength);
  fmt::print("{:.1f} GB where {:.1f} are needed, in {} operators, with {} kB uploaded\n",
             static_cast<double>(step.bytes) / 1e9, needed / 1e9, step.operators.size(),
             step.uploaded_bytes / 1000);
  EXPECT_GT(step.bytes, needed);
  EXPECT_LE(step.bytes, 1.2 * needed);
  EXPECT_LE(step.operators.size(), 900);
  EXPECT_EQ(step.operators.count("silu"), s.layers);
  EXPECT_EQ(step.operators.count("rms_norm"), 2 * s.layers + 1);
  EXPECT_LT(step.uploaded_bytes, 100'000);
  // A lone worker splits its step in two, which costs a second reading of the weights and no more.
  const Traffic half = StepOf(kRows / 2, kLength);
  fmt::print("{:.1f} GB in two batches\n", 2 * static_cast<double>(half.bytes) / 1e9);
  EXPECT_NEAR(2 * half.bytes, step.bytes + 2 * weights, needed / 100);
  EXPECT_EQ(StepOf(2, 100).operators, step.operators);
}

}  // namespace
}  // namespace decodelab
