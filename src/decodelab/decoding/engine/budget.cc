#include "decodelab/decoding/engine/budget.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/transforms/history_index.h"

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
constexpr size_t kMostLogitRowsFromGpu = 256;

int64_t ProgramBytes(const ModelInfo& model) {
  const size_t more_tokens = std::max(model.vocabulary, kSmallVocabulary) - kSmallVocabulary;
  return kProgramBytes + Times(more_tokens + model.other_vocabularies, kTokenizerBytesPerToken);
}

int64_t ThreadBytes(const ModelInfo& model, const Resources& resources) {
  const int64_t each = std::max(kLeastThreadBytes, Times(model.vocabulary, kThreadBytesPerToken));
  const int64_t for_others = Times((model.contexts - 1) * model.vocabulary, kThreadBytesPerToken);
  return resources.threads * (each + for_others);
}

// A row of logits from each model.
int64_t LogitRowBytes(const ModelInfo& model) {
  return Times(model.vocabulary + model.other_vocabularies, sizeof(float));
}

// Without a cache, a position's outputs outlast the keys and values that they came from.
bool KeepsHidden(const Resources& resources, const MemoryNeeds& needs) {
  return needs.reads_hidden || !resources.kv_cache;
}

int64_t NodeBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs) {
  return model.cost.position_bytes + kTreeBytesPerNode +
         (KeepsHidden(resources, needs) ? model.kept_hidden_bytes : 0) +
         (needs.reads_history ? kHistoryBytesPerToken : 0);
}

int64_t DataBytes(const MemoryNeeds& needs, const Memory& sets) {
  return std::max(kLeastDataBytes, needs.held_bytes + sets.bytes);
}

// All that the host holds beside the batches.
int64_t ResidentBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
                      const Memory& sets) {
  const size_t history_tokens = needs.reads_history ? resources.threads * needs.length : 0;
  return model.cost.fixed_bytes + ProgramBytes(model) + ThreadBytes(model, resources) +
         Times(history_tokens, kHistoryBytesPerToken) + DataBytes(needs, sets) +
         sets.nodes * NodeBytes(model, resources, needs);
}

// With a large vocabulary and little memory, logits must not take the room that the cache needs to
// fill a batch.
size_t MostLogitRows(const ModelInfo& model, int64_t spare_bytes) {
  const int64_t rows = spare_bytes / 3 / LogitRowBytes(model);
  return std::clamp<int64_t>(rows, kFewestBatchRows,
                             model.gpu ? kMostLogitRowsFromGpu : kMostLogitRows);
}

// Of one worker. If the model queues its work, one buffer fills while another is read.
int64_t LogitBytes(const ModelInfo& model, const Budget& budget) {
  return Times(budget.logit_rows, LogitRowBytes(model)) * (model.queues_work ? 2 : 1);
}

// The workers take turns on a GPU, so only their logits need room for each.
int64_t GpuWorkingBytes(const ModelInfo& model, const Budget& budget) {
  return Times(budget.batch_rows, model.gpu.value().cost.row_bytes) + budget.pass_bytes +
         budget.workers * LogitBytes(model, budget);
}

// For a model that runs by sequences. Its passes get a quarter of the spare memory, so that long
// sequences still fill a batch: half by their estimates, and half for what those
// miss. On a GPU, memory that lies idle is a third such share. Returns what is left for the
// cache.
int64_t WidenPasses(const ModelInfo& model, int64_t spare_bytes, Budget& budget) {
  if (!model.sequences) return spare_bytes;
  const int64_t part = spare_bytes / 4;
  budget.pass_bytes += part / (model.gpu ? 3 : 2);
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
    bytes += Times(budget.batch_rows + length,
                   model.cost.position_bytes + model.kept_hidden_bytes + kTreeBytesPerNode);
  }
  // Workers share the cache of a common start, but each has its own tree nodes for it.
  const int64_t copies_of_start = Times(length, kTreeBytesPerNode) * (budget.workers - 1);
  return budget.workers * bytes + copies_of_start;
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

// By sequences, a prompt or even a whole sequence may have to be fed in one pass.
int64_t LeastPassBytes(const ModelInfo& model, const MemoryNeeds& needs) {
  int64_t bytes = Times(needs.length, model.pass_position_bytes);
  if (model.sequences) {
    auto tokens =
        static_cast<int64_t>(model.sequences->follows_generate ? needs.longest_prompt : 1);
    if (!model.sequences->has_cache) tokens = static_cast<int64_t>(needs.length);
    bytes += model.sequences->PassBytes(tokens, tokens);
  }
  return std::max(model.pass_bytes, bytes);
}

Budget FullBatches(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs) {
  return {.workers = std::min(model.most_runners, resources.threads),
          .batch_rows = resources.batch_rows > 0 ? resources.batch_rows : 2 * model.full_batch,
          .pass_bytes = LeastPassBytes(model, needs)};
}

