// Calls a TorchScript module by the contract in docs/torchscript.md, and holds it to that contract.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/resources.h"
#include "decodelab/model/model.h"

namespace decodelab {

struct ScriptOutput {
  at::Tensor head;                // [batch, length, n]: hidden vectors if split(), else logits.
  std::vector<at::Tensor> cache;  // Key, value, key...: each [batch, heads, past + length, size].
  std::map<std::string, at::Tensor> extras;  // Each [batch, length].
};

class Script {
 public:
  // `name` is for messages.
  Script(const torch::jit::Module& module, std::string name, at::Device device);

  // `input_ids` is [batch, length]. `past` is laid out as ScriptOutput::cache, or empty.
  [[nodiscard]] ScriptOutput Run(const at::Tensor& input_ids,
                                 const std::vector<at::Tensor>& past = {}) const;
  // Float32 logits on the CPU, from ScriptOutput::head.
  [[nodiscard]] at::Tensor Logits(const at::Tensor& head) const;
  // Runs a few tokens whole and in two parts, and refuses a module whose logits then differ: it is
  // not causal, or its cache is wrong. Returns the output for the whole.
  [[nodiscard]] ScriptOutput Probe() const;

  [[nodiscard]] bool cached() const { return past_type_ != nullptr; }
  // Whether the output layer can be run apart from the rest.
  [[nodiscard]] bool split() const { return split_; }
  [[nodiscard]] at::Device device() const { return device_; }
  [[nodiscard]] const torch::jit::Module& module() const { return module_; }

 private:
  [[noreturn]] void RefuseModule(const std::string& what) const;
  [[nodiscard]] c10::IValue Call(const char* method, std::vector<c10::IValue> arguments) const;
  [[nodiscard]] c10::IValue Nest(const c10::TypePtr& type,
                                 std::span<const at::Tensor> tensors) const;
  void Flatten(const c10::IValue& value, std::vector<at::Tensor>& tensors) const;
  void CheckShapes(const ScriptOutput& output, int64_t batch, int64_t past, int64_t length) const;

  torch::jit::Module module_;
  std::string name_;
  at::Device device_;
  bool split_;
  c10::TypePtr past_type_;  // The type of forward's cache argument; null if it has none.
};

// The model that runs `script` over the prefix tree, from script_model.cc.
// `info` has the context, the end tokens and any GPU; the rest is found by running the module.
std::unique_ptr<Model> AdaptScript(const Script& script, ModelInfo info,
                                   const Resources& resources);

}  // namespace decodelab
