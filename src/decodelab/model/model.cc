#include "decodelab/model/model.h"

#include <unordered_map>

#include "decodelab/model/backends/cpu/kernels/pages.h"

namespace decodelab {

Slot ModelRunner::Add(Slot parent, Token token) {
  const int32_t position = parent == kNoSlot ? 0 : entries_[parent].position + 1;
  const Entry added{parent, token, position};
  if (released_.empty()) {
    entries_.push_back(added);
    released_.reserve(entries_.capacity());  // So that Release never allocates.
    return static_cast<Slot>(entries_.size() - 1);
  }
  const Slot slot = released_.back();
  released_.pop_back();
  entries_[slot] = added;
  return slot;
}

void ModelRunner::Release(Slot slot) noexcept {
  Free(slot);
  released_.push_back(slot);
}

// The buffer is on huge pages. A product writes a little to each of many rows at a time, so on
// small pages it would keep missing the TLB.
std::shared_ptr<float[]> ModelRunner::NewLogitBuffer(size_t floats) const {
  const auto pages = std::make_shared<Pages>(floats);
  return {pages, pages->data()};
}

std::function<void()> ModelRunner::StartLogits(std::span<const Slot> slots, std::span<float> out) {
  Logits(slots, out);
  return [] {};
}

std::vector<Slot> ModelRunner::Path(Slot slot) const {
  std::vector<Slot> path(entries_[slot].position + 1);
  for (; slot != kNoSlot; slot = entries_[slot].parent) path[entries_[slot].position] = slot;
  return path;
}

std::vector<std::vector<Slot>> ModelRunner::Chains(std::span<const Slot> slots) const {
  std::vector<std::vector<Slot>> chains;
  std::unordered_map<Slot, size_t> ending_at;  // The chain that ends at each slot.
  for (const Slot slot : slots) {
    size_t chain = chains.size();
    if (auto open = ending_at.extract(entries_[slot].parent)) {
      chain = open.mapped();
    } else {
      chains.emplace_back();
    }
    chains[chain].push_back(slot);
    ending_at[slot] = chain;
  }
  return chains;
}

}  // namespace decodelab
