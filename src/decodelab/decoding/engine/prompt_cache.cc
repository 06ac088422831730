#include "decodelab/decoding/engine/prompt_cache.h"

namespace decodelab {

PromptNode::~PromptNode() {
  if (node->slot != kNoSlot) runner.Release(node->slot);
}

PromptNodes PromptCache::Add(std::span<const Token> tokens, const SharedPrompt& prompt) {
  PromptNodes nodes;
  nodes.reserve(tokens.size());
  Node* parent = nullptr;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (i < kept_.size() && kept_[i]->position == prompt.positions[i]) {
      nodes.push_back(kept_[i]);
    } else {
      NodeRef node = std::make_shared<Node>(parent, tokens[i]);
      nodes.push_back(std::make_shared<PromptNode>(runner_, prompt.positions[i], std::move(node)));
    }
    parent = nodes.back()->node.get();
  }
  kept_.assign(nodes.begin(), nodes.begin() + prompt.shared_later);
  return nodes;
}

bool PromptCache::Allocate(const PromptNodes& prompt, std::vector<ContextSlot>& slots) {
  for (const std::shared_ptr<PromptNode>& each : prompt) {
    Node& node = *each->node;
    if (node.slot != kNoSlot) continue;
    PromptPosition& position = *each->position;
    const bool claimed = position.Claim();
    if (!claimed && !position.published()) return false;

    node.slot = runner_.Add(node.parent == nullptr ? kNoSlot : node.parent->slot, node.token);
    if (claimed) claimed_.push_back(each.get());
    if (!claimed && position.result()) {
      runner_.Adopt(node.slot, position.result());
    } else {
      slots.push_back({context_, &runner_, node.slot});
    }
  }
  return true;
}

bool PromptCache::Publish(std::span<const Slot> slots) {
  bool any = false;
  for (const Slot slot : slots) {
    if (claimed_.empty() || claimed_.front()->node->slot != slot) continue;
    claimed_.front()->position->Publish(runner_.Share(slot));
    claimed_.pop_front();
    any = true;
  }
  return any;
}

}  // namespace decodelab
