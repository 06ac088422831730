// Decides where each position lies in the portable backend's cache.
//
// A fused kernel reads only consecutive places, so a branch should lie in a few long runs. When a
// branch needs room, as many places are reserved for it as it has positions. So n positions take
// about log2(n) runs, and a tree that forks at every step reserves next to nothing. A reservation
// gives way when the cache is full. Where a position lies changes results only by rounding.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

namespace decodelab {

// The places [begin, end).
struct PlaceRun {
  int32_t begin = 0;
  int32_t end = 0;

  [[nodiscard]] int32_t size() const { return end - begin; }
  auto operator<=>(const PlaceRun&) const = default;
};

// The places of a sequence's positions, in their order.
using PlacePath = std::vector<PlaceRun>;

// The places for a cache of so many positions. The spare ones keep runs long in a full cache.
constexpr int64_t PlacesFor(int64_t positions) { return positions + positions / 16; }

// The size to which a pool grows, once it is too small for the `needed` places.
constexpr int64_t GrownPlaces(int64_t needed, int64_t most) {
  return needed <= most ? std::min(2 * needed, most) : needed + needed / 8;
}

// Any thread may make and destroy its Places.
class PlacePool {
 public:
  // Every place that is taken or reserved is below this.
  [[nodiscard]] int64_t size() const;

 private:
  friend class Place;

  // Runs that do not touch one another, found by where they start or by their size.
  class RunSet {
   public:
    void Add(PlaceRun run);
    // `part` lies at the start or at the end of one run.
    void Remove(PlaceRun part);
    [[nodiscard]] std::optional<PlaceRun> StartingAt(int32_t place) const;
    [[nodiscard]] std::optional<PlaceRun> SmallestOfAtLeast(int32_t size) const;
    // An empty run if there is none.
    [[nodiscard]] PlaceRun Largest() const;

   private:
    void Insert(PlaceRun run);
    void Erase(PlaceRun run);

    std::map<int32_t, int32_t> ends_;                // By where they begin.
    std::set<std::pair<int32_t, int32_t>> by_size_;  // Each size and beginning.
  };

  // These need the lock.
  int32_t Take(std::optional<int32_t> next, int32_t wanted, int64_t most_places);
  PlaceRun FindRoom(std::optional<int32_t> next, int32_t wanted, int64_t most_places);
  PlaceRun TakeFree(PlaceRun free, int32_t wanted);
  PlaceRun Grow(int64_t places);
  void FreeReturned();

  mutable std::mutex mutex_;
  int32_t size_ = 0;
  RunSet free_;
  RunSet reserved_;                // Each follows the last position of a branch.
  std::vector<int32_t> returned_;  // It has room for every place, so returning never allocates.
};

// One position's place, which it holds until it is destroyed.
class Place {
 public:
  // `parent` is null for the first position. The pool grows past `most_places` only if all of its
  // places are taken.
  Place(PlacePool& pool, const Place* parent, int64_t most_places);
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place();

  [[nodiscard]] int32_t index() const { return run_.end - 1; }
  [[nodiscard]] int32_t position() const { return position_; }
  // From position 0 to this one. Its ancestors must still be held.
  [[nodiscard]] PlacePath Path() const;

 private:
  PlacePool& pool_;
  int32_t position_;
  int32_t branch_length_ = 1;       // The positions since the last one that was not a first child.
  PlaceRun run_;                    // The last run of its path.
  const Place* before_run_;         // The ancestor that ends the run before that, if there is one.
  mutable bool has_child_ = false;  // The pool's lock guards it.
};

}  // namespace decodelab
