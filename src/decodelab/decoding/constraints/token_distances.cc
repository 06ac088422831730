#include "decodelab/decoding/constraints/token_distances.h"

#include <algorithm>
#include <queue>
#include <set>
#include <tuple>

#include "decodelab/base/arithmetic.h"

namespace decodelab {
namespace {

constexpr size_t kMostTrieSteps = 4'000'000;
constexpr size_t kMostMissingBytes = 3;  // Of a character that has begun.

// The positions that tokens lead to from the start, numbered in the order in which they were found.
struct PositionGraph {
  struct Vertex {
    ByteAutomaton::Position position;
    bool explored = false;
    std::vector<size_t> sources{};  // Those from which one token leads here.
  };

  PositionGraph(const ByteAutomaton& automaton, const Vocabulary& vocabulary) {
    using Position = ByteAutomaton::Position;
    // The work is limited, so the useful positions are explored first. Those within a character are
    // many and unlikely, and those that accept have their distance already.
    std::set<std::tuple<bool, bool, size_t>> waiting;
    std::map<Position, size_t> numbers;
    const auto find_or_add = [&](const Position& position) -> Vertex& {
      const auto [number, is_new] = numbers.try_emplace(position, vertices.size());
      if (is_new) {
        waiting.emplace(position.missing_bytes > 0, automaton.Accepts(position), vertices.size());
        vertices.push_back({position});
      }
      return vertices[number->second];
    };
    size_t steps = 0;
    const auto step = [&](const Position& from, uint8_t byte) {
      ++steps;
      return automaton.Step(from, byte);
    };

    find_or_add({});
    while (!waiting.empty() && steps < kMostTrieSteps) {
      const auto [within_character, accepts, from] = waiting.extract(waiting.begin()).value();
      if (within_character && accepts) break;
      vertices[from].explored = true;
      const Position start = vertices[from].position;
      vocabulary.Walk(start, step, [&](Token, const Position& end) {
        if (!automaton.CanGrow(end)) return;
        std::vector<size_t>& sources = find_or_add(end).sources;
        if (sources.empty() || sources.back() != from) sources.push_back(from);
      });
    }
  }

  std::vector<Vertex> vertices;
};

}  // namespace

// Dijkstra's algorithm, backwards from the positions that accept or that were not explored.
TokenDistances::TokenDistances(const ByteAutomaton& automaton, const Vocabulary& vocabulary,
                               Bound bound)
    : automaton_(automaton),
      bound_(bound),
      token_bytes_(bound == kAtMost ? 1 : std::max<size_t>(1, vocabulary.longest())),
      largest_((bound == kAtMost ? kMostMissingBytes : 1) +
               automaton.MostBytesToGo() / token_bytes_) {
  const PositionGraph graph(automaton, vocabulary);
  using Reach = std::pair<size_t, size_t>;  // A distance, and a vertex.
  std::priority_queue<Reach, std::vector<Reach>, std::greater<>> queue;
  for (size_t i = 0; i < graph.vertices.size(); ++i) {
    const ByteAutomaton::Position& position = graph.vertices[i].position;
    distances_[position] = kNever;
    if (!graph.vertices[i].explored || automaton.Accepts(position)) {
      queue.emplace(BoundFromBytes(position), i);
    }
  }
  while (!queue.empty()) {
    const auto [distance, i] = queue.top();
    queue.pop();
    size_t& known = distances_[graph.vertices[i].position];
    if (known != kNever) continue;
    known = distance;
    largest_ = std::max(largest_, distance);
    for (const size_t source : graph.vertices[i].sources) queue.emplace(distance + 1, source);
  }
}

size_t TokenDistances::From(const ByteAutomaton::Position& position) const {
  const auto found = distances_.find(position);
  return found != distances_.end() ? found->second : BoundFromBytes(position);
}

size_t TokenDistances::BoundFromBytes(const ByteAutomaton::Position& position) const {
  if (automaton_.Accepts(position)) return 0;
  if (bound_ == kAtMost) return automaton_.SureBytesToGo(position);
  return std::max<size_t>(1, CeilDiv(automaton_.BytesToGo(position), token_bytes_));
}

}  // namespace decodelab
