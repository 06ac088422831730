// The decodelab library. Include this header; the files under api/ are its parts.
// Implemented in run/library.cc, run/check/conformance.cc and cli/main.cc.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/constraint.h"
#include "decodelab/api/error.h"
#include "decodelab/api/options.h"
#include "decodelab/api/pattern.h"
#include "decodelab/api/registry.h"
#include "decodelab/api/resources.h"
#include "decodelab/api/sample.h"
#include "decodelab/api/strategy.h"

namespace decodelab {

// A model with its tokenizer. Copies share the weights, and every method may be called from
// several threads at once.
class LanguageModel {
 public:
  // `name` is a Hugging Face id, a folder in that layout, or a TorchScript file. `tokenizer` names
  // another id or folder, for a file that carries none. The precisions are values of those two
  // settings.
  explicit LanguageModel(const std::string& name, const Resources& resources = {},
                         Registry registry = BuiltinRegistry(), const std::string& tokenizer = "",
                         const std::string& precision = "float32",
                         const std::string& kv_precision = "auto");

  // The tokens of `text` as a prompt, with any start token.
  [[nodiscard]] std::vector<Token> Tokenize(std::string_view text) const;
  // The bytes of every token, with nothing stripped.
  [[nodiscard]] std::string Detokenize(std::span<const Token> tokens) const;

  // One set of sequences: the same as repeat 0 of an experiment with these settings.
  [[nodiscard]] std::vector<Sample> Generate(std::string_view prompt, const Settings& settings = {},
                                             const StopPredicate& stop = {}) const;

  // The continuations, tokenised apart from the prompt, with the model's log-probabilities.
  [[nodiscard]] std::vector<Sample> Score(std::string_view prompt,
                                          const std::vector<std::string>& continuations) const;

  // As Tokenize and Score, with the settings that shape a prompt, such as kChat and kSystem.
  [[nodiscard]] std::vector<Token> TokenizeWithFormat(std::string_view text,
                                                      const Settings& format) const;
  [[nodiscard]] std::vector<Sample> ScoreWithFormat(std::string_view prompt,
                                                    const std::vector<std::string>& continuations,
                                                    const Settings& format) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct RunOptions {
  std::vector<std::string> overrides{};  // "key=value", as on the command line.
  std::filesystem::path out{};           // Empty for results/<name>.
  bool report = true;
  Resources resources{};
};

// Runs an experiment file, or what is left of it, and returns the results folder.
std::filesystem::path RunExperiment(const std::filesystem::path& file,
                                    const RunOptions& options = {},
                                    const Registry& registry = BuiltinRegistry());

struct CheckResult {
  std::string name;
  bool passed = false;
  // What went wrong, or why the check does not apply. It starts with "not tested" if the given
  // settings left nothing to test.
  std::string detail;
};

// The conformance suite: tests a strategy, and the guarantee that it declares, on models small
// enough to enumerate. A correct strategy fails it with probability below 1e-5.
std::vector<CheckResult> CheckStrategy(const Registry& registry, const std::string& strategy,
                                       const Settings& settings = {});

// The whole command line, with the strategies, transforms and metrics of `registry`.
// NOLINTNEXTLINE(readability-identifier-naming): named after the function that it stands in for.
int main(int argc, char** argv, const Registry& registry = BuiltinRegistry());

}  // namespace decodelab
