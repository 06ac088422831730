// Chooses the passes. Nothing runs until logits are asked for, when it is known which sequences
// can share one.
#include "decodelab/model/backends/sequences.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "decodelab/base/system/interrupts.h"
#include "decodelab/model/backends/held_sequences.h"

namespace decodelab {
namespace {

// A model that takes one token at a time starts again, if it would otherwise take more steps than
// this.
constexpr int64_t kMostStepsToCatchUp = 8;
// A batch may have this much padding in each row, and beyond it a quarter of its positions.
constexpr int64_t kFreePadding = 32;

// What one row of a pass would do.
struct SequencePiece {
  HeldStart start;
  std::vector<Slot> slots;  // Those that are fed. The first follows `start`.
  int64_t read;             // How many of the last of them are waited for.
  int32_t prompt_length;

  [[nodiscard]] int64_t length() const { return std::ssize(slots); }
  [[nodiscard]] bool is_step() const { return start.length > 0 && length() == 1 && read == 1; }
};

class SequenceRunner : public ModelRunner {
 public:
  SequenceRunner(const ModelInfo& info, NewSequenceCache new_cache)
      : info_(info),
        traits_(info.sequences.value()),
        new_cache_(std::move(new_cache)),
        held_(traits_) {}

  void Compute(std::span<const Slot> /*slots*/) override {}

  // A row that this step does not continue may never be used again. So all such rows together keep
  // no more positions than the rows in use have, or than the tree has nodes.
  void Expect(std::span<const ExpectedSlot> slots) override {
    waiting_children_.clear();
    std::unordered_map<Slot, int32_t> prompt_lengths;
    for (const auto& [slot, length] : slots) {
      prompt_lengths[slot] = std::max(prompt_lengths[slot], length);
    }
    for (const auto& [slot, length] : prompt_lengths) {
      Note(slot).prompt_length = length;
      ++waiting_children_[KeyOfParent(slot)];
    }
    const int64_t needed = held_.NeededPositions(IsNeeded());
    const int64_t tree = static_cast<int64_t>(capacity()) + traits_.state_positions;
    held_.Trim(needed + std::max(needed, tree), IsNeeded());
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    ComputeEachOnce(slots, out, [&](std::vector<Slot> waiting, const LogitRows& destinations) {
      destinations_ = destinations;
      std::ranges::stable_sort(waiting, {}, [&](Slot slot) { return entry(slot).position; });
      for (const Slot slot : waiting) Note(slot);
      while (!waiting.empty()) {
        ThrowIfInterrupted();
        RunPass(ChoosePass(NextPieces(waiting)), out);
        std::erase_if(waiting, [&](Slot slot) { return !destinations_.contains(slot); });
      }
    });
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return notes_[slot].hidden;
  }
  [[nodiscard]] std::span<const float> Extras(Slot slot) const override {
    return notes_[slot].extras;
  }

 private:
  struct SlotNotes {
    std::optional<uint64_t> id{};  // A hash of its prefix.
    int32_t prompt_length = 0;     // Of the set that last waited for it.
    std::vector<float> hidden{};
    std::vector<float> extras{};
  };

  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(notes_)) notes_[slot] = {};
  }

  // Gives an id to the slot and to its ancestors.
  SlotNotes& Note(Slot slot) {
    notes_.resize(capacity());
    std::vector<Slot> lacking;
    for (Slot at = slot; at != kNoSlot && !notes_[at].id; at = entry(at).parent) {
      lacking.push_back(at);
    }
    for (const Slot at : lacking | std::views::reverse) {
      notes_[at].id = Chain(IdOf(entry(at).parent), entry(at).token);
    }
    return notes_[slot];
  }
  [[nodiscard]] uint64_t IdOf(Slot slot) const {
    return slot == kNoSlot ? 0 : notes_[slot].id.value_or(0);
  }
  // Where the prompt ends matters only to a model that follows `generate`.
  [[nodiscard]] int32_t HeldPromptLength(int32_t prompt_length) const {
    return traits_.follows_generate ? prompt_length : 0;
  }
  [[nodiscard]] uint64_t KeyOfParent(Slot slot) const {
    return HeldSequence::Key(IdOf(entry(slot).parent),
                             HeldPromptLength(notes_[slot].prompt_length));
  }
  [[nodiscard]] int64_t WaitingChildren(uint64_t key) const {
    const auto found = waiting_children_.find(key);
    return found == waiting_children_.end() ? 0 : found->second;
  }
  [[nodiscard]] HeldSequences::RowTest IsNeeded() const {
    return [this](const HeldSequence& sequence) { return WaitingChildren(sequence.key()) > 0; };
  }
  [[nodiscard]] bool keeps_hidden() const { return limits().keeps_hidden && info_.hidden_size > 0; }
  [[nodiscard]] int64_t room() const { return static_cast<int64_t>(limits().slots); }

