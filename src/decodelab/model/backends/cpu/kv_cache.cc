#include "decodelab/model/backends/cpu/kv_cache.h"

#include <algorithm>
#include <bit>

namespace decodelab {
namespace {

constexpr uint32_t kAllPlaces = (uint64_t{1} << kPagePlaces) - 1;

}  // namespace

PageLayout::PageLayout(const Architecture& architecture, NumberType type)
    : head_{type, architecture.head_size},
      layers_(architecture.layers.size()),
      kv_heads_(architecture.kv_heads),
      hidden_bytes_(architecture.width * sizeof(float)) {}

size_t KvCache::PositionBytes(const PageLayout& layout) {
  constexpr size_t kAllocatorBytes = 64;
  return layout.page_bytes() / kPagePlaces + sizeof(CachedPosition) + sizeof(PathBlock) +
         kAllocatorBytes;
}

KvCache::Place KvCache::Take(const Place* parent, size_t most_positions) {
  const std::scoped_lock lock(mutex_);
  if (parent != nullptr && parent->page->for_one_branch) {
    const size_t next = parent->index + 1;
    if (next < kPagePlaces && (parent->page->taken >> next & 1) == 0) {
      return Occupy(parent->page, next);
    }
  }
  const bool has_room = !empty_.empty() || pages_ * kPagePlaces < most_positions;
  const bool wants_page = parent != nullptr || shared_.empty();
  if ((has_room && wants_page) || (shared_.empty() && of_branch_.empty())) {
    if (empty_.empty()) AddEmptyPage();
    empty_.front().for_one_branch = parent != nullptr;
    return Occupy(empty_.begin(), 0);
  }
  const auto page = shared_.empty() ? std::prev(of_branch_.end()) : shared_.begin();
  page->for_one_branch = false;
  return Occupy(page, std::countr_one(page->taken));
}

void KvCache::Give(const Place& place) noexcept {
  const std::scoped_lock lock(mutex_);
  place.page->taken &= ~(1U << place.index);
  MoveToItsList(place.page);
}

// A slab takes up memory only as its pages are used.
void KvCache::AddEmptyPage() {
  constexpr size_t kSlabBytes = 32 << 20;
  const size_t pages_in_slab = CeilDiv(kSlabBytes, layout_.page_bytes());
  const size_t slab = pages_ / pages_in_slab;
  if (slab == slabs_.size()) {
    slabs_.emplace_back(pages_in_slab * layout_.page_bytes() / sizeof(float));
  }
  auto* const start = reinterpret_cast<std::byte*>(slabs_[slab].data());
  empty_.push_back({start + pages_ % pages_in_slab * layout_.page_bytes(), &empty_});
  ++pages_;
}

KvCache::Place KvCache::Occupy(PageList::iterator page, size_t index) {
  page->taken |= 1U << index;
  MoveToItsList(page);
  return {page, index};
}

void KvCache::MoveToItsList(PageList::iterator page) noexcept {
  PageList* list = page->for_one_branch ? &of_branch_ : &shared_;
  if (page->taken == 0) list = &empty_;
  if (page->taken == kAllPlaces) list = &full_;
  if (list == page->list) return;
  list->splice(list->begin(), *page->list, page);
  page->list = list;
}

CachedPosition::CachedPosition(KvCache& cache, const CachedPosition* parent, size_t most_positions)
    : cache_(cache) {
  const bool is_first_child = parent != nullptr && !parent->has_child_.test_and_set();
  if (parent != nullptr) position_ = parent->position_ + 1;
  if (is_first_child) branch_length_ = parent->branch_length_ + 1;

  const size_t index = position_ % kBlockPositions;
  if (index == 0) {
    block_ = std::make_shared<PathBlock>();
    block_->previous = parent == nullptr ? nullptr : parent->block_.get();
  } else if (is_first_child) {
    block_ = parent->block_;
  } else {
    block_ = std::make_shared<PathBlock>();
    block_->previous = parent->block_->previous;
    std::copy_n(parent->block_->places.begin(), index, block_->places.begin());
  }
  // A branch gets a page only once it has as many positions, so at least half of all places are
  // used.
  place_ = cache.Take(branch_length_ > kPagePlaces ? &parent->place_ : nullptr, most_positions);
  block_->places[index] = place();
}

}  // namespace decodelab
