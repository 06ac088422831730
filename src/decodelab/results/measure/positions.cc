#include "decodelab/results/measure/positions.h"

#include <algorithm>

#include "decodelab/base/hash.h"
#include "decodelab/results/store/samples_file.h"

namespace decodelab {
namespace {

constexpr size_t kPositionsOfCell = 20;
// Otherwise one cause may fill the list, such as the token that ends a chat model's turn.
constexpr size_t kPositionsOfToken = 3;
constexpr size_t kTokensBefore = 24;

Json RecordOfPosition(const Design& design, const SavedSet& set, size_t index, size_t position) {
  const Sample& sample = set.result.samples[index];
  const auto before =
      std::span(sample.tokens).first(position).last(std::min(position, kTokensBefore));
  Json record = CellFields(design, set.cell);
  record["prompt_id"] = set.prompt_id;
  record["repeat"] = set.repeat;
  record["index"] = index;
  record["position"] = position;
  record["tokens_before"] = std::vector(before.begin(), before.end());
  record["token"] = sample.tokens[position];
  record["token_kl"] = sample.token_records.at("kl")[position];
  record["token_tv"] = sample.token_records.at("tv")[position];
  record["token_sampler_top"] = sample.token_sampler_top.value()[position];
  record["token_other_top"] = sample.token_other_top.value()[position];
  return record;
}

}  // namespace

void PositionList::Add(const SavedSet& set) {
  if (std::exchange(cell_, set.cell) != set.cell) EndCell();
  if (!design_.cells[cell_].compares) return;
  for (size_t index = 0; index < set.result.samples.size(); ++index) {
    const Sample& sample = set.result.samples[index];
    const std::vector<double>& kl = sample.token_records.at("kl");
    const std::vector<double>& tv = sample.token_records.at("tv");
    uint64_t next_hash = set.prompt_hash;
    for (size_t at = 0; at < sample.tokens.size(); ++at) {
      const uint64_t hash = std::exchange(next_hash, Chain(next_hash, sample.tokens[at]));
      const std::pair distance(kl[at], tv[at]);
      const bool is_too_near =
          positions_.size() == kPositionsOfCell && distance <= positions_.back().distance;
      if (kl[at] == 0 || is_too_near ||
          std::ranges::count(positions_, hash, &Position::prefix_hash) > 0) {
        continue;
      }
      const TopLogprobs& top = sample.token_sampler_top.value()[at];
      const Token likeliest = top.empty() ? sample.tokens[at] : top[0].first;
      Insert({distance, hash, likeliest, RecordOfPosition(design_, set, index, at)});
    }
  }
}

void PositionList::Insert(Position position) {
  const Token likeliest = position.likeliest;
  const auto place =
      std::ranges::upper_bound(positions_, position.distance, std::greater(), &Position::distance);
  positions_.insert(place, std::move(position));
  size_t alike = 0;
  std::erase_if(positions_, [&](const Position& each) {
    return each.likeliest == likeliest && ++alike > kPositionsOfToken;
  });
  if (positions_.size() > kPositionsOfCell) positions_.pop_back();
}

void PositionList::EndCell() {
  for (const Position& position : positions_) file_.Write(DumpJson(position.record) + '\n');
  positions_.clear();
}

void PositionList::Commit() {
  EndCell();
  file_.Commit();
}

}  // namespace decodelab
