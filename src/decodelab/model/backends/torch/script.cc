#include "decodelab/model/backends/torch/script.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include "decodelab/api/settings.h"
#include "decodelab/base/errors.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"

namespace decodelab {
namespace {

constexpr const char* kContract =
    "forward(input_ids: Tensor, past_key_values: Optional[List[Tuple[Tensor, Tensor]]] = None) "
    "-> (logits [batch, length, vocabulary], per layer (key, value) [batch, heads, past + length, "
    "head size]), or forward(input_ids) -> logits";

std::string ShapeOf(const at::Tensor& tensor) { return fmt::format("{}", tensor.sizes().vec()); }

}  // namespace

Script::Script(const torch::jit::Module& module, std::string name, at::Device device)
    : module_(module),
      name_(std::move(name)),
      device_(device),
      split_(module.find_method("forward_hidden") && module.find_method("project_hidden")) {
  const auto forward = module_.find_method("forward");
  if (!forward) {
    Strings methods;
    for (const auto& method : module_.get_methods()) methods.push_back(method.name());
    Refuse("{} has no forward method, only {}.\nIt needs: {}", name_, methods, kContract);
  }
  const auto& arguments = forward->function().getSchema().arguments();  // The first is self.
  if (arguments.size() < 2 || arguments[1].type()->kind() != c10::TypeKind::TensorType) {
    RefuseModule("its first argument is not a tensor");
  }
  for (size_t i = 2; i < arguments.size(); ++i) {
    // An optional second argument is the cache, unless it is one tensor, such as a mask.
    const auto optional = arguments[i].type()->cast<c10::OptionalType>();
    if (i == 2 && optional && optional->getElementType()->kind() != c10::TypeKind::TensorType) {
      past_type_ = optional->getElementType();
    } else if (!arguments[i].default_value()) {
      RefuseModule(fmt::format("it requires the argument '{}'", arguments[i].name()));
    }
  }
  if (module_.hasattr("training")) module_.eval();
}

void Script::RefuseModule(const std::string& what) const {
  Refuse("{} breaks the contract for models: {}.\nIt has:   {}\nIt needs: {}", name_, what,
         c10::str(module_.get_method("forward").function().getSchema()), kContract);
}

c10::IValue Script::Call(const char* method, std::vector<c10::IValue> arguments) const {
  // Shapes change on every call, and each change would set the optimiser off again.
  const torch::jit::GraphOptimizerEnabledGuard no_optimizer(false);
  const at::NoGradGuard no_gradients;
  const WholeFloat32 whole_float32;
  try {
    return module_.get_method(method)(std::move(arguments));
  } catch (const std::exception& error) {
    ThrowIfOutOfMemory(error);
    RefuseModule(fmt::format("{} failed with \"{}\"", method, Reason(error)));
  }
}

// The inverse of Flatten. From `tensors`, which is key, value, key, value..., it builds the lists
// or tuples that `type` declares, such as List[Tuple[Tensor, Tensor]] with one item for each layer.
c10::IValue Script::Nest(const c10::TypePtr& type, std::span<const at::Tensor> tensors) const {
  if (type->kind() == c10::TypeKind::TensorType && tensors.size() == 1) return tensors[0];
  const auto tuple = type->cast<c10::TupleType>();
  const auto list = type->cast<c10::ListType>();
  size_t count = 0;
  if (tuple) {
    count = tuple->elements().size();
  } else if (list) {
    // A list's type does not give its length. Each item is one tensor, or else a key and a value.
    const bool of_tensors = list->getElementType()->kind() == c10::TypeKind::TensorType;
    count = of_tensors ? tensors.size() : tensors.size() / 2;
  }
  if (count == 0 || tensors.size() % count != 0) {
    RefuseModule("it does not take the cache that it returns");
  }
  const size_t tensors_per_item = tensors.size() / count;
  c10::impl::GenericList items(tuple ? c10::AnyType::get() : list->getElementType());
  for (size_t i = 0; i < count; ++i) {
    const c10::TypePtr item_type = type->containedType(tuple ? i : 0);
    items.push_back(Nest(item_type, tensors.subspan(i * tensors_per_item, tensors_per_item)));
  }
  return tuple ? c10::IValue(c10::ivalue::Tuple::create(items.vec())) : c10::IValue(items);
}

void Script::Flatten(const c10::IValue& value, std::vector<at::Tensor>& tensors) const {
  if (value.isTensor()) {
    tensors.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) Flatten(item, tensors);
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) Flatten(item, tensors);
  } else {
    RefuseModule("its cache holds something other than tensors");
  }
}

