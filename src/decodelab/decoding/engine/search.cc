// The loops that strategies share.
#include <algorithm>
#include <mutex>
#include <tuple>

#include "decodelab/decoding/engine/generation_config.h"
#include "decodelab/decoding/engine/prefix.h"

namespace decodelab {

Task<std::vector<Extension>> Search::Best(Prefixes prefixes, size_t k, Scorer scorer) {
  // A total order, so that the result does not depend on which thread comes first.
  const auto better = [](const Extension& a, const Extension& b) {
    return std::tuple(-a.score, a.candidate.token, a.parent) <
           std::tuple(-b.score, b.candidate.token, b.parent);
  };
  std::vector<Extension> heap;  // The worst is first.
  std::mutex mutex;
  const Visitor visitor = [&](size_t i, const Distribution& distribution) {
    const std::vector<Scored> offers = scorer(i, distribution);
    const std::scoped_lock lock(mutex);
    for (const Scored& offer : offers) {
      const Extension extension{i, offer.candidate, offer.score};
      if (heap.size() == k) {
        if (k == 0 || !better(extension, heap[0])) continue;
        std::ranges::pop_heap(heap, better);
        heap.pop_back();
      }
      heap.push_back(extension);
      std::ranges::push_heap(heap, better);
    }
  };
  co_await Visit(*this, prefixes, visitor);
  std::ranges::sort_heap(heap, better);
  co_return heap;
}

Task<size_t> Search::VisitFirst(Prefixes prefixes, Visitor visitor) {
  co_return co_await Visit(*this, prefixes, visitor, /*is_divisible=*/true);
}

Task<Prefixes> Search::Unroll(size_t count, Step step) {
  return UnrollFrom(Prefixes(count, root()), std::move(step));
}

Task<Prefixes> Search::UnrollFrom(Prefixes sequences, Step step) {
  const size_t count = sequences.size();
  std::vector<size_t> live;  // Indices into `sequences`, the oldest first.
  size_t started = 0;
  while (true) {
    // Sequences that start together share the logits of their common start, so many start at once.
    if (live.size() <= kMostUnrolled / 2) {
      for (; started < count && live.size() < kMostUnrolled; ++started) {
        const Prefix& start = sequences[started];
        if (!start.finished() && !RestoreSequence(started, start)) live.push_back(started);
      }
    }
    if (live.empty()) co_return sequences;

    Prefixes prefixes;
    for (const size_t i : live) prefixes.push_back(sequences[i]);
    const Visitor visitor = [&](size_t j, const Distribution& distribution) {
      sequences[live[j]] = Extend(prefixes[j], step(live[j], prefixes[j], distribution));
    };
    const Successor successor = [&](size_t j) -> const Prefix& { return sequences[live[j]]; };
    const size_t visited =
        co_await Visit(*this, prefixes, visitor, /*is_divisible=*/true, &successor);

    const auto has_ended = [&](size_t i) { return sequences[i].finished(); };
    if (started == count && std::ranges::all_of(live, has_ended)) co_return sequences;
    for (size_t j = 0; j < visited; ++j) {
      if (has_ended(live[j])) SaveSequence(live[j], sequences[live[j]], prefixes[j].length());
    }
    std::erase_if(live, has_ended);
  }
}

Task<Prefix> Search::Follow(std::span<const Token> tokens) {
  const std::vector<std::vector<Token>> lists{{tokens.begin(), tokens.end()}};
  const Prefixes followed = co_await FollowEach(lists);
  co_return followed[0];
}

Task<Prefixes> Search::FollowEach(std::span<const std::vector<Token>> lists) {
  // The tokens are known, so every position is visited at once, through stand-ins that lack
  // their log-probabilities.
  Prefixes stand_ins;
  std::vector<Token> next_tokens;
  std::vector<size_t> ends;  // Where each list's stand-ins end.
  for (const std::vector<Token>& tokens : lists) {
    Prefix stand_in = root();
    for (const Token token : tokens) {
      if (stand_in.finished()) break;
      stand_ins.push_back(stand_in);
      next_tokens.push_back(token);
      stand_in = Extend(stand_in, {.token = token});
    }
    ends.push_back(stand_ins.size());
  }
  const auto choose = [&](size_t i, const Distribution& d) { return d.Choose(next_tokens[i]); };
  const std::vector<Candidate> chosen = co_await Map(stand_ins, choose);

  Prefixes followed;
  size_t i = 0;
  for (const size_t end : ends) {
    Prefix& prefix = followed.emplace_back(root());
    for (; i < end; ++i) {
      prefix.state().notes = stand_ins[i].state().notes;
      prefix = Extend(prefix, chosen[i]);
    }
  }
  co_return followed;
}

}  // namespace decodelab
