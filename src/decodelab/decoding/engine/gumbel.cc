#include "decodelab/decoding/engine/gumbel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {
namespace {

constexpr uint64_t kBlockIndices = uint64_t{1} << 32;  // Tokens take the indices below.

struct BlockNoise {
  BlockNoise(const Noise& noise, size_t block) {
    const auto [value, position] = noise.Bits(kBlockIndices + block);
    least = -std::log(OpenUniform(value)) / kBlock;
    owner = static_cast<Token>(block * kBlock + position % kBlock);
  }
  [[nodiscard]] double Gumbel(const Noise& noise, Token token) const {
    if (token == owner) return -std::log(least);
    return -std::log(least - std::log(noise.Uniform(token)));
  }

  double least;  // The smallest exponential in the block.
  Token owner;   // The token that has it.
};

// An upper bound on the noise of every token in the block, found without taking a logarithm. The
// largest noise is -log(-log(u) / kBlock). Now -log u >= 1 - u, and if the bits of u start with n
// ones, then 1 - u >= 2^-(n + 1).
double MostNoise(const Noise& noise, size_t block) {
  const int ones = std::countl_one(noise.Bits(kBlockIndices + block)[0]);
  return std::numbers::ln2 * (std::countr_zero(kBlock) + ones + 1);
}

// The best k offered so far.
class Shortlist {
 public:
  explicit Shortlist(size_t k) : k_(k) {}

  // Nothing below this can enter.
  [[nodiscard]] double floor() const { return heap_.size() < k_ ? -INFINITY : heap_[0].score; }
  void Offer(Ranked entry) {
    if (heap_.size() == k_) {
      if (!(entry < heap_[0])) return;
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    heap_.push_back(entry);
    std::push_heap(heap_.begin(), heap_.end());
  }
  std::vector<Ranked> Sorted() && {
    std::sort_heap(heap_.begin(), heap_.end());
    return std::move(heap_);
  }

 private:
  size_t k_;
  std::vector<Ranked> heap_;
};

// Calls search(block, shortlist) from the highest bound down, while a block could still matter.
template <class Bound, class Search>
std::vector<Ranked> SearchBlocks(std::span<const float> maxima, size_t k, Bound bound,
                                 Search search) {
  if (k == 0) return {};
  // The block with the largest logit goes first. That rules out most others before they are sorted.
  Shortlist best(k);
  const size_t first = std::ranges::max_element(maxima) - maxima.begin();
  search(first, best);
  const double floor = best.floor();
  std::vector<std::pair<double, size_t>> blocks;
  for (size_t b = 0; b < maxima.size(); ++b) {
    if (b == first || maxima[b] == kRemoved) continue;
    if (const double most = bound(b); most >= floor) blocks.emplace_back(most, b);
  }
  std::ranges::make_heap(blocks);
  while (!blocks.empty() && blocks[0].first >= best.floor()) {
    search(blocks[0].second, best);
    std::ranges::pop_heap(blocks);
    blocks.pop_back();
  }
  return std::move(best).Sorted();
}

}  // namespace

double TokenGumbel(const Noise& noise, Token token) {
  return BlockNoise(noise, token / kBlock).Gumbel(noise, token);
}

std::vector<Ranked> PerturbedTop(std::span<const float> logits, std::span<const float> maxima,
                                 float top, const Noise& noise, size_t k) {
  const auto shifted = [top](float logit) { return static_cast<double>(logit) - top; };
  return SearchBlocks(
      maxima, k, [&](size_t b) { return shifted(maxima[b]) + MostNoise(noise, b); },
      [&](size_t b, Shortlist& best) {
        const BlockNoise block(noise, b);
        const double most = -std::log(block.least);
        if (shifted(maxima[b]) + most < best.floor()) return;
        for (size_t i = b * kBlock; i < std::min(logits.size(), (b + 1) * kBlock); ++i) {
          if (logits[i] == kRemoved || shifted(logits[i]) + most < best.floor()) continue;
          const auto token = static_cast<Token>(i);
          best.Offer({shifted(logits[i]) + block.Gumbel(noise, token), token});
        }
      });
}

std::vector<Ranked> PlainTop(std::span<const float> logits, std::span<const float> maxima,
                             size_t k) {
  return SearchBlocks(
      maxima, k, [&](size_t b) { return maxima[b]; },
      [&](size_t b, Shortlist& best) {
        for (size_t i = b * kBlock; i < std::min(logits.size(), (b + 1) * kBlock); ++i) {
          if (logits[i] != kRemoved) best.Offer({logits[i], static_cast<Token>(i)});
        }
      });
}

}  // namespace decodelab
