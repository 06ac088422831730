// How a limit on memory is divided between the weights, the batches, the cache and the results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/decoding/engine/set_memory.h"
#include "decodelab/model/model.h"

namespace decodelab {

struct Budget {
  int workers = 1;
  size_t batch_rows = 1;
  size_t logit_rows = 1;  // Rows of logits in one buffer.
  // `nodes` and `set_bytes` are for all workers together. One cannot be traded for the other,
  // because the cache's memory is not given back to the system while the model is loaded.
  size_t nodes = 0;
  int64_t set_bytes = std::numeric_limits<int64_t>::max();
  int64_t pass_bytes = 0;      // For the copies that one pass makes of the cache.
  int64_t idle_gpu_bytes = 0;  // These two are as in RunnerLimits.
  bool keeps_hidden = true;
  std::string remedy{};  // What to tell the user if a set outgrows it.
};

struct MemoryNeeds {
  // Raises the needs to those of one set of `config` after a prompt of this length, and after
  // the longest in its other contexts.
  void Include(const GenerationConfig& config, size_t prompt_length,
               size_t other_prompt_length = 0);

  // Each is for one set with its prompt. A run cannot start without `least`. With `most` it is
  // certain to finish, however long its sequences turn out.
  Memory least{};
  Memory most{};
  size_t prompt_nodes = 0;     // How many of least.nodes are the prompt's.
  bool reads_history = false;  // Whether a transform reads the tokens before a position.
  bool reads_hidden = false;   // Whether a strategy reads hidden vectors.
  size_t visits = 0;           // The largest most_visits.
  size_t searched_nodes = 0;   // About how much of the cache that search uses at once.
  size_t length = 0;  // Of the longest sequence with its prompt. The context may be far longer.
  size_t longest_prompt = 0;
  // What the caller holds throughout, and the words for it if it is the cause of a refusal.
  int64_t held_bytes = 0;
  std::string held_name{};    // Such as "the prompts".
  std::string held_remedy{};  // Such as "use fewer prompts".
};

// It fits both the host's memory and that of the model's GPU, if it has one.
// Workers and batches shrink to make room for needs.most, if that is enough. If not even
// needs.least can be met, that is a UserError with the cause and the size needed.
Budget DivideMemory(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs);

// The memory that a run takes with the batches of `budget`, if its sets hold `sets`.
int64_t HostBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
                  const Budget& budget, const Memory& sets);
int64_t GpuBytes(const ModelInfo& model, const Resources& resources, const MemoryNeeds& needs,
                 const Budget& budget, int64_t nodes);

}  // namespace decodelab