Budget SmallestBatches(Budget budget) {
  while (ShrinkBatches(budget)) {
  }
  budget.logit_rows = budget.batch_rows;
  return budget;
}

[[noreturn]] void RefuseNeeds(const ModelInfo& model, const Resources& resources,
                              const MemoryNeeds& needs, int64_t total) {
  const std::string limit = FormatBytes(resources.memory_bytes);
  const auto [nodes, set_bytes] = needs.least;
  const int64_t cache = nodes * NodeBytes(model, resources, needs);
  const int64_t one_set = cache + set_bytes;
  if (needs.held_bytes > one_set && needs.held_bytes + set_bytes > kLeastDataBytes) {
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
  if (set_bytes > std::max(cache, kLeastDataBytes)) {
    const bool searches = 2 * Times(needs.visits, kVisitBytes) > set_bytes;
    remedy = searches ? "lower max_rows" : "lower samples or max_new_tokens, or record less";
  } else if (std::cmp_greater(2 * needs.prompt_nodes, nodes)) {
    remedy = "shorten the prompts, or the --window of `perplexity`";
  }
  // Without a cache, and on the portable backend, a pass has room for the longest sequence.
  const int64_t for_length =
      BatchBytes(model, resources, SmallestBatches(FullBatches(model, resources, needs)),
                 needs.length) -
      BatchBytes(model, resources, SmallestBatches(FullBatches(model, resources, {})), 0);
  if (total - one_set - for_length > resources.memory_bytes) {
    remedy = model.gpu ? "run on the CPU, without CUDA's libraries" : "use a smaller model";
  }
  Refuse(
      "one set needs {} of memory ({} for the {} and program, {} for {} cached positions, "
      "and {} for its results), but the limit is {}; raise --memory, or {}",
      FormatBytes(total), FormatBytes(total - one_set),
      model.other_vocabularies > 0 ? "models" : "model", FormatBytes(cache), nodes,
      FormatBytes(set_bytes), limit, remedy);
}

// What is set aside for one set before the batches get anything. That is its worst case if there
// is room. If not, it is the least that it needs, and half of the `spare` bytes beyond those.
Memory ReservedForOneSet(const MemoryNeeds& needs, int64_t node_bytes, int64_t spare) {
  const int64_t for_nodes = (needs.most.nodes - needs.least.nodes) * node_bytes;
  const int64_t for_data = DataBytes(needs, needs.most) - DataBytes(needs, needs.least);
  if (for_nodes + for_data <= spare) return needs.most;
  const int64_t room = spare / 2;
  const int64_t bytes = std::min(for_data, std::max(room / 2, room - for_nodes));
  return needs.least + Memory{std::min(for_nodes, room - bytes) / node_bytes, bytes};
}

Budget DivideHostMemory(const ModelInfo& model, const Resources& resources,
                        const MemoryNeeds& needs) {
  Budget budget = FullBatches(model, resources, needs);
  const int64_t least = HostBytes(model, resources, needs, SmallestBatches(budget), needs.least);
  if (least > resources.memory_bytes) RefuseNeeds(model, resources, needs, least);
  const int64_t node_bytes = NodeBytes(model, resources, needs);
  const Memory reserved = ReservedForOneSet(needs, node_bytes, resources.memory_bytes - least);
  const int64_t spare = resources.memory_bytes - ResidentBytes(model, resources, needs, reserved);

  int64_t batches = 0;
  do {
    budget.logit_rows = std::min(budget.batch_rows, MostLogitRows(model, spare));
    batches = BatchBytes(model, resources, budget, needs.length);
    // More workers are worth having only while the cache keeps most of the room.
  } while (batches > (budget.workers > 1 ? spare / 3 : spare) && ShrinkBatches(budget));

  const int64_t left = model.gpu ? spare - batches : WidenPasses(model, spare - batches, budget);
  const int64_t set_bytes_per_node =
      kSetBytesPerNode +
      Times(needs.visits, kVisitBytes) / std::max<int64_t>(1, needs.searched_nodes);
  const int64_t more_nodes = left / (node_bytes + set_bytes_per_node);
  budget.nodes = reserved.nodes + more_nodes;
  budget.set_bytes =
      DataBytes(needs, reserved) - needs.held_bytes + more_nodes * set_bytes_per_node;
  return budget;
}

[[noreturn]] void RefuseNeedsOnGpu(const GpuInfo& gpu, int64_t nodes, int64_t total) {
  const int64_t cache = nodes * gpu.cost.position_bytes;
  const char* remedy = total - cache > gpu.limit_bytes
                           ? "use a smaller model"
                           : "lower beam_width, samples or max_new_tokens, or shorten the prompts";
  Refuse(
      "one set needs {} of the GPU's memory ({} for the model and a batch, and {} for {} "
      "cached positions), but the limit on the {} is {}; raise --device-memory if more is free, "
      "or {}",
      FormatBytes(total), FormatBytes(total - cache), FormatBytes(cache), nodes, gpu.name,
      FormatBytes(gpu.limit_bytes), remedy);
}

// Shrinks a budget that fits the host's memory until it fits the GPU's too.
void FitOnGpu(const ModelInfo& model, const GpuInfo& gpu, const Resources& resources,
              const MemoryNeeds& needs, Budget& budget) {
  const auto spare_with = [&](const Budget& batches, int64_t nodes) {
    return gpu.limit_bytes - GpuBytes(model, resources, needs, batches, nodes);
  };
  const int64_t node_bytes = std::max<int64_t>(1, gpu.cost.position_bytes);
  const int64_t spare = spare_with(SmallestBatches(budget), needs.least.nodes);
  if (spare < 0) RefuseNeedsOnGpu(gpu, needs.least.nodes, gpu.limit_bytes - spare);
  int64_t reserved = needs.most.nodes;
  if (spare_with(SmallestBatches(budget), reserved) < 0) {
    reserved = needs.least.nodes + spare / 2 / node_bytes;
  }

  // Large batches are worth having only while the cache keeps most of the room.
  const int64_t least_left = spare_with(SmallestBatches(budget), reserved) / 2;
  while (spare_with(budget, reserved) < least_left && ShrinkBatches(budget)) {
    budget.logit_rows = std::min(budget.logit_rows, budget.batch_rows);
  }
  const int64_t left = WidenPasses(model, spare_with(budget, reserved), budget);
  budget.nodes = std::min<size_t>(budget.nodes, reserved + left / node_bytes);
  budget.idle_gpu_bytes = GpuWorkingBytes(model, budget);
}

// Names the limits under which the worst case fits.
std::string Remedy(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs) {
  const Budget smallest = SmallestBatches(FullBatches(model, resources, needs));
  const int64_t on_host = HostBytes(model, resources, needs, smallest, needs.most);
  std::string flags = "--memory " + FormatBytes(std::max(on_host, resources.memory_bytes));
  if (model.gpu) {
    flags += " --device-memory " +
             FormatBytes(GpuBytes(model, resources, needs, smallest, needs.most.nodes));
  }
  return fmt::format("at full length it needs up to {}, or else a lower max_new_tokens", flags);
}

}  // namespace

