// The keyed tree of Kool, van Hoof and Welling 2019, which several strategies explore.
//
// Every prefix has a Gumbel key, equal to the largest of its children's. The complete sequences in
// descending order of key are a sample without replacement, in the order drawn.
#pragma once

#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

Prefix KeyedRoot(const Search& search);
// The k children of `parent` with the largest keys, in order, with the keys as their scores.
std::vector<Scored> KeyedChildren(const Search& search, const Prefix& parent,
                                  const Distribution& next, size_t k);
// The same in the tree of the target, where the mass that a step loses is one more child. That one
// is left out, so no child need have its parent's key, and there may be none.
std::vector<Scored> KeyedTargetChildren(const Search& search, const Prefix& parent,
                                        const Distribution& next, size_t k);
Prefix KeyedExtend(const Search& search, const Prefix& parent, const Scored& child);

// The k sequences with the largest keys, or all if there are fewer. A prefix for which `is_leaf` is
// true counts as a whole sequence.
Task<Prefixes> SampleWithoutReplacement(Search& search, size_t k,
                                        std::function<bool(const Prefix&)> is_leaf = {});

}  // namespace decodelab
