// The subset construction. An anchor such as \b looks at the characters on both sides of it, so a
// state remembers the kind of the last character, and follows its anchors once the next is known.
#include "decodelab/decoding/constraints/dfa.h"

#include <algorithm>
#include <map>
#include <queue>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/constraints/nfa.h"

namespace decodelab {
namespace {

constexpr size_t kMostDfaStates = 50'000;
constexpr size_t kMostDfaWork = 120'000'000;  // In paths followed, and bytes of them stored.

// What is on one side of a place in the text.
enum class Side : uint8_t { kNothing, kNewline, kWord, kOther };

// One way through the NFA.
struct NfaPath {
  // How many characters may still follow. After $ has matched before a newline, that is the last.
  enum Room : uint8_t { kAny, kOne, kZero };

  uint32_t node;
  Room room = kAny;

  auto operator<=>(const NfaPath&) const = default;
};

struct Subset {
  std::vector<NfaPath> paths;  // In order.
  Side before;

  auto operator<=>(const Subset&) const = default;
};

bool AnchorHolds(Anchor anchor, Side before, Side after) {
  const bool at_boundary = (before == Side::kWord) != (after == Side::kWord);
  switch (anchor) {
    case Anchor::kTextStart:
      return before == Side::kNothing;
    case Anchor::kTextEnd:
      return after == Side::kNothing;
    case Anchor::kLineStart:
      return before == Side::kNothing || (before == Side::kNewline && after != Side::kNothing);
    case Anchor::kTextEndOrLastNewline:
    case Anchor::kLineEnd:
      return after == Side::kNothing || after == Side::kNewline;
    case Anchor::kWordBoundary:
      return at_boundary;
    case Anchor::kNoWordBoundary:
      return !at_boundary;
  }
  return false;
}

// The characters of each Side that some anchor of the automaton tells from kOther.
std::map<Side, CodePoints> SidesThatMatter(const Nfa& nfa) {
  std::map<Side, CodePoints> sides;
  for (const Nfa::Node& node : nfa.nodes) {
    if (node.kind != Nfa::Node::kAnchor) continue;
    if (node.anchor == Anchor::kWordBoundary || node.anchor == Anchor::kNoWordBoundary) {
      if (!sides.contains(Side::kWord)) sides[Side::kWord] = CodePointsOf("\\w");
    } else {
      sides[Side::kNewline] = {{U'\n', U'\n' + 1}};
    }
  }
  return sides;
}

Alphabet AlphabetOf(const Nfa& nfa) {
  std::vector<CodePoints> sets = nfa.character_sets;
  for (const auto& [side, characters] : SidesThatMatter(nfa)) sets.push_back(characters);
  return Alphabet(sets);
}

class SubsetBuilder {
 public:
  SubsetBuilder(const Nfa& nfa, const PatternSource& source)
      : nfa_(nfa), dfa_{AlphabetOf(nfa)}, reached_{.source = &source}, seen_(3 * nfa.nodes.size()) {
    side_of_class_.assign(dfa_.alphabet.size(), Side::kOther);
    for (const auto& [side, characters] : SidesThatMatter(nfa)) {
      sides_.push_back(side);
      for (const uint32_t each : dfa_.alphabet.ClassesOf(characters)) side_of_class_[each] = side;
    }
    for (const CodePoints& set : nfa.character_sets) {
      classes_of_set_.push_back(dfa_.alphabet.ClassesOf(set));
    }
  }

  Dfa Build() {
    Number({{}, Side::kOther});
    Subset start{{}, Side::kNothing};
    for (const uint32_t node : nfa_.starts) start.paths.push_back({node});
    Number(std::move(start));
    // NOLINTNEXTLINE(modernize-loop-convert): the loop adds to what it runs over.
    for (size_t state = 0; state < subsets_.size(); ++state) AddMoves(*subsets_[state]);
    return std::move(dfa_);
  }

