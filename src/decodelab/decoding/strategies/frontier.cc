#include "decodelab/decoding/strategies/frontier.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace decodelab {
namespace {

constexpr size_t kWidestTargetBatch = 32;
constexpr size_t kFewestSiblings = 16;
constexpr size_t kMostSiblingsInBatch = 4096;

// a - b, but no less than 0.
size_t Excess(size_t a, size_t b) { return a > b ? a - b : 0; }

// The log of the share of `next` outside `taken`. Computing 1 - sum would round a tiny share to 0.
double LogShareWithout(const Distribution& next, std::span<const Scored> taken) {
  const std::unique_ptr<Distribution> rest = next.Reshape([&](std::span<float> logprobs) {
    for (const Scored& each : taken) logprobs[each.candidate.token] = -INFINITY;
  });
  const Candidate best = rest->Best();
  return next.Choose(best.token).logprob - best.logprob;
}

}  // namespace

Strategy AsTargetSearch(Strategy strategy) {
  strategy.settings.insert(strategy.settings.begin(), kMaxRows);
  strategy.width = [](const Settings&) { return kWidestTargetBatch; };
  strategy.aim = Aim::kExact;
  strategy.visits_first = true;
  strategy.most_visits = [](const Settings& settings) { return settings.Get(kMaxRows); };
  return strategy;
}

Frontier::Frontier(Search& search, Tree tree, const Prefix& root, Children children,
                   double until_gap)
    : search_(search),
      on_target_(tree == Tree::kTarget),
      children_(std::move(children)),
      max_rows_(on_target_ ? search.settings().Get(kMaxRows) : SIZE_MAX),
      until_gap_(until_gap) {
  if (on_target_ && root.failed()) return;
  const double key = root.gumbel.value_or(0);
  Add(std::make_shared<Siblings>(Siblings{.parent = root, .next_key = key, .log_rest = 0}), 0, key);
  if (root.finished()) open_.begin()->second.opened = root;
}

Task<std::optional<Prefix>> Frontier::Next(Outlook outlook, double floor) {
  while (!exhausted() && !GapIsClosed()) {
    if (NextIsExpanded()) {
      if (ahead_.begin()->first.key < floor) break;
      out_of_rows_ = rows_ == max_rows_;
      if (out_of_rows_) break;
      CountRow();
      continue;
    }

    const auto first = open_.begin();
    if (first->first.key < floor) break;
    Open(first);
    if (first->second.finished()) {
      const Prefix sequence = open_.extract(first).mapped().to_visit();
      if (on_target_ && sequence.failed()) continue;
      ++found_;
      log_found_ = LogAdd(log_found_, sequence.log_target());
      co_return sequence;
    }
    out_of_rows_ = rows_ == max_rows_ && !first->second.is_placeholder();
    if (out_of_rows_) break;

    const std::vector<Entries::iterator> batch = ChooseBatch(outlook);
    std::vector<Siblings> fetched = co_await FetchBatch(batch);
    for (size_t i = 0; i < fetched.size(); ++i) Replace(batch[i], std::move(fetched[i]));
    if (!on_target_) DropUnneeded();
  }
  co_return std::nullopt;
}

void Frontier::Report() const {
  search_.ReportRows(rows_);
  if (on_target_) search_.ReportOutcome({out_of_rows_, log_found_, LogUpperBound()});
}

// A sibling replaces an entry whose key was `highest_key`. Its own key is capped there, so that
// rounding cannot break the order of the search.
void Frontier::Add(std::shared_ptr<const Siblings> siblings, size_t index, double highest_key) {
  const std::vector<Scored>& known = siblings->known;
  const std::optional<double> key = index < known.size() ? known[index].score : siblings->next_key;
  if (!key) return;
  const Prefix& parent = siblings->parent;
  const Place place{std::min(*key, highest_key), parent.length() + 1, parent.id(),
                    siblings->first_rank + index};
  open_.emplace(place, Entry{std::move(siblings), index});
}

void Frontier::Open(Entries::iterator item) {
  auto& [place, entry] = *item;
  if (entry.opened || entry.is_placeholder()) return;
  const Scored& child = entry.siblings->known[entry.index];
  entry.opened = search_.Extend(entry.siblings->parent, child.candidate);
  entry.opened->gumbel = child.score;
  Add(entry.siblings, entry.index + 1, place.key);
}

bool Frontier::NextIsExpanded() const {
  return !ahead_.empty() && (open_.empty() || ahead_.begin()->first < open_.begin()->first);
}

void Frontier::CountRow() {
  lost_share_ += std::exp(ahead_.begin()->second.log_lost - log_last_upper_);
  ahead_.erase(ahead_.begin());
  ++rows_;
}

// Subtracting what is lost is quick, but no longer accurate once most of the bound has gone.
bool Frontier::GapIsClosed() {
  if (until_gap_ == 0 || found_ == 0) return false;
  const auto seems_closed = [&] {
    return std::exp(log_found_ - log_last_upper_) >= (1 - until_gap_) * (1 - lost_share_);
  };
  if (lost_share_ < 0.5 && !seems_closed()) return false;
  log_last_upper_ = LogUpperBound();
  lost_share_ = 0;
  return seems_closed();
}

