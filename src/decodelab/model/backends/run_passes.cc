#include "decodelab/model/backends/run_passes.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <ranges>

#include "decodelab/base/arithmetic.h"

namespace decodelab {
namespace {

// Neighbours in the tree are planned in groups, and a part's rows are of one group. With four heads
// to a key, a full group is one tile of FlashAttention. This has a bit for each row of a group.
using RowBits = uint32_t;
constexpr size_t kRowsInGroup = 32;

// Fewer gathered keys than this are copied for each row that sees them, which costs less than a
// part of their own.
constexpr size_t kFewestSharedKeys = 8;

// A GPU's grid of blocks has room for no more.
constexpr size_t kMostParts = 65535;

struct SeenRun {
  PlaceRun run;
  RowBits rows;
};

PlacePath LastPositions(const PlacePath& path, size_t window) {
  if (window == 0) return path;
  PlacePath seen;
  for (const PlaceRun& run : path | std::views::reverse) {
    const size_t size = std::min<size_t>(run.size(), window);
    seen.push_back({run.end - static_cast<int32_t>(size), run.end});
    window -= size;
    if (window == 0) break;
  }
  std::ranges::reverse(seen);
  return seen;
}

// The runs of the group's paths. Those at the start of two neighbours' paths are listed once.
std::vector<SeenRun> ListRuns(std::span<const PlacePath> paths, std::span<const int32_t> group) {
  std::vector<SeenRun> runs;
  std::vector<size_t> of_path;  // Indices in `runs`, for the latest row.
  for (size_t r = 0; r < group.size(); ++r) {
    const PlacePath& path = paths[group[r]];
    if (r > 0) of_path.resize(std::ranges::mismatch(path, paths[group[r - 1]]).in1 - path.begin());
    for (const PlaceRun& run : std::span(path).subspan(of_path.size())) {
      of_path.push_back(runs.size());
      runs.push_back({run, 0});
    }
    for (const size_t i : of_path) runs[i].rows |= RowBits{1} << r;
  }
  return runs;
}

// Cuts runs that overlap into pieces that do not, so that a row sees all of a piece or none.
std::vector<SeenRun> CutIntoPieces(std::span<const SeenRun> runs) {
  std::vector<std::pair<int32_t, RowBits>> edges;  // Where rows begin or cease to see.
  for (const auto& [run, rows] : runs) {
    edges.emplace_back(run.begin, rows);
    edges.emplace_back(run.end, rows);
  }
  std::ranges::sort(edges);

  std::vector<SeenRun> pieces;
  RowBits rows = 0;
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    rows ^= edges[i].second;
    const PlaceRun piece{edges[i].first, edges[i + 1].first};
    if (rows != 0 && piece.size() > 0) pieces.push_back({piece, rows});
  }
  return pieces;
}

std::vector<int32_t> RowsOf(RowBits bits, std::span<const int32_t> group) {
  std::vector<int32_t> rows;
  for (; bits != 0; bits &= bits - 1) rows.push_back(group[std::countr_zero(bits)]);
  return rows;
}

void AddGathered(std::span<const int32_t> places, std::vector<int32_t> rows, RunPass& pass) {
  if (places.empty()) return;
  std::vector<int32_t>& all = pass.gathered_places;
  const auto begin = static_cast<int32_t>(all.size());
  all.insert(all.end(), places.begin(), places.end());
  pass.gathered.push_back({{begin, static_cast<int32_t>(all.size())}, std::move(rows)});
}

void AddGroupOfRows(std::span<const PlacePath> paths, std::span<const int32_t> group,
                    RunPass& pass) {
  std::map<RowBits, std::vector<int32_t>> scattered;  // Places, by the rows that see them.
  for (const auto& [piece, rows] : CutIntoPieces(ListRuns(paths, group))) {
    if (piece.size() >= kShortestRunInPlace) {
      pass.in_place.push_back({piece, RowsOf(rows, group)});
      continue;
    }
    std::vector<int32_t>& places = scattered[rows];
    for (int32_t place = piece.begin; place < piece.end; ++place) places.push_back(place);
  }

  std::vector<std::vector<int32_t>> of_row(group.size());
  for (const auto& [rows, places] : scattered) {
    if (std::popcount(rows) > 1 && places.size() >= kFewestSharedKeys) {
      AddGathered(places, RowsOf(rows, group), pass);
      continue;
    }
    for (RowBits bits = rows; bits != 0; bits &= bits - 1) {
      std::vector<int32_t>& own = of_row[std::countr_zero(bits)];
      own.insert(own.end(), places.begin(), places.end());
    }
  }
  for (size_t r = 0; r < group.size(); ++r) AddGathered(of_row[r], {group[r]}, pass);
}

// One block of a GPU goes through a part from end to end. So a few long parts are cut up, and the
// longest start first.
void BalanceParts(std::vector<RunPart>& parts) {
  constexpr size_t kPartsThatFillGpu = 128;
  constexpr size_t kFewestKeys = 256;
  size_t all_keys = 0;
  for (const RunPart& part : parts) all_keys += part.keys.size();

  std::vector<RunPart> balanced;
  for (const auto& [keys, rows] : parts) {
    const size_t most_keys =
        std::max({all_keys / kPartsThatFillGpu, kFewestKeys, rows.size() * kShortestRunInPlace});
    const size_t count = CeilDiv(keys.size(), most_keys);
    const auto cut = [&](size_t i) {
      return keys.begin + static_cast<int32_t>(keys.size() * i / count);
    };
    for (size_t i = 0; i < count; ++i) balanced.push_back({{cut(i), cut(i + 1)}, rows});
  }
  std::ranges::stable_sort(balanced, std::greater(),
                           [](const RunPart& part) { return part.keys.size(); });
  parts = std::move(balanced);
}

RunPass PlanOnePass(std::span<const PlacePath> paths) {
  std::vector<int32_t> order(paths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t row) -> const PlacePath& { return paths[row]; });

