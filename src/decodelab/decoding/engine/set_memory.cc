#include "decodelab/decoding/engine/set_memory.h"

#include <algorithm>

namespace decodelab {
namespace {

// A size that grows with the sequences of a set. Each figure includes the allocator's overhead.
struct Footprint {
  int64_t per_sequence = 0;
  int64_t per_token = 0;

  [[nodiscard]] int64_t Of(size_t sequences, size_t length) const {
    return static_cast<int64_t>(sequences) *
           (per_sequence + static_cast<int64_t>(length) * per_token);
  }
};

constexpr Footprint kSample{384, 28};
constexpr Footprint kSampleRecord{128, 8};  // For each name in Sample::token_records.
constexpr Footprint kSampleTop{16, 120};
// As MessagePack. A growing buffer holds its contents twice while it moves, so these are doubled.
constexpr Footprint kSaved{2 * 150, 2 * 21};
constexpr Footprint kSavedRecord{2 * 24, 2 * 9};
constexpr Footprint kSavedTop{2 * 24, 2 * 65};
constexpr Footprint kNgrams{0, 100};
constexpr Footprint kPrefix{288, 112};  // Its state; a Link and a visited id for each token.
// A whole Prefix for each token: in a chain of mcmc, or in the offers that a keyed beam keeps for
// the ranks that lag behind.
constexpr Footprint kTrajectory{0, 464};
constexpr Footprint kPositionRecords{0, 144};
constexpr Footprint kDivergences{0, 128};
constexpr Footprint kExtraOutputs{0, 32};
constexpr int64_t kRunningSetBytes = 2048;   // With its coroutines.
constexpr int64_t kLiveSequenceBytes = 512;  // What the engine and a strategy need for one step.

size_t TokenRecordCount(const GenerationConfig& config) {
  return config.record_extras.size() + (config.record_entropy ? 1 : 0) +
         (config.record_rank ? 1 : 0) + (config.record_kept ? 1 : 0) + (config.compared ? 3 : 0);
}

// How many lists of the likeliest tokens a sample has for each position.
size_t TopRecordCount(const GenerationConfig& config) {
  return (config.record_top ? 1 : 0) + (config.compared ? 2 : 0);
}

// A search may ask each of its sequences for twice its width in candidates, and for its width again
// for each further end token. diverse_beam, which holds the most, holds
// at most 2^20 candidates at once, or those of 128 sequences if that is more.
int64_t CandidateBytes(const GenerationConfig& config) {
  if (config.strategy.unrolls) return 0;
  const size_t widths = std::max<size_t>(2, 1 + config.end_tokens.size());
  const size_t each = std::min(widths * config.width, config.branching);
  const size_t most = std::max(size_t{1} << 20, 128 * each);
  return Times(std::min(config.width * each, most), sizeof(Candidate));
}

// Each copy has the model's row of logits, and one more for the transforms and for a target.
// It may also have that of a comparison, and those of the others.
int64_t CopiedRowBytes(const GenerationConfig& config) {
  if (!config.strategy.copies_distributions) return 0;
  constexpr size_t kSteps = 2;
  const size_t rows = 3 + (config.compared ? 1 : 0) + config.others.size();
  constexpr int64_t kBytesPerLogit = sizeof(float) + 1;  // With its share of the row's summary.
  return Times(kSteps * rows * config.width * config.vocabulary, kBytesPerLogit);
}

int64_t DecodingBytes(const GenerationConfig& config, size_t length) {
  const size_t sequences = std::max(config.width, config.set_size);
  int64_t bytes = kRunningSetBytes + kPrefix.Of(sequences, length) + CandidateBytes(config);
  bytes += CopiedRowBytes(config);
  if (config.strategy.aim == Aim::kApproximate ||
      (config.strategy.visits_first && !config.strategy.most_visits)) {
    bytes += kTrajectory.Of(config.width, length);
  }
  if (config.records_positions()) bytes += kPositionRecords.Of(sequences, length);
  if (config.compared) bytes += kDivergences.Of(sequences, length);
  if (!config.record_extras.empty()) bytes += kExtraOutputs.Of(sequences, length);
  // All the positions of a given text are visited in one step.
  const size_t live = config.most_live() * (config.strategy.follows_text() ? length : 1);
  return bytes + Times(live, kLiveSequenceBytes);
}

int64_t SavingBytes(const GenerationConfig& config, size_t length) {
  const size_t samples = config.set_size;
  int64_t bytes = kSaved.Of(samples, length);
  bytes += Times(TokenRecordCount(config), kSavedRecord.Of(samples, length));
  bytes += Times(TopRecordCount(config), kSavedTop.Of(samples, length));
  return bytes;
}

}  // namespace

int64_t ResultBytes(const GenerationConfig& config, size_t length) {
  const size_t samples = config.set_size;
  int64_t bytes = kSample.Of(samples, length);
  bytes += Times(TokenRecordCount(config), kSampleRecord.Of(samples, length));
  bytes += Times(TopRecordCount(config), kSampleTop.Of(samples, length));
  return bytes;
}

// A set is decoded, saved and measured in turn. It holds its Samples throughout, and beside them
// only what the present phase needs.
int64_t SetBytes(const GenerationConfig& config, size_t length, size_t visits) {
  const int64_t measuring = kNgrams.Of(config.set_size, length);
  const int64_t decoding = DecodingBytes(config, length) + Times(visits, kVisitBytes);
  return ResultBytes(config, length) + std::max({decoding, SavingBytes(config, length), measuring});
}

}  // namespace decodelab
