// What the unit tests share.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "decodelab/base/files.h"
#include "decodelab/check/toy_bench.h"
#include "decodelab/decodelab.h"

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

// Every complete sequence of a cell with its log-probability, found without the engine.
inline std::map<std::vector<Token>, double> Enumerate(const ToyBench& bench, const Settings& cell) {
  const auto size = static_cast<Token>(bench.model().info().vocabulary);
  std::map<std::vector<Token>, double> leaves;
  for (std::vector<std::vector<Token>> open(1); !open.empty();) {
    std::vector<Token> tokens = open.back();
    open.pop_back();
    const std::vector<double> steps = bench.Rescore(tokens, cell);
    const double logprob = std::accumulate(steps.begin(), steps.end(), 0.0);
    if (std::isinf(logprob)) continue;
    if (std::ssize(tokens) == cell.Get(option::kMaxNewTokens) ||
        (!tokens.empty() && tokens.back() == size - 1)) {
      leaves[tokens] = logprob;
      continue;
    }
    tokens.push_back(0);
    for (; tokens.back() < size; ++tokens.back()) open.push_back(tokens);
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