  // The longest start that is held, before `slot`. A cache does not bring back hidden vectors.
  HeldStart StartBefore(Slot slot, int64_t most_padding) {
    const Slot parent = entry(slot).parent;
    if (parent == kNoSlot) return {};
    const auto is_complete = [&](Slot at) { return !keeps_hidden() || !notes_[at].hidden.empty(); };
    const HeldStart exact = held_.Find(KeyOfParent(slot));
    if (exact.batch != nullptr && exact.padding() <= most_padding && is_complete(parent)) {
      return exact;
    }
    HeldSequence wanted{.prompt_length = HeldPromptLength(notes_[slot].prompt_length)};
    for (const Slot at : Path(parent) | std::views::take_while(is_complete)) {
      wanted.ids.push_back(IdOf(at));
    }
    return held_.LongestStartOf(wanted, most_padding);
  }

  // How many of `wanted` tokens one pass may feed to a row with so many columns.
  [[nodiscard]] int64_t MostTokens(int64_t columns, int64_t wanted) const {
    if (columns > 0 && !traits_.takes_several) return 1;
    int64_t most = wanted;
    if (traits_.takes_several) most = std::min(most, static_cast<int64_t>(limits().batch_rows));
    while (most > 1 && traits_.PassBytes(most, columns + most) > limits().pass_bytes) {
      most -= (most + 7) / 8;
    }
    return std::max<int64_t>(1, most);
  }

  // The next piece on the way to the end of `chain`, all of whose slots are waited for.
  SequencePiece NextPiece(std::span<const Slot> chain) {
    const int64_t first = entry(chain[0]).position;
    const int32_t prompt_length = notes_[chain[0]].prompt_length;
    int64_t end = first + std::ssize(chain);
    // Padding counts towards the model's context.
    HeldStart start = StartBefore(chain[0], static_cast<int64_t>(info_.context) - end);
    if (traits_.follows_generate) {
      end = start.length == 0 ? std::clamp<int64_t>(prompt_length, 1, first + 1) : start.length + 1;
    } else if (traits_.has_cache) {
      // Siblings share their parent's row, so that is made first.
      const bool has_siblings = WaitingChildren(KeyOfParent(chain[0])) > 1;
      if (start.length < first && has_siblings && !traits_.crops) end = first;
      const bool is_far = !traits_.takes_several && end - start.length > kMostStepsToCatchUp;
      if (is_far && MostTokens(0, end) == end) start = {};
      end = start.length + MostTokens(start.columns(), end - start.length);
    }
    std::vector<Slot> slots;
    for (Slot at = chain.back(); at != kNoSlot && entry(at).position >= start.length;
         at = entry(at).parent) {
      if (entry(at).position < end) slots.push_back(at);
    }
    std::ranges::reverse(slots);
    return {start, std::move(slots), std::max<int64_t>(0, end - first), prompt_length};
  }

  std::vector<SequencePiece> NextPieces(std::span<const Slot> waiting) {
    std::vector<SequencePiece> pieces;
    for (const std::vector<Slot>& chain : Chains(waiting)) pieces.push_back(NextPiece(chain));
    return pieces;
  }

  // Prompts and other longer pieces go first while there is room for them, so that the steps after
  // them share a pass. Of the steps, the longest leads.
  [[nodiscard]] const SequencePiece& Leader(const std::vector<SequencePiece>& pieces) const {
    const SequencePiece& step = *std::ranges::max_element(
        pieces, {}, [](const auto& piece) { return piece.is_step() ? piece.start.columns() : 0; });
    const auto longer = std::ranges::find_if_not(pieces, &SequencePiece::is_step);
    if (longer == pieces.end()) return step;
    const int64_t positions = held_.NeededPositions(IsNeeded()) +
                              held_.Positions(1, longer->start.columns() + longer->length());
    return positions > room() && step.is_step() ? step : *longer;
  }

  [[nodiscard]] bool CanShareBatch(const SequencePiece& leader, const SequencePiece& piece) const {
    if (piece.length() != leader.length() || piece.read != leader.read) return false;
    if (!traits_.pads || piece.start.length == 0) {
      return piece.start.columns() == leader.start.columns();
    }
    return piece.start.columns() <= leader.start.columns();
  }

  // A batch takes at most half of the room, since it is copied as it grows or splits. A longer
  // piece takes only what is free, or it could push out the rows that are ready for their step.
  [[nodiscard]] int64_t MostRows(const SequencePiece& leader) const {
    if (!traits_.batches) return 1;
    const int64_t columns = leader.start.columns() + leader.length();
    const int64_t row_bytes = std::max<int64_t>(1, traits_.PassBytes(leader.length(), columns));
    int64_t positions = room() / 2;
    if (!leader.is_step()) {
      positions = std::min(positions, room() - held_.NeededPositions(IsNeeded()));
    }
    return std::min({static_cast<int64_t>(limits().batch_rows) / leader.length(),
                     limits().pass_bytes / row_bytes, positions / held_.Positions(1, columns)});
  }