  RunPass pass{.rows = paths.size()};
  for (size_t first = 0; first < order.size(); first += kRowsInGroup) {
    const size_t count = std::min(kRowsInGroup, order.size() - first);
    AddGroupOfRows(paths, std::span(order).subspan(first, count), pass);
  }
  BalanceParts(pass.in_place);
  BalanceParts(pass.gathered);
  return pass;
}

bool Fits(const RunPass& pass, RunCost cost, int64_t most_bytes) {
  int64_t bytes = std::ssize(pass.gathered_places) * cost.key_bytes;
  for (const std::vector<RunPart>* parts : {&pass.in_place, &pass.gathered}) {
    if (parts->size() > kMostParts) return false;
    for (const RunPart& part : *parts) bytes += std::ssize(part.rows) * cost.pair_bytes;
  }
  return bytes <= most_bytes;
}

void AddPasses(std::span<const PlacePath> paths, RunCost cost, int64_t most_bytes,
               std::vector<RunPass>& passes) {
  passes.push_back(PlanOnePass(paths));
  if (paths.size() == 1 || Fits(passes.back(), cost, most_bytes)) return;
  passes.pop_back();
  AddPasses(paths.first(paths.size() / 2), cost, most_bytes, passes);
  AddPasses(paths.subspan(paths.size() / 2), cost, most_bytes, passes);
}

}  // namespace

std::vector<RunPass> PlanRunPasses(std::span<const PlacePath> paths, size_t window, RunCost cost,
                                   int64_t most_bytes) {
  std::vector<PlacePath> seen;
  for (const PlacePath& path : paths) seen.push_back(LastPositions(path, window));
  std::vector<RunPass> passes;
  if (!seen.empty()) AddPasses(seen, cost, most_bytes, passes);
  return passes;
}

}  // namespace decodelab
