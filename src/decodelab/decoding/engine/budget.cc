#include "decodelab/decoding/engine/budget.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// Every run is charged kProgramBytes for the libraries, the tokenizer and the buffers of files. It
// is charged at least kLeastDataBytes for its prompts and results.
constexpr int64_t kProgramBytes = 64 << 20;
constexpr int64_t kLeastDataBytes = 64 << 20;
constexpr int64_t kLeastThreadBytes = 4 << 20;

// A tokenizer with more tokens than this outgrows kProgramBytes, with its files and its merges.
constexpr size_t kSmallVocabulary = 1 << 16;
constexpr int64_t kTokenizerBytesPerToken = 512;
// A thread holds a few edited copies of one row of logits, and top_p may have to sort all of it.
constexpr int64_t kThreadBytesPerToken = 40;

constexpr int64_t kTreeBytesPerNode = 256;  // Beside the slot itself.
// Spare memory goes to the cache and to the sets in the proportion in which they use it.
constexpr int64_t kSetBytesPerNode = 512;

constexpr size_t kFewestBatchRows = 16;
constexpr size_t kMostLogitRows = 192;

int64_t ProgramBytes(const ModelInfo& model) {
  const size_t more_tokens = std::max(model.vocabulary, kSmallVocabulary) - kSmallVocabulary;
  return kProgramBytes + Times(more_tokens, kTokenizerBytesPerToken);
}

int64_t ThreadBytes(const ModelInfo& model, const Resources& resources) {
  const int64_t each = std::max(kLeastThreadBytes, Times(model.vocabulary, kThreadBytesPerToken));
  return resources.threads * each;
}

// With a large vocabulary and little memory, logits must not take the room that the cache needs to
// fill a batch.
size_t MostLogitRows(const ModelInfo& model, int64_t spare_bytes) {
  const int64_t rows = spare_bytes / 3 / Times(model.vocabulary, sizeof(float));
  return std::clamp<int64_t>(rows, kFewestBatchRows, kMostLogitRows);
}

int64_t LogitBytes(const ModelInfo& model, const Budget& budget) {
  return Times(budget.logit_rows * model.vocabulary, sizeof(float));
}

// For a backend that copies the cache for each pass. It gets a quarter of the spare memory, so that
// long sequences still fill a batch: half for the copy, and half for TorchScript's temporary
// tensors. Returns what is left for the cache.
int64_t WidenPasses(int64_t spare_bytes, Budget& budget) {
  if (budget.pass_bytes == 0) return spare_bytes;
  const int64_t part = spare_bytes / 4;
  budget.pass_bytes += part / 2;
  return spare_bytes - part;
}

// The working memory of all the workers' batches, for sequences of up to `length` tokens.
int64_t BatchBytes(const ModelInfo& model, const Resources& resources, const Budget& budget,
                   size_t length) {
  const int64_t row_bytes = model.cost.row_bytes + Times(length, model.row_position_bytes);
  int64_t bytes = Times(budget.batch_rows, row_bytes) + LogitBytes(model, budget);
  // Logits from a GPU come into pinned memory, whose size is rounded up to a power of two.
  bytes += model.gpu ? LogitBytes(model, budget) : budget.pass_bytes;
  if (!resources.kv_cache) {  // A pass then holds whole prefixes for its duration.
    bytes += Times(budget.batch_rows + length, model.cost.position_bytes + kTreeBytesPerNode);
  }
  // Workers share the cache of a common start, but each has its own tree nodes for it.
  const int64_t copies_of_start = Times(length, kTreeBytesPerNode) * (budget.workers - 1);
  return budget.workers * bytes + copies_of_start;
}

[[noreturn]] void RefuseNeeds(const ModelInfo& model, const Resources& resources,
                              const MemoryNeeds& needs, int64_t total) {
  const std::string limit = FormatBytes(resources.memory_bytes);
  const int64_t cache = Times(needs.nodes, model.cost.position_bytes + kTreeBytesPerNode);
  const int64_t one_set = cache + needs.set_bytes;
  if (needs.held_bytes > one_set && needs.held_bytes + needs.set_bytes > kLeastDataBytes) {
    Refuse(
        "the run needs {} of memory, {} of it for {}, but the limit is {}; raise --memory, or {}",
        FormatBytes(total), FormatBytes(needs.held_bytes), needs.held_name, limit,
        needs.held_remedy);
  }
  const int64_t threads = ThreadBytes(model, resources);
  if (threads > std::max(one_set, kProgramBytes)) {
    Refuse(
        "the run needs {} of memory, {} of it for {} threads, but the limit is {}; raise --memory, "
        "or lower --threads",
        FormatBytes(total), FormatBytes(threads), resources.threads, limit);
  }
  const char* remedy = "lower beam_width, samples or max_new_tokens";
  if (needs.set_bytes > std::max(cache, kLeastDataBytes)) {
    const bool searches = 2 * Times(needs.visits, kVisitBytes) > needs.set_bytes;
    remedy = searches ? "lower max_rows" : "lower samples or max_new_tokens, or record less";
  } else if (2 * needs.prompt_nodes > needs.nodes) {
    remedy = "shorten the prompts, or the --window of `perplexity`";
  }
  if (total - one_set > resources.memory_bytes) {
    remedy = model.gpu ? "run on the CPU, without CUDA's libraries" : "use a smaller model";
  }
  Refuse(
      "one set needs {} of memory ({} for the model and program, {} for up to {} cached positions, "
      "and {} for its results), but the limit is {}; raise --memory, or {}",
      FormatBytes(total), FormatBytes(total - one_set), FormatBytes(cache), needs.nodes,
      FormatBytes(needs.set_bytes), limit, remedy);
}

