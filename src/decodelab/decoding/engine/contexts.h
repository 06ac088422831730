// One worker's means to compute in each context: a runner for each model, and the prompts in it.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "decodelab/decoding/engine/engine.h"
#include "decodelab/decoding/engine/prompt_cache.h"

namespace decodelab {

class Contexts {
 public:
  // Contexts with one model share its runner, so that their rows share its batches.
  struct Runner {
    const Model* model;
    std::unique_ptr<ModelRunner> runner;
    size_t contexts;
  };

  Contexts(const Engine& engine, ThreadPool& thread_pool);

  [[nodiscard]] const std::vector<Runner>& runners() const { return runners_; }
  [[nodiscard]] PromptCache& prompts(size_t context) { return prompts_[context]; }
  [[nodiscard]] size_t size() const { return prompts_.size(); }
  [[nodiscard]] std::span<const size_t> vocabularies() const { return vocabularies_; }
  // Of all the runners.
  [[nodiscard]] int64_t rows() const;

  // Each of these two does what PromptCache does, in every context that it concerns.
  bool DropKept();
  bool Publish(const ModelRunner& runner, std::span<const Slot> slots);

 private:
  std::vector<size_t> vocabularies_;
  std::vector<Runner> runners_;
  std::deque<PromptCache> prompts_;  // They come after the runners, to which they release slots.
};

}  // namespace decodelab
