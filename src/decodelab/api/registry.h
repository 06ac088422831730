// The strategies, transforms, constraints, metrics, scorers and selectors that a program knows.
// Implemented in decoding/registry.cc and run/builtin_registry.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "decodelab/api/constraint.h"
#include "decodelab/api/metric.h"
#include "decodelab/api/settings.h"
#include "decodelab/api/strategy.h"

namespace decodelab {

class HistoryIndex;

// What precedes the token being chosen.
struct History {
  std::span<const Token> tokens;  // The prompt, then the continuation.
  size_t prompt_length = 0;
  std::span<const Token> end_tokens;
  const Settings* parameters = nullptr;   // The values of Transform::parameters.
  std::span<const std::string> pieces{};  // The bytes of each token that the tokenizer has.
  // Whether a constraint's mask came first. To remove every token then makes the sequence fail.
  bool masked = false;
  const HistoryIndex* index = nullptr;  // It saves the built-in penalties from reading `tokens`.
  const OtherRows* others = nullptr;    // Needs Transform::needs_others.
  PromptInfo prompt{};                  // Needs Transform::reads_prompt.
};

// Edits the logits in place; -infinity removes a token. It is off while its setting has the
// default, and must be a pure function, since sets share its result. A temperature of 0 picks its
// token after a user's transform.
struct Transform {
  // What it may do to a row. That decides where a constraint's mask and a temperature of 0 go.
  enum Effect : uint8_t {
    kAny,
    kPerToken,  // What it does to one token's logit does not depend on the other logits.
    kCutsTail,  // It only removes tokens, and never the likeliest.
  };

  template <class T, class F>
  Transform(const Option<T>& option, F function, Effect effect = kAny)
      : setting(option),
        apply([function](std::span<float> logits, const Value& value, const History& history) {
          function(logits, std::get<T>(value), history);
        }),
        effect(effect) {}

  Setting setting;
  std::function<void(std::span<float>, const Value&, const History&)> apply;
  std::string fingerprint{};          // As Strategy::fingerprint.
  std::vector<Setting> parameters{};  // Further settings, which do not switch it on.
  Effect effect;
  bool reads_tokens = true;   // If not, History::tokens may be empty.
  bool needs_others = false;  // Reads History::others, so that all of `others` must run.
  bool reads_prompt = true;   // As Strategy::reads_prompt.
};

class Registry {
 public:
  // An entry replaces any of its kind that has its name; metrics and scorers count as one kind.
  // Each throws a UserError if the entry is malformed. A setting that clashes with another key is
  // refused when the registry is first used.
  Registry& Add(Strategy strategy);
  Registry& Add(Transform transform);
  Registry& Add(Metric metric);
  // These have their own names, since more overloads would make Add({...}) ambiguous.
  Registry& AddScorer(SampleScorer scorer);
  Registry& AddSelector(Selector selector);
  Registry& AddConstraint(Constraint constraint);

  [[nodiscard]] const std::vector<Strategy>& strategies() const { return strategies_; }
  [[nodiscard]] const std::vector<Transform>& transforms() const { return transforms_; }
  [[nodiscard]] const std::vector<Metric>& metrics() const { return metrics_; }
  [[nodiscard]] const std::vector<SampleScorer>& scorers() const { return scorers_; }
  [[nodiscard]] const std::vector<Selector>& selectors() const { return selectors_; }
  [[nodiscard]] const std::vector<Constraint>& constraints() const { return constraints_; }

  // Both throw a UserError that suggests the nearest name.
  [[nodiscard]] const Strategy& FindStrategy(std::string_view name) const;
  [[nodiscard]] const Selector& FindSelector(std::string_view name) const;
  // Whether an entry of this registry ships with decodelab.
  [[nodiscard]] bool IsBuiltin(const Strategy& strategy) const {
    return !users_strategies_.contains(strategy.name);
  }
  [[nodiscard]] bool IsBuiltin(const Transform& transform) const {
    return !users_transforms_.contains(transform.setting.name);
  }
  // With those that a user's have replaced, since stored sets may have been made by them.
  [[nodiscard]] const std::vector<Strategy>& builtin_strategies() const {
    return builtin_strategies_;
  }

 private:
  friend Registry BuiltinRegistry();

  std::vector<Strategy> strategies_;
  std::vector<Transform> transforms_;
  std::vector<Metric> metrics_;
  std::vector<SampleScorer> scorers_;
  std::vector<Selector> selectors_;
  std::vector<Constraint> constraints_;
  std::vector<Strategy> builtin_strategies_;
  std::set<std::string> users_strategies_;
  std::set<std::string> users_transforms_;
};

Registry BuiltinRegistry();

}  // namespace decodelab
