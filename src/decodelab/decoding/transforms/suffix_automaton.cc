#include "decodelab/decoding/transforms/suffix_automaton.h"

namespace decodelab {

void SuffixAutomaton::Append(Token token) {
  marks_.push_back({static_cast<uint32_t>(states_.size()), static_cast<uint32_t>(edges_.size()),
                    static_cast<uint32_t>(changes_.size()), last_});
  int32_t suffix = last_;
  last_ = AddState(states_[last_].length + 1, kRoot);
  for (; suffix != kNone; suffix = states_[suffix].link) {
    if (const Edge* edge = FindEdge(suffix, token)) {
      const bool is_whole = states_[edge->to].length == states_[suffix].length + 1;
      states_[last_].link = is_whole ? edge->to : Split(edge->to, suffix, token);
      return;
    }
    AddEdge(suffix, token, last_);
  }
}

int32_t SuffixAutomaton::Split(int32_t state, int32_t from, Token token) {
  const int32_t shorter = AddState(states_[from].length + 1, states_[state].link);
  for (int32_t edge = states_[state].first_edge; edge != kNone; edge = edges_[edge].next) {
    AddEdge(shorter, edges_[edge].token, edges_[edge].to);
  }
  Set(states_[state].link, shorter);
  for (; from != kNone; from = states_[from].link) {
    Edge& edge = *FindEdge(from, token);
    if (edge.to != state) break;
    Set(edge.to, shorter);
  }
  return shorter;
}

void SuffixAutomaton::Truncate(size_t size) {
  if (size >= marks_.size()) return;
  const Mark mark = marks_[size];
  for (; changes_.size() > mark.changes; changes_.pop_back()) {
    *changes_.back().place = changes_.back().before;
  }
  for (; edges_.size() > mark.edges; edges_.pop_back()) {
    const Edge& edge = edges_.back();
    states_[edge.from].first_edge = edge.next;
    edge_index_.erase(KeyOf(edge.from, edge.token));
  }
  states_.resize(mark.states);
  marks_.resize(size);
  last_ = mark.last;
}

int32_t SuffixAutomaton::AddState(int32_t length, int32_t link) {
  states_.push_back({length, link});
  return static_cast<int32_t>(states_.size() - 1);
}

void SuffixAutomaton::AddEdge(int32_t from, Token token, int32_t to) {
  const auto index = static_cast<int32_t>(edges_.size());
  edges_.push_back({from, token, to, states_[from].first_edge});
  states_[from].first_edge = index;
  edge_index_.emplace(KeyOf(from, token), index);
}

SuffixAutomaton::Edge* SuffixAutomaton::FindEdge(int32_t from, Token token) {
  const auto found = edge_index_.find(KeyOf(from, token));
  return found == edge_index_.end() ? nullptr : &edges_[found->second];
}

void SuffixAutomaton::Set(int32_t& place, int32_t value) {
  changes_.push_back({&place, place});
  place = value;
}

}  // namespace decodelab
