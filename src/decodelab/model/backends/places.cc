#include "decodelab/model/backends/places.h"

#include <algorithm>
#include <utility>

namespace decodelab {

void PlacePool::RunSet::Insert(PlaceRun run) {
  if (run.size() == 0) return;
  ends_.emplace(run.begin, run.end);
  by_size_.emplace(run.size(), run.begin);
}

void PlacePool::RunSet::Erase(PlaceRun run) {
  ends_.erase(run.begin);
  by_size_.erase({run.size(), run.begin});
}

void PlacePool::RunSet::Add(PlaceRun run) {
  if (const std::optional<PlaceRun> after = StartingAt(run.end)) {
    Erase(*after);
    run.end = after->end;
  }
  const auto later = ends_.lower_bound(run.begin);
  if (later != ends_.begin() && std::prev(later)->second == run.begin) {
    const PlaceRun before{std::prev(later)->first, run.begin};
    Erase(before);
    run.begin = before.begin;
  }
  Insert(run);
}

void PlacePool::RunSet::Remove(PlaceRun part) {
  const auto [begin, end] = *std::prev(ends_.upper_bound(part.begin));
  Erase({begin, end});
  Insert({begin, part.begin});
  Insert({part.end, end});
}

std::optional<PlaceRun> PlacePool::RunSet::StartingAt(int32_t place) const {
  const auto found = ends_.find(place);
  if (found == ends_.end()) return std::nullopt;
  return PlaceRun{place, found->second};
}

std::optional<PlaceRun> PlacePool::RunSet::SmallestOfAtLeast(int32_t size) const {
  const auto found = by_size_.lower_bound({size, 0});
  if (found == by_size_.end()) return std::nullopt;
  return PlaceRun{found->second, found->second + found->first};
}

PlaceRun PlacePool::RunSet::Largest() const {
  if (by_size_.empty()) return {};
  const auto [size, begin] = *by_size_.rbegin();
  return {begin, begin + size};
}

int64_t PlacePool::size() const {
  const std::scoped_lock lock(mutex_);
  return size_;
}

// `next` is the place after the parent's. If the branch needs room, it asks for `wanted` places.
int32_t PlacePool::Take(std::optional<int32_t> next, int32_t wanted, int64_t most_places) {
  FreeReturned();
  if (next && reserved_.StartingAt(*next)) {
    reserved_.Remove({*next, *next + 1});
    return *next;
  }
  const PlaceRun room = FindRoom(next, wanted, most_places);
  if (room.size() > 1) reserved_.Add({room.begin + 1, room.end});
  return room.begin;
}

// Returns from 1 to `wanted` places, which are then neither free nor reserved.
PlaceRun PlacePool::FindRoom(std::optional<int32_t> next, int32_t wanted, int64_t most_places) {
  if (const auto adjoining = next ? free_.StartingAt(*next) : std::nullopt) {
    return TakeFree(*adjoining, wanted);
  }
  if (const auto fitting = free_.SmallestOfAtLeast(wanted)) return TakeFree(*fitting, wanted);
  if (size_ < most_places) return Grow(std::min<int64_t>(wanted, most_places - size_));

  // The cache is full, so the branch may have to share the largest reservation.
  const PlaceRun reserved = reserved_.Largest();
  const int32_t share = std::min(wanted, (reserved.size() + 1) / 2);
  if (share > free_.Largest().size()) {
    const PlaceRun room{reserved.end - share, reserved.end};
    reserved_.Remove(room);
    return room;
  }
  return free_.Largest().size() > 0 ? TakeFree(free_.Largest(), wanted) : Grow(1);
}

PlaceRun PlacePool::TakeFree(PlaceRun free, int32_t wanted) {
  const PlaceRun room{free.begin, free.begin + std::min(wanted, free.size())};
  free_.Remove(room);
  return room;
}

PlaceRun PlacePool::Grow(int64_t places) {
  const PlaceRun room{size_, static_cast<int32_t>(size_ + places)};
  if (std::cmp_less(returned_.capacity(), room.end)) returned_.reserve(size_t{2} * room.end);
  size_ = room.end;
  return room;
}

void PlacePool::FreeReturned() {
  for (; !returned_.empty(); returned_.pop_back()) {
    PlaceRun run{returned_.back(), returned_.back() + 1};
    if (const std::optional<PlaceRun> reservation = reserved_.StartingAt(run.end)) {
      reserved_.Remove(*reservation);
      run.end = reservation->end;
    }
    free_.Add(run);
  }
  // The order of attention's sums follows the places, so each run of a model starts from the same.
  if (size_ > 0 && free_.Largest().size() == size_) free_.Remove({0, std::exchange(size_, 0)});
}

Place::Place(PlacePool& pool, const Place* parent, int64_t most_places)
    : pool_(pool), position_(parent == nullptr ? 0 : parent->position_ + 1), before_run_(parent) {
  const std::scoped_lock lock(pool.mutex_);
  std::optional<int32_t> next;
  if (parent != nullptr) {
    next = parent->run_.end;
    if (!std::exchange(parent->has_child_, true)) branch_length_ = parent->branch_length_ + 1;
  }
  const int32_t index = pool.Take(next, branch_length_, most_places);
  run_ = {index, index + 1};
  if (parent != nullptr && index == next) {
    run_.begin = parent->run_.begin;
    before_run_ = parent->before_run_;
  }
}

Place::~Place() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.returned_.push_back(index());
}

PlacePath Place::Path() const {
  PlacePath path;
  for (const Place* at = this; at != nullptr; at = at->before_run_) path.push_back(at->run_);
  std::ranges::reverse(path);
  return path;
}

}  // namespace decodelab
