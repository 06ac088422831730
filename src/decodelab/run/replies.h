// Plain replies, with no weights, which is what lm-evaluation-harness asks for.
#pragma once

#include <span>
#include <vector>

#include "decodelab/run/generator.h"

namespace decodelab {

// The tokens of `count` replies to each of these finished prompts. A reply that failed its
// constraint is empty.
//
// The replies to one prompt are one set, so a strategy may keep them distinct. A set that is too
// short is gone through again. Each reply gets a set of its own if a set gives only one random
// draw, as weighted particles do, and a strategy that draws a single sequence.
std::vector<std::vector<std::vector<Token>>> Replies(const Generator& generator,
                                                     std::span<const Prompt> prompts, size_t count,
                                                     Settings settings);

}  // namespace decodelab