  std::vector<SequencePiece> ChoosePass(std::vector<SequencePiece> pieces) const {
    std::vector<SequencePiece> chosen{Leader(pieces)};
    const SequencePiece leader = chosen[0];
    const int64_t most_rows = MostRows(leader);
    std::unordered_set<Slot> fed(leader.slots.begin(), leader.slots.end());
    int64_t real = leader.start.length;
    std::ranges::stable_sort(pieces, std::greater(),
                             [](const SequencePiece& piece) { return piece.start.columns(); });
    for (SequencePiece& piece : pieces) {
      const int64_t rows = std::ssize(chosen) + 1;
      if (rows > most_rows) break;
      // A piece waits for another that computes what it can then copy.
      const Slot shared = piece.slots[traits_.crops ? 0 : piece.length() - 1];
      if (!CanShareBatch(leader, piece) || fed.contains(shared)) continue;
      const int64_t padded = rows * (leader.start.columns() - kFreePadding);
      const bool adds_padding = piece.start.columns() < leader.start.columns();
      if (adds_padding && 3 * padded > 4 * (real + piece.start.length)) continue;
      real += piece.start.length;
      fed.insert(piece.slots.begin(), piece.slots.end());
      chosen.push_back(std::move(piece));
    }
    return chosen;
  }

  // Takes the pieces' starts, and puts the pieces in the order of the batch's rows.
  HeldBatch TakeStarts(std::vector<SequencePiece>& pieces) {
    if (pieces[0].start.length == 0) {
      return {new_cache_(), std::vector<HeldSequence>(pieces.size())};
    }
    std::vector<HeldStart> starts;
    // A prompt that cannot be cut from a longer row is kept for the sequences that start later.
    std::unordered_set<uint64_t> prompts;
    for (const SequencePiece& piece : pieces) {
      starts.push_back(piece.start);
      if (!traits_.crops && piece.start.length == piece.prompt_length) {
        prompts.insert(piece.start.sequence().key());
      }
    }
    const auto stays = [&](const HeldSequence& sequence) {
      return prompts.contains(sequence.key()) || WaitingChildren(sequence.key()) > 0;
    };
    std::vector<size_t> order;
    HeldBatch batch = held_.Take(starts, stays, order);
    std::vector<SequencePiece> ordered;
    ordered.reserve(order.size());
    for (const size_t i : order) ordered.push_back(std::move(pieces[i]));
    pieces = std::move(ordered);
    return batch;
  }

  void RunPass(std::vector<SequencePiece> pieces, std::span<float> out) {
    const int64_t length = pieces[0].length();
    ModelPass pass{.rows = std::ssize(pieces),
                   .read = pieces[0].read,
                   .logits = out,
                   .idle_gpu_bytes = limits().idle_gpu_bytes};
    for (const SequencePiece& piece : pieces) {
      for (const Slot slot : std::span(piece.slots).last(pass.read)) {
        --waiting_children_[KeyOfParent(slot)];
      }
    }
    HeldBatch batch = TakeStarts(pieces);
    batch.columns += length;
    held_.Trim(room() - held_.Positions(pass.rows, batch.columns), IsNeeded());

    for (int64_t row = 0; row < pass.rows; ++row) {
      batch.rows[row].prompt_length = HeldPromptLength(pieces[row].prompt_length);
      for (const Slot slot : pieces[row].slots) {
        pass.tokens.push_back(entry(slot).token);
        batch.rows[row].ids.push_back(IdOf(slot));
      }
      for (const Slot slot : std::span(pieces[row].slots).last(pass.read)) {
        pass.destinations.push_back(destinations_.extract(slot).mapped());
      }
    }
    std::vector<float> hidden(keeps_hidden() ? pass.tokens.size() * info_.hidden_size : 0);
    std::vector<float> extras(pass.tokens.size() * info_.extras.size());
    pass.hidden = hidden;
    pass.extras = extras;
    batch.cache->Feed(pass);
    CountRows(std::ssize(pass.tokens));
    NoteOutputs(pieces, pass);
    if (traits_.has_cache) held_.Put(std::move(batch));
  }

  void NoteOutputs(const std::vector<SequencePiece>& pieces, const ModelPass& pass) {
    size_t index = 0;
    const auto part_of = [&](std::span<const float> all) {
      const size_t size = all.size() / pass.tokens.size();
      const std::span<const float> part = all.subspan(index * size, size);
      return std::vector(part.begin(), part.end());
    };
    for (const SequencePiece& piece : pieces) {
      for (const Slot slot : piece.slots) {
        notes_[slot].hidden = part_of(pass.hidden);
        notes_[slot].extras = part_of(pass.extras);
        ++index;
      }
    }
  }

  const ModelInfo& info_;
  const SequenceTraits& traits_;
  NewSequenceCache new_cache_;
  HeldSequences held_;
  std::vector<SlotNotes> notes_;  // By slot.
  // By the key of a sequence: how many of its children this step has yet to compute.
  std::unordered_map<uint64_t, int64_t> waiting_children_;
  LogitRows destinations_;  // Of the slots that the present call has yet to compute.
};

}  // namespace

std::unique_ptr<ModelRunner> NewSequenceRunner(const ModelInfo& info, NewSequenceCache new_cache) {
  return std::make_unique<SequenceRunner>(info, std::move(new_cache));
}

}  // namespace decodelab