// Takes away a worker, or else half of a batch. Returns false if nothing is left to take.
bool ShrinkBatches(Budget& budget) {
  if (budget.workers > 1) {
    --budget.workers;
  } else if (budget.batch_rows > kFewestBatchRows) {
    budget.batch_rows /= 2;
  } else {
    return false;
  }
  return true;
}

Budget DivideHostMemory(const ModelInfo& model, const Resources& resources,
                        const MemoryNeeds& needs) {
  const int64_t node_bytes = model.cost.position_bytes + kTreeBytesPerNode;
  const int64_t data_bytes = std::max(kLeastDataBytes, needs.held_bytes + needs.set_bytes);
  const int64_t needed = model.cost.fixed_bytes + ProgramBytes(model) +
                         ThreadBytes(model, resources) + data_bytes +
                         Times(needs.nodes, node_bytes);
  const int64_t spare = resources.memory_bytes - needed;

  const int64_t set_bytes_per_node =
      kSetBytesPerNode + Times(needs.visits, kVisitBytes) / std::max<int64_t>(1, needs.nodes);

  Budget budget;
  budget.workers = std::min(model.most_runners, resources.threads);
  budget.batch_rows = resources.batch_rows > 0 ? resources.batch_rows : 2 * model.full_batch;
  budget.pass_bytes = std::max(model.pass_bytes, Times(needs.length, model.pass_position_bytes));
  while (true) {
    budget.logit_rows = std::min(budget.batch_rows, MostLogitRows(model, spare));
    const int64_t batches = BatchBytes(model, resources, budget, needs.length);
    // More workers are worth having only while the cache keeps most of the room.
    const int64_t room_for_batches = budget.workers > 1 ? spare / 3 : spare;
    if (batches <= room_for_batches) {
      const int64_t left = model.gpu ? spare - batches : WidenPasses(spare - batches, budget);
      const int64_t more_nodes = left / (node_bytes + set_bytes_per_node);
      budget.nodes = needs.nodes + more_nodes;
      budget.set_bytes = data_bytes - needs.held_bytes + more_nodes * set_bytes_per_node;
      return budget;
    }
    if (!ShrinkBatches(budget)) RefuseNeeds(model, resources, needs, needed + batches);
  }
}

// Shrinks a budget that fits the host's memory until it fits the GPU's too. The workers take turns
// there, so only their logits need room for each.
void FitOnGpu(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
              Budget& budget) {
  const MemoryCost& cost = model.gpu->cost;
  const int64_t cache = Times(needs.nodes, cost.position_bytes);
  while (true) {
    budget.logit_rows = std::min(budget.logit_rows, budget.batch_rows);
    int64_t batches = Times(budget.batch_rows, cost.row_bytes) + budget.pass_bytes +
                      (budget.workers + 1) * LogitBytes(model, budget);
    if (!resources.kv_cache) {
      batches += budget.workers * Times(budget.batch_rows + needs.length, cost.position_bytes);
    }
    const int64_t total = cost.fixed_bytes + cache + batches;
    if (total <= model.gpu->limit_bytes) {
      const int64_t spare = WidenPasses(model.gpu->limit_bytes - total, budget);
      const size_t more_nodes = spare / std::max<int64_t>(1, cost.position_bytes);
      budget.nodes = std::min(budget.nodes, needs.nodes + more_nodes);
      return;
    }
    if (ShrinkBatches(budget)) continue;
    const char* remedy =
        total - cache > model.gpu->limit_bytes
            ? "use a smaller model"
            : "lower beam_width, samples or max_new_tokens, or shorten the prompts";
    Refuse(
        "one set needs {} of the GPU's memory ({} for the model and a batch, and {} for up to {} "
        "cached positions), but the limit on the {} is {}; raise --device-memory if more is free, "
        "or {}",
        FormatBytes(total), FormatBytes(total - cache), FormatBytes(cache), needs.nodes,
        model.gpu->name, FormatBytes(model.gpu->limit_bytes), remedy);
  }
}

}  // namespace

void MemoryNeeds::Include(const GenerationConfig& config, size_t prompt_length) {
  const size_t set_nodes = prompt_length + config.Nodes(config.fewest_live());
  if (set_nodes > nodes) {
    nodes = set_nodes;
    prompt_nodes = prompt_length;
  }
  set_bytes = std::max(set_bytes, SetBytes(config));
  visits = std::max(visits, config.most_visits());
  length = std::max(length, prompt_length + (config.within_prompt ? 0 : config.max_new_tokens));
}

Budget DivideMemory(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs) {
  Budget budget = DivideHostMemory(model, resources, needs);
  if (model.gpu) FitOnGpu(model, resources, needs, budget);
  return budget;
}

}  // namespace decodelab