// A batch has one prefix for each sequence that the caller expects. A search under a mask needs
// many more, so its batch grows until the rows expanded ahead are a quarter of those counted.
std::vector<Frontier::Entries::iterator> Frontier::ChooseBatch(const Outlook& outlook) {
  size_t width = std::max<size_t>(1, outlook.sequences);
  if (on_target_) {
    const size_t further = Excess(rows_ / 4, ahead_.size());
    const size_t rows_left = Excess(max_rows_, rows_ + ahead_.size());
    width = std::min({width + further, kWidestTargetBatch, std::max<size_t>(1, rows_left)});
  }
  const double lowest_key = open_.begin()->first.key - outlook.key_range;
  std::vector<Entries::iterator> batch{open_.begin()};
  auto item = std::next(open_.begin());
  for (size_t i = 1; i < width && item != open_.end() && item->first.key >= lowest_key; ++i) {
    Open(item);
    if (!item->second.finished()) batch.push_back(item);
    ++item;
  }
  return batch;
}

size_t Frontier::CountToFetch(const std::vector<Entries::iterator>& batch, size_t i) const {
  const auto& [place, entry] = *batch[i];
  const size_t count = std::max(kFewestSiblings, entry.is_placeholder() ? 3 * place.rank : 0);
  if (on_target_) return count;
  // Each prefix before this one in the batch leads to a sequence that beats all of this one's.
  const size_t room = std::max<size_t>(1, Excess(search_.samples(), found_ + i));
  return std::min(room, std::max(count, kMostSiblingsInBatch / batch.size()));
}

// It may stop after the first few, so that they go ahead in little memory. A search of the target
// does not, since the last bits of its bounds depend on what has been expanded.
Task<std::vector<Frontier::Siblings>> Frontier::FetchBatch(
    const std::vector<Entries::iterator>& batch) {
  std::vector<Siblings> fetched(batch.size());
  size_t done = 0;
  const auto fetch = [&](size_t i, const Distribution& next) {
    fetched[done + i] = Fetch(*batch[done + i], next, CountToFetch(batch, done + i));
  };
  do {
    Prefixes prefixes;
    for (const auto item : std::span(batch).subspan(done)) {
      prefixes.push_back(item->second.to_visit());
    }
    const size_t visited = co_await search_.VisitFirst(std::move(prefixes), fetch);
    done += visited;
  } while (on_target_ && done < batch.size());
  fetched.resize(done);
  co_return fetched;
}

Frontier::Siblings Frontier::Fetch(const Entries::value_type& item, const Distribution& next,
                                   size_t count) const {
  const auto& [place, entry] = item;
  Siblings siblings{.parent = entry.to_visit(), .parent_place = place};
  if (entry.is_placeholder()) {
    siblings.parent_place = entry.siblings->parent_place;
    siblings.first_rank = place.rank;
  }
  siblings.log_mass = siblings.parent.log_target() + next.LogKept();

  const size_t end = siblings.first_rank + count;
  std::vector<Scored> best = children_(search_, siblings.parent, next, end + 1);
  if (best.size() > end) {
    siblings.next_key = best[end].score;
    best.resize(end);
    if (on_target_) siblings.log_rest = LogShareWithout(next, best);
  }
  const std::span<const Scored> fetched = std::span(best).subspan(siblings.first_rank);
  siblings.known.assign(fetched.begin(), fetched.end());
  return siblings;
}

void Frontier::Replace(Entries::iterator item, Siblings children) {
  const auto& [place, entry] = *item;
  const double key = place.key;
  if (!entry.is_placeholder()) {
    const double log_mass = children.parent.log_target();
    const double log_lost = log_mass + Log1MinusExp(children.log_mass - log_mass);
    ahead_.emplace(place, Expanded{entry.siblings->parent_place, log_mass, log_lost});
  }
  open_.erase(item);
  Add(std::make_shared<Siblings>(std::move(children)), 0, key);
}

void Frontier::DropUnneeded() {
  const size_t room = std::max<size_t>(1, search_.samples() - found_);
  if (open_.size() < room) return;
  while (open_.size() > room) open_.erase(std::prev(open_.end()));
  ahead_.erase(ahead_.upper_bound(open_.rbegin()->first), ahead_.end());
}

double Frontier::Entry::LogMass() const {
  if (opened) return opened->log_target();
  double log_share = siblings->log_rest;
  for (const Scored& each : std::span(siblings->known).subspan(index)) {
    log_share = LogAdd(log_share, each.candidate.logprob);
  }
  return siblings->log_mass + log_share;
}

// The bound is the mass that was found, plus that of the frontier as it would be if nothing had
// been expanded ahead.
double Frontier::LogUpperBound() const {
  const auto is_counted = [&](const std::optional<Place>& parent) {
    return !parent || !ahead_.contains(*parent);
  };
  double log_upper = log_found_;
  for (const auto& [place, entry] : open_) {
    if (is_counted(entry.siblings->parent_place)) log_upper = LogAdd(log_upper, entry.LogMass());
  }
  for (const auto& [place, expanded] : ahead_) {
    if (is_counted(expanded.parent_place)) log_upper = LogAdd(log_upper, expanded.log_mass);
  }
  return log_upper;
}

}  // namespace decodelab
