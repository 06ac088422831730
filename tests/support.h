// What the unit tests share.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "decodelab/base/files.h"
#include "decodelab/decodelab.h"
#include "decodelab/run/check/toy_bench.h"

namespace decodelab {

inline const Registry& Builtin() {
  static const Registry kRegistry = BuiltinRegistry();
  return kRegistry;
}

inline Settings CellSettings(const std::string& strategy, int64_t samples, int64_t length) {
  return Settings()
      .Set(option::kStrategy, strategy)
      .Set(option::kSamples, samples)
      .Set(option::kMaxNewTokens, length);
}

inline std::vector<float> LogsOf(std::vector<float> probabilities) {
  for (float& p : probabilities) p = std::log(p);
  return probabilities;
}

// The same distribution after every history.
inline ToyModel Fixed(const std::vector<float>& probabilities) {
  return {probabilities.size(), [=](std::span<const Token>) { return LogsOf(probabilities); }};
}

inline Strings TextsOf(const SetResult& set) {
  Strings texts;
  for (const Sample& sample : set.samples) texts.push_back(sample.text);
  return texts;
}

inline std::vector<double> Normalized(std::vector<double> weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

// The next token's probabilities after a cell's transforms. They are written here from their
// definitions, and share no code with the program's, so that a fault in those shows.
inline std::vector<double> PlainProbabilities(const ToyModel& model, std::span<const Token> history,
                                              const Settings& cell) {
  const std::set<std::string_view> written{option::kRepetitionPenalty.name,
                                           option::kTemperature.name, option::kTopK.name,
                                           option::kTopP.name, option::kMinP.name};
  for (const Transform& transform : Builtin().transforms()) {
    const std::string& name = transform.setting.name;
    EXPECT_TRUE(!cell.Has(name) || written.contains(name)) << name << " has no plain twin";
  }

  std::vector<double> p;
  const double penalty = cell.Get(option::kRepetitionPenalty);
  for (double logit : model.Logits(history)) {
    const bool seen = std::ranges::count(history, static_cast<Token>(p.size())) > 0;
    if (seen) logit = logit < 0 ? logit * penalty : logit / penalty;
    p.push_back(std::exp(logit / cell.Get(option::kTemperature)));
  }
  std::vector<size_t> by_rank(p.size());
  std::iota(by_rank.begin(), by_rank.end(), 0);
  std::ranges::stable_sort(by_rank, std::greater(), [&](size_t token) { return p[token]; });

  const size_t top_k = cell.Get(option::kTopK);
  for (size_t rank = top_k; top_k > 0 && rank < p.size(); ++rank) p[by_rank[rank]] = 0;
  p = Normalized(p);
  double mass_before = 0;
  for (const size_t token : by_rank) {
    if (mass_before >= cell.Get(option::kTopP)) p[token] = 0;
    mass_before += p[token];
  }
  const double least = cell.Get(option::kMinP) * p[by_rank[0]];
  for (double& each : p) {
    if (each < least) each = 0;
  }
  return Normalized(p);
}

// Every complete sequence of a cell with its log-probability, found without the engine.
inline std::map<std::vector<Token>, double> Enumerate(const ToyBench& bench, const Settings& cell) {
  const Token end_of_text = bench.model().info().end_tokens[0];
  std::map<std::vector<Token>, double> leaves;
  std::vector<std::pair<std::vector<Token>, double>> open(1);
  while (!open.empty()) {
    const auto [tokens, logprob] = open.back();
    open.pop_back();
    const bool ended = !tokens.empty() && tokens.back() == end_of_text;
    if (ended || std::ssize(tokens) == cell.Get(option::kMaxNewTokens)) {
      leaves[tokens] = logprob;
      continue;
    }
    std::vector<Token> history = bench.prompt;
    history.insert(history.end(), tokens.begin(), tokens.end());
    const std::vector<double> p = PlainProbabilities(bench.model(), history, cell);
    for (Token token = 0; token < std::ssize(p); ++token) {
      if (p[token] == 0) continue;
      open.emplace_back(tokens, logprob + std::log(p[token]));
      open.back().first.push_back(token);
    }
  }
  return leaves;
}

inline std::mt19937_64 Seeded(uint64_t seed) { return std::mt19937_64(seed); }

// A few random edits, mostly with characters that mean something to a parser.
inline std::string Mutate(std::string text, std::mt19937_64& random) {
  constexpr std::string_view kSpecial = "[]{}:,;\"'\n\r\t -&*#\\019.e\xff";
  for (size_t edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size();
    const char c =
        random() % 5 == 0 ? static_cast<char>(random()) : kSpecial[random() % kSpecial.size()];
    text.replace(at, random() % 3, random() % 2, c);
  }
  return text;
}

class TempFolder {
 public:
  TempFolder() { fs::create_directories(path); }
  ~TempFolder() { fs::remove_all(path); }
  [[nodiscard]] fs::path Write(const std::string& name, const std::string& bytes) const;

  const fs::path path = fs::temp_directory_path() / ("decodelab-" + UniqueName());
};

inline fs::path TempFolder::Write(const std::string& name, const std::string& bytes) const {
  std::FILE* file = std::fopen((path / name).c_str(), "wb");
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fclose(file);
  return path / name;
}

}  // namespace decodelab