  // The furthest place in a pattern that a path has reached.
  [[nodiscard]] const Nfa::Node& reached() const { return reached_; }

 private:
  Dfa::State Number(Subset subset) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(subset), subsets_.size());
    if (is_new) {
      subsets_.push_back(&entry->first);
      work_ += entry->first.paths.size() * sizeof(NfaPath);
    }
    return entry->second;
  }

  // The paths that wait for a character or have arrived, after every split and anchor.
  std::vector<NfaPath> Closure(const Subset& subset, Side after) {
    ++closure_number_;
    std::vector<NfaPath> closed;
    std::vector<NfaPath> pending = subset.paths;
    while (!pending.empty()) {
      const auto [number, room] = pending.back();
      pending.pop_back();
      if (room == NfaPath::kZero && after != Side::kNothing) continue;
      if (std::exchange(seen_[3 * number + room], closure_number_) == closure_number_) continue;
      ++work_;
      const Nfa::Node& node = nfa_.nodes[number];
      if (node.source == reached_.source && node.place > reached_.place) reached_ = node;
      if (node.kind == Nfa::Node::kSplit) {
        pending.push_back({node.next, room});
        pending.push_back({node.other, room});
      } else if (node.kind != Nfa::Node::kAnchor) {
        closed.push_back({number, room});
      } else if (AnchorHolds(node.anchor, subset.before, after)) {
        const bool is_last =
            node.anchor == Anchor::kTextEndOrLastNewline && after == Side::kNewline;
        pending.push_back({node.next, is_last ? NfaPath::kOne : room});
      }
    }
    return closed;
  }

  [[nodiscard]] bool Is(const NfaPath& path, Nfa::Node::Kind kind) const {
    return nfa_.nodes[path.node].kind == kind;
  }

  bool Accepts(const Subset& subset) {
    bool matched = false;
    for (const NfaPath& path : Closure(subset, Side::kNothing)) {
      if (Is(path, Nfa::Node::kForbidden)) return false;
      matched |= Is(path, Nfa::Node::kMatched);
    }
    return matched;
  }

  // By class, the paths after one character of it.
  std::vector<std::vector<NfaPath>> Advance(const Subset& subset) {
    std::vector<std::vector<NfaPath>> advanced(dfa_.alphabet.size());
    for (const Side side : sides_) {
      const std::vector<NfaPath> closed = Closure(subset, side);
      const auto is_forbidden = [&](const NfaPath& path) {
        return Is(path, Nfa::Node::kForbidden) && path.room == NfaPath::kAny;
      };
      if (std::ranges::any_of(closed, is_forbidden)) continue;
      for (const NfaPath& path : closed) {
        if (Is(path, Nfa::Node::kMatched)) continue;
        const Nfa::Node& node = nfa_.nodes[path.node];
        const auto room = path.room == NfaPath::kOne ? NfaPath::kZero : NfaPath::kAny;
        for (const uint32_t each : classes_of_set_[node.characters]) {
          if (side_of_class_[each] == side) advanced[each].push_back({node.next, room});
        }
        CountWork(classes_of_set_[node.characters].size());
      }
    }
    return advanced;
  }

  void AddMoves(const Subset& subset) {
    dfa_.accepting.push_back(Accepts(subset));
    std::vector<std::vector<NfaPath>> advanced = Advance(subset);
    for (size_t each = 0; each < advanced.size(); ++each) {
      std::vector<NfaPath>& paths = advanced[each];
      std::ranges::sort(paths);
      paths.erase(std::ranges::unique(paths).begin(), paths.end());
      const bool can_match = !paths.empty() && paths[0].node < nfa_.first_of_forbid;
      dfa_.moves.push_back(can_match ? Number({std::move(paths), side_of_class_[each]})
                                     : Dfa::kDead);
    }
    CountWork(advanced.size() * sizeof(Dfa::State));
  }

