// Replies for a caller that counts them all alike, as lm-evaluation-harness does with its repeats.
#pragma once

#include <span>
#include <vector>

#include "decodelab/run/generator.h"

namespace decodelab {

// The tokens of `count` replies to each of these finished prompts. A reply that failed its
// constraint is empty.
//
// The replies to one prompt are one set, so a strategy may keep them distinct. A set that is too
// short is gone through again. If a set stands for only one draw, as weighted particles do, each
// reply has a set of its own.
std::vector<std::vector<std::vector<Token>>> Replies(const Generator& generator,
                                                     std::span<const Prompt> prompts, size_t count,
                                                     Settings settings);

}  // namespace decodelab
