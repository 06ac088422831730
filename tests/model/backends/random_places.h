// Trees of places, for the tests of the planners.
#pragma once

#include <deque>
#include <limits>

#include "decodelab/model/backends/places.h"
#include "support.h"

namespace decodelab {

inline std::vector<int32_t> PlacesIn(const PlacePath& path) {
  std::vector<int32_t> places;
  for (const PlaceRun& run : path) {
    for (int32_t place = run.begin; place < run.end; ++place) places.push_back(place);
  }
  return places;
}

class PlaceForest {
 public:
  const Place* Add(const Place* parent) {
    return &places_.emplace_back(pool_, parent, std::numeric_limits<int32_t>::max());
  }

  // The paths of so many sequences, which grow by turns from `start`.
  std::vector<PlacePath> GrowByTurns(const Place* start, size_t sequences, size_t length) {
    std::vector<const Place*> tips(sequences, start);
    for (size_t step = 0; step < length; ++step) {
      for (const Place*& tip : tips) tip = Add(tip);
    }
    std::vector<PlacePath> paths;
    for (const Place* tip : tips) paths.push_back(tip->Path());
    return paths;
  }

  // Adds nodes at random, and returns the paths of the newest `rows`.
  std::vector<PlacePath> RandomBatch(std::mt19937_64& random, size_t nodes, size_t rows) {
    const size_t reach = 1 + random() % nodes;  // How far back a fork may be.
    const size_t forks_one_in = 1 + random() % 40;
    std::vector<PlacePath> paths;
    for (size_t i = 0; i < nodes; ++i) {
      const size_t back = random() % forks_one_in == 0 ? random() % reach : 0;
      const bool is_root = back >= places_.size() || random() % 200 == 0;
      const Place* added = Add(is_root ? nullptr : &places_[places_.size() - 1 - back]);
      if (i + rows >= nodes) paths.push_back(added->Path());
    }
    std::ranges::shuffle(paths, random);
    return paths;
  }

 private:
  PlacePool pool_;
  std::deque<Place> places_;
};

}  // namespace decodelab
