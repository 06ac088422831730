// The tuned backend's cache of keys, values and hidden vectors, which all its runners share.
//
// A page has a place for each of kPagePlaces positions. It is laid out by layer and head, so
// attention streams through the positions of one head:
//
//   [layer][kv head][place][key, value], and then [place][hidden vector]
//
// A long branch fills pages of its own. Short branches share pages, so a tree that forks at every
// step wastes none. Where a position lies decides only how quickly it is read.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "decodelab/model/architecture.h"
#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/cpu/kernels/pages.h"

namespace decodelab {

constexpr size_t kPagePlaces = 16;

class PageLayout {
 public:
  PageLayout(const Architecture& architecture, NumberType type);

  [[nodiscard]] CachedHead Head(size_t layer, size_t kv_head) const {
    return {head_.type, head_.size, (layer * kv_heads_ + kv_head) * kPagePlaces * place_bytes()};
  }
  // From one place of a page to the next.
  [[nodiscard]] size_t place_bytes() const { return 2 * head_.bytes(); }
  [[nodiscard]] size_t HiddenOffset(size_t place) const {
    return Head(layers_, 0).offset + place * hidden_bytes_;
  }
  [[nodiscard]] size_t page_bytes() const { return HiddenOffset(kPagePlaces); }

 private:
  CachedHead head_;
  size_t layers_;
  size_t kv_heads_;
  size_t hidden_bytes_;
};

// The places of up to kBlockPositions successive positions. A position's first child adds its own
// place to the same block, and any other child starts a copy.
struct PathBlock {
  BlockPlaces places;
  const PathBlock* previous;  // It belongs to an ancestor, and lasts as long as that.
};

class CachedPosition;

class KvCache {
 public:
  explicit KvCache(const PageLayout& layout) : layout_(layout) {}

  // The most memory that one position takes.
  static size_t PositionBytes(const PageLayout& layout);
  [[nodiscard]] const PageLayout& layout() const { return layout_; }

 private:
  friend class CachedPosition;

  struct Page;
  using PageList = std::list<Page>;
  struct Page {
    std::byte* data;
    PageList* list;
    uint32_t taken = 0;  // A bit for each place.
    bool for_one_branch = false;
  };
  struct Place {
    PageList::iterator page;
    size_t index = 0;
  };

  // `parent` is null unless the position continues a long branch.
  Place Take(const Place* parent, size_t most_positions);
  // It allocates nothing, so that it is safe when memory has run out.
  void Give(const Place& place) noexcept;
  void AddEmptyPage();
  Place Occupy(PageList::iterator page, size_t index);
  void MoveToItsList(PageList::iterator page) noexcept;

  PageLayout layout_;
  std::mutex mutex_;
  std::vector<Pages> slabs_;
  size_t pages_ = 0;
  PageList empty_;
  PageList shared_;     // Partly taken, by short branches.
  PageList of_branch_;  // Partly taken, by one long branch.
  PageList full_;
};

// One position's place in the cache, which it holds until it is destroyed.
class CachedPosition {
 public:
  // `parent` is null for the first position. The cache grows to more than `most_positions` only if
  // it has no free place.
  CachedPosition(KvCache& cache, const CachedPosition* parent, size_t most_positions);
  CachedPosition(const CachedPosition&) = delete;
  CachedPosition& operator=(const CachedPosition&) = delete;
  ~CachedPosition() { cache_.Give(place_); }

  [[nodiscard]] size_t position() const { return position_; }
  // The block that it is in. Its ancestors must still be held.
  [[nodiscard]] const PathBlock& block() const { return *block_; }
  [[nodiscard]] std::byte* place() const {
    return place_.page->data + place_.index * cache_.layout().place_bytes();
  }
  [[nodiscard]] float* hidden() const {
    return reinterpret_cast<float*>(place_.page->data + cache_.layout().HiddenOffset(place_.index));
  }

 private:
  KvCache& cache_;
  size_t position_ = 0;
  size_t branch_length_ = 1;  // The positions since the last one that was not a first child.
  std::shared_ptr<PathBlock> block_;
  KvCache::Place place_;
  mutable std::atomic_flag has_child_;  // Several runners may extend a prompt's position.
};

}  // namespace decodelab