ScriptOutput Script::Run(const at::Tensor& input_ids, const std::vector<at::Tensor>& past) const {
  std::vector<c10::IValue> arguments{input_ids.to(device_)};
  if (cached()) arguments.push_back(past.empty() ? c10::IValue() : Nest(past_type_, past));
  const c10::IValue result = Call(split_ ? "forward_hidden" : "forward", std::move(arguments));
  const std::vector<c10::IValue> parts =
      result.isTuple() ? result.toTupleRef().elements().vec() : std::vector{result};
  if (parts.empty() || !parts[0].isTensor()) RefuseModule("its first result is not a tensor");

  ScriptOutput output{parts[0].toTensor(), {}, {}};
  if (cached() && parts.size() > 1) Flatten(parts[1], output.cache);
  if (parts.back().isGenericDict()) {
    for (const auto& item : parts.back().toGenericDict()) {
      if (!item.key().isString() || !item.value().isTensor()) {
        RefuseModule("its extra outputs are not a Dict[str, Tensor]");
      }
      output.extras[item.key().toStringRef()] = item.value().toTensor();
    }
  }
  const int64_t cached_tokens = past.empty() ? 0 : past[0].size(2);
  CheckShapes(output, input_ids.size(0), cached_tokens, input_ids.size(1));
  return output;
}

void Script::CheckShapes(const ScriptOutput& output, int64_t batch, int64_t past,
                         int64_t length) const {
  const auto check = [&](bool good, const std::string& what, const at::Tensor& tensor) {
    if (good) return;
    RefuseModule(
        fmt::format("for a batch of {} with {} tokens after {} cached, {} has the shape {}", batch,
                    length, past, what, ShapeOf(tensor)));
  };
  const at::Tensor& head = output.head;
  check(head.dim() == 3 && head.size(0) == batch && head.size(1) == length && head.size(2) > 0,
        "its first result", head);
  if (cached() && (output.cache.empty() || output.cache.size() % 2 != 0)) {
    RefuseModule("it does not return a key and a value for each layer");
  }
  for (const at::Tensor& part : output.cache) {
    check(part.dim() == 4 && part.size(0) == batch && part.size(2) == past + length, "its cache",
          part);
  }
  for (const auto& [name, extra] : output.extras) {
    check(extra.dim() == 2 && extra.size(0) == batch && extra.size(1) == length,
          fmt::format("the output '{}', which should be [batch, length],", name), extra);
  }
}

at::Tensor Script::Logits(const at::Tensor& head) const {
  const at::Tensor logits = split_ ? Call("project_hidden", {head.to(device_)}).toTensor() : head;
  if (!logits.is_floating_point()) RefuseModule("its logits are not floating-point numbers");
  if (!logits.amax(-1).isfinite().all().item<bool>()) {
    Refuse("{} gave logits that are NaN or infinite; check its weights", name_);
  }
  return logits.to(at::kCPU, at::kFloat).contiguous();
}

ScriptOutput Script::Probe() const {
  const at::Tensor ids = at::tensor({0, 1, 1, 0, 1, 0, 1, 1}, at::kLong).view({2, 4});
  ScriptOutput whole = Run(ids);
  const auto logprobs = [&](const at::Tensor& head) {
    return Logits(head).log_softmax(-1).clamp_min(-30);
  };
  const at::Tensor expected = logprobs(whole.head);
  // In nats. A module in half precision rounds far more than one in float32.
  const double tolerance = whole.head.element_size() >= 4 ? 1e-2 : 1;
  const auto compare = [&](const ScriptOutput& part, int64_t from, const char* fault) {
    const at::Tensor wanted = expected.narrow(1, from, part.head.size(1));
    const auto gap = (logprobs(part.head) - wanted).abs().max().item<double>();
    if (gap > tolerance) RefuseModule(fmt::format("{} (by {:.3g} nats)", fault, gap));
  };
  for (const int64_t cut : {2, 3}) {
    const ScriptOutput first = Run(ids.narrow(1, 0, cut).contiguous());
    compare(first, 0, "its logits depend on later tokens, or on chance");
    if (!cached()) continue;
    const ScriptOutput rest = Run(ids.narrow(1, cut, 4 - cut).contiguous(), first.cache);
    compare(rest, cut,
            "its logits with a cache differ from those without; check the positions and the mask");
  }
  return whole;
}

}  // namespace decodelab
