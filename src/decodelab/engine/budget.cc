#include "decodelab/engine/budget.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr int64_t kProgramBytes = 128 << 20;  // Libraries, the tokenizer, results on their way out.
constexpr int64_t kThreadBytes = 4 << 20;
constexpr int64_t kNodeBytes = 512;  // The tree and the sets' links, beside the slot itself.
constexpr size_t kDefaultBatchRows = 256;
constexpr size_t kMostLogitRows = 192;

}  // namespace

Budget DivideMemory(const ModelInfo& model, const Resources& resources, size_t nodes_needed,
                    int64_t other_bytes) {
  const auto bytes = [](size_t count, int64_t each) { return static_cast<int64_t>(count) * each; };
  const int64_t node_bytes = model.position_bytes + kNodeBytes;
  const int64_t fixed =
      model.fixed_bytes + kProgramBytes + resources.threads * kThreadBytes + other_bytes;
  const int64_t spare = resources.memory_bytes - fixed - bytes(nodes_needed, node_bytes);

  Budget budget;
  budget.workers = model.one_runner ? 1 : resources.threads;
  budget.batch_rows = resources.batch_rows > 0 ? resources.batch_rows : kDefaultBatchRows;
  while (true) {
    budget.logit_rows = std::min(budget.batch_rows, kMostLogitRows);
    // Without a cache, a pass holds whole prefixes for its duration.
    const size_t recomputed = resources.kv_cache ? 0 : budget.batch_rows + model.context;
    const int64_t scratch =
        budget.workers *
        (bytes(budget.batch_rows, model.row_bytes) + bytes(recomputed, node_bytes) +
         bytes(budget.logit_rows * model.vocabulary, sizeof(float)));
    // More workers are worth having only while the cache keeps most of the room.
    if (scratch <= spare / (budget.workers > 1 ? 3 : 1)) {
      budget.nodes = nodes_needed + (spare - scratch) / node_bytes;
      return budget;
    }
    if (budget.workers > 1) {
      --budget.workers;
    } else if (budget.batch_rows > 16) {
      budget.batch_rows /= 2;
    } else {
      Refuse(
          "one set needs {} of memory ({} for the model and program, and up to {} cached "
          "positions), but the limit is {}; raise --memory, or lower beam_width, samples or "
          "max_new_tokens",
          FormatBytes(resources.memory_bytes - spare + scratch), FormatBytes(fixed), nodes_needed,
          FormatBytes(resources.memory_bytes));
    }
  }
}

}  // namespace decodelab
