#include "decodelab/decoding/strategies/builtin.h"

namespace decodelab {
namespace {

Task<Prefixes> Reference(Search& search) {
  const Prefix followed = co_await search.Follow(search.reference());
  co_return Prefixes{followed};
}

}  // namespace

Strategy ReferenceStrategy() {
  return {.name = "reference",
          .summary = "The prompt's first reference, scored as if it had been generated.",
          .run = Reference,
          .guarantee = Guarantee::kDeterministic,
          .size = Size::kOne,
          .needs_reference = true};
}

}  // namespace decodelab