  void CountWork(size_t work) {
    work_ += work;
    if (work_ <= kMostDfaWork && subsets_.size() <= kMostDfaStates) return;
    Refuse(
        "{} is too large at character {}: its automaton, with that of any other pattern, outgrows "
        "{} states or {} steps of work. Shorten its lists and its counted repeats, above all those "
        "after .*",
        reached_.source->Name(), reached_.source->CharacterAt(reached_.place), kMostDfaStates,
        kMostDfaWork);
  }

  const Nfa& nfa_;
  Dfa dfa_;
  Nfa::Node reached_;
  std::vector<Side> sides_{Side::kOther};
  std::vector<Side> side_of_class_;
  std::vector<std::vector<uint32_t>> classes_of_set_;

  std::map<Subset, Dfa::State> numbers_;
  std::vector<const Subset*> subsets_;  // By state.
  std::vector<uint32_t> seen_;          // By node and room, the last closure that had the path.
  uint32_t closure_number_ = 0;
  size_t work_ = 0;
};

// The fewest bytes that spell a character of a class. One stray byte reads as U+FFFD.
uint32_t FewestBytes(const Alphabet& alphabet, uint32_t of_class) {
  if (alphabet.ClassOf(U'\uFFFD') == of_class) return 1;
  std::string character;
  AppendCodePoint(alphabet.FirstMember(of_class), character);
  return character.size();
}

// Dijkstra's algorithm, backwards from the accepting states. Those that it does not reach are dead.
void RemoveDeadStates(Dfa& dfa) {
  using Reach = std::pair<uint32_t, Dfa::State>;  // A count of bytes, and a state.
  std::vector<std::vector<Reach>> sources(dfa.size());
  for (uint32_t each = 0; each < dfa.alphabet.size(); ++each) {
    const uint32_t bytes = FewestBytes(dfa.alphabet, each);
    for (Dfa::State state = Dfa::kStart; state < dfa.size(); ++state) {
      const Dfa::State next = dfa.Next(state, each);
      if (next != Dfa::kDead) sources[next].emplace_back(bytes, state);
    }
  }
  std::priority_queue<Reach, std::vector<Reach>, std::greater<>> queue;
  for (Dfa::State state = Dfa::kStart; state < dfa.size(); ++state) {
    if (dfa.accepting[state]) queue.emplace(0, state);
  }
  std::vector<bool> live(dfa.size());
  dfa.bytes_to_go.resize(dfa.size());
  while (!queue.empty()) {
    const auto [bytes, state] = queue.top();
    queue.pop();
    if (live[state]) continue;
    live[state] = true;
    dfa.bytes_to_go[state] = bytes;
    for (const auto& [more, source] : sources[state]) {
      if (!live[source]) queue.emplace(bytes + more, source);
    }
  }
  for (Dfa::State& next : dfa.moves) {
    if (!live[next]) next = Dfa::kDead;
  }
}

}  // namespace

Dfa BuildDfa(const SyntaxTree* constraint, const SyntaxTree* forbid) {
  const Nfa nfa(constraint, forbid);
  const PatternSource& source = (constraint != nullptr ? constraint : forbid)->source;
  SubsetBuilder builder(nfa, source);
  Dfa dfa = builder.Build();
  RemoveDeadStates(dfa);
  if (dfa.accepting[Dfa::kStart] || dfa.bytes_to_go[Dfa::kStart] > 0) return dfa;

  if (constraint == nullptr) {
    Refuse("{} is found in every text, the empty one too; write + in place of * or ?",
           source.Name());
  }
  if (forbid != nullptr) {
    // Building each alone refuses the one that is at fault, by its name.
    BuildDfa(constraint, nullptr);
    BuildDfa(nullptr, forbid);
    Refuse("{} matches nothing that is allowed: {} is found in all its matches", source.Name(),
           forbid->source.Name());
  }
  Refuse("{} matches nothing: no text gets past character {}", source.Name(),
         source.CharacterAt(builder.reached().place));
}

}  // namespace decodelab