void MemoryNeeds::Include(const GenerationConfig& config, size_t prompt_length,
                          size_t other_prompt_length) {
  const size_t longest = std::max(prompt_length, other_prompt_length);
  const Memory prompt{.nodes = static_cast<int64_t>(longest)};
  // Beyond their first tokens, the sequences of a beam may all be one.
  const size_t certain = config.LeastLengthAfter(prompt_length);
  const size_t first_tokens = std::min(certain, kShortLength);
  const size_t nodes = config.Nodes(config.fewest_live(), first_tokens) + config.Nodes(1, certain) -
                       config.Nodes(1, first_tokens);
  const Memory at_least = prompt + Memory{static_cast<int64_t>(nodes), SetBytes(config, certain)};
  if (at_least.nodes > least.nodes) prompt_nodes = longest;
  least = Most(least, at_least);

  // After a shorter prompt, the context may leave more of the limit.
  const size_t limit = config.LimitAfter(1);
  most = Most(most, prompt + MemoryOfSet(config, limit));
  length =
      std::max(length, longest + (config.within_prompt ? 0 : config.LimitAfter(prompt_length)));
  longest_prompt = std::max(longest_prompt, longest);
  reads_history = reads_history || config.chain.reads_tokens();
  reads_hidden = reads_hidden || config.strategy.needs_hidden;
  if (config.most_visits() > visits) {
    visits = config.most_visits();
    searched_nodes = longest + config.Nodes(config.width, kLongLength);
  }
}

Budget DivideMemory(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs) {
  Budget budget = DivideHostMemory(model, resources, needs);
  if (model.gpu) FitOnGpu(model, *model.gpu, resources, needs, budget);
  budget.keeps_hidden = KeepsHidden(resources, needs);
  budget.remedy = Remedy(model, resources, needs);
  return budget;
}

int64_t HostBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
                  const Budget& budget, const Memory& sets) {
  return ResidentBytes(model, resources, needs, sets) +
         BatchBytes(model, resources, budget, needs.length);
}

// The working memory counts twice, since as much again may lie idle in blocks of the wrong sizes.
int64_t GpuBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
                 const Budget& budget, int64_t nodes) {
  const MemoryCost& cost = model.gpu.value().cost;
  if (!resources.kv_cache) nodes += Times(budget.batch_rows + needs.length, budget.workers);
  return cost.fixed_bytes + nodes * cost.position_bytes + 2 * GpuWorkingBytes(model, budget);
}

}  // namespace decodelab
