// Targets on toy models, worked out from their definitions. Nothing here uses the engine's masks or
// the automaton: PCRE2 judges each whole text.
#pragma once

#include <fmt/format.h>

#include "decodelab/base/strings.h"
#include "support.h"

namespace decodelab {

using Masses = std::map<std::vector<Token>, double>;

inline bool IsAllowedText(const std::string& text, const Settings& cell) {
  const std::string constraint = cell.Get(option::kConstraint);
  const std::string forbid = cell.Get(option::kForbid);
  if (!forbid.empty() && Pattern(forbid, "").FoundIn(text)) return false;
  return constraint.empty() || Pattern("\\A(?:" + constraint + ")\\z", "").FoundIn(text);
}

// The target's mass of each allowed sequence.
inline Masses EnumerateTarget(const ToyBench& bench, const Settings& cell) {
  const Token end_of_text = bench.model().info().end_tokens[0];
  const Strings stops = cell.Get(option::kStop);
  Masses probabilities;
  std::map<std::vector<Token>, std::string> texts;
  // A sequence that stops early has the probability of all those that it is the start of.
  for (const auto& [unstopped, logprob] : Enumerate(bench, cell)) {
    std::vector<Token> tokens;
    std::string text;
    const auto holds = [&](const std::string& stop) { return text.find(stop) != text.npos; };
    for (const Token token : unstopped) {
      if (std::ranges::any_of(stops, holds)) break;
      tokens.push_back(token);
      if (token != end_of_text) text += bench.pieces()[token];
    }
    probabilities[tokens] += std::exp(logprob);
    texts[tokens] = RepairUtf8(text);
  }
  Masses masses;
  for (const auto& [tokens, probability] : probabilities) {
    if (IsAllowedText(texts[tokens], cell)) {
      masses[tokens] = std::pow(probability, cell.Get(option::kPower));
    }
  }
  return masses;
}

inline double TotalOf(const Masses& masses) {
  double total = 0;
  for (const auto& [tokens, mass] : masses) total += mass;
  return total;
}

// Tokens of several letters, so that a text has several spellings and a stop string can end inside
// a token or span two. The last is end-of-text, which is as likely as any.
inline ToyBench TargetBench(const Registry& registry = Builtin()) {
  return {registry, ToyModel::Random(6, 11, 2.5), {"a", "b", "c", "ab", ".c", "<end>"}};
}

struct TargetCase {
  std::string name;
  Settings settings;
};

inline std::vector<TargetCase> TargetCases() {
  using namespace option;  // NOLINT(google-build-using-namespace)
  const Settings plain = Settings().Set(kMaxNewTokens, 4);
  const Settings stopped = Settings(plain).Set(kStop, {".", "bc"});
  const Settings cut = Settings(plain).Set(kTopK, 4).Set(kTemperature, 1.3).Set(kMaskFirst, false);
  return {{"constraint", Settings(plain).Set(kConstraint, "[ab]*c[ab]?")},
          {"power", Settings(plain).Set(kPower, 2.5)},
          {"both", Settings(plain).Set(kConstraint, "[ab]*c[ab]?").Set(kPower, 2)},
          {"forbid", Settings(plain).Set(kForbid, "ba|c$")},
          {"stops", Settings(stopped).Set(kConstraint, "a.*(\\.c|bc)|b+")},
          {"stops_and_power", Settings(stopped).Set(kConstraint, "[^c]*c").Set(kPower, 1.5)},
          // The last letter decides, and truncation may have removed the token that has it.
          {"late_failures", Settings(cut).Set(kConstraint, ".{3,}b")},
          {"late_failures_and_power", Settings(cut).Set(kConstraint, ".{3,}b").Set(kPower, 2)}};
}

inline Settings WithStrategy(Settings cell, const std::string& strategy, int64_t samples) {
  return cell.Set(option::kStrategy, strategy).Set(option::kSamples, samples);
}

// The p-value of the first `count` samples of each set, as draws from the target.
inline double FitToTarget(const std::vector<SetResult>& sets, const Masses& masses, size_t count,
                          bool distinct) {
  const double total = TotalOf(masses);
  std::map<std::vector<std::vector<Token>>, size_t> counts;
  for (const SetResult& set : sets) {
    std::vector<std::vector<Token>> draws;
    for (size_t i = 0; i < count; ++i) draws.push_back(set.samples.at(i).tokens);
    ++counts[draws];
  }
  std::vector<std::pair<size_t, double>> outcomes;
  for (const auto& [draws, seen] : counts) {
    double probability = 1;
    double left = total;
    for (const std::vector<Token>& draw : draws) {
      const double mass = masses.contains(draw) ? masses.at(draw) : 0;
      probability *= mass / left;
      if (distinct) left -= mass;
    }
    const bool repeats = std::set(draws.begin(), draws.end()).size() < draws.size();
    outcomes.emplace_back(seen, distinct && repeats ? 0 : probability);
  }
  return GoodnessOfFit(outcomes);
}

}  // namespace decodelab
