// The prompts of one worker's jobs in one context. Where they start alike they have the same nodes.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "decodelab/decoding/engine/node.h"
#include "decodelab/decoding/engine/prompt_position.h"

namespace decodelab {

// A prompt's position as one worker holds it. Its slot is released with its last holder.
struct PromptNode {
  PromptNode(ModelRunner& runner, std::shared_ptr<PromptPosition> position, NodeRef node)
      : runner(runner), position(std::move(position)), node(std::move(node)) {}
  PromptNode(const PromptNode&) = delete;
  PromptNode& operator=(const PromptNode&) = delete;
  ~PromptNode();

  ModelRunner& runner;
  std::shared_ptr<PromptPosition> position;
  NodeRef node;
};

// One for each token of a prompt.
using PromptNodes = std::vector<std::shared_ptr<PromptNode>>;

class PromptCache {
 public:
  PromptCache(size_t context, ModelRunner& runner) : context_(context), runner_(runner) {}

  [[nodiscard]] ModelRunner& runner() const { return runner_; }

  // The nodes of the next job's prompt. Those that later jobs need are kept until the next call.
  PromptNodes Add(std::span<const Token> tokens, const SharedPrompt& prompt);
  // Lets go of the nodes kept for a later job, and returns whether there were any.
  bool DropKept() { return !std::exchange(kept_, {}).empty(); }

  // Gives slots to a prompt's nodes, and appends those that must be computed, parents first. It
  // returns false if another worker is computing a part of the prompt; try again after that.
  // The caller must compute the slots without waiting for another worker, so workers cannot
  // deadlock.
  bool Allocate(const PromptNodes& prompt, std::vector<ContextSlot>& slots);
  // Takes the slots that have been computed, in their order, and offers the prompts' to the other
  // workers. It returns whether there were any.
  bool Publish(std::span<const Slot> slots);

 private:
  size_t context_;
  ModelRunner& runner_;
  PromptNodes kept_;
  std::deque<const PromptNode*> claimed_;  // Not yet published, in the order of their slots.
};

}  // namespace decodelab
