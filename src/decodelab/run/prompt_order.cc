#include "decodelab/run/prompt_order.h"

#include <algorithm>
#include <set>

#include "decodelab/decoding/engine/work.h"

namespace decodelab {
namespace {

std::span<const Token> TokensOf(const SetIndex& index, const PromptId& id, size_t context) {
  return index.inputs[id.input].prompts[id.prompt].TokensIn(context);
}

class PromptsSoFar {
 public:
  // Returns the longest start that it shares with another. That is one of its neighbours by tokens.
  size_t Add(std::span<const Token> prompt) {
    const auto added = sorted_.insert(prompt);
    size_t shared = added == sorted_.begin() ? 0 : CommonStart(prompt, *std::prev(added));
    if (std::next(added) != sorted_.end()) {
      shared = std::max(shared, CommonStart(prompt, *std::next(added)));
    }
    return shared;
  }

 private:
  struct ByTokens {
    bool operator()(std::span<const Token> a, std::span<const Token> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  std::multiset<std::span<const Token>, ByTokens> sorted_;
};

// The most positions that are kept at once for later prompts.
size_t MostKept(const SetIndex& index, std::span<const PromptId> order, size_t contexts) {
  size_t most = 0;
  for (size_t context = 0; context < contexts; ++context) {
    size_t kept = 0;
    for (const SharedStart& start : FindSharedStarts(index, order, context)) {
      kept = kept + start.later - start.earlier;
      most = std::max(most, kept);
    }
  }
  return most;
}

// The order of the files may cost a small part of the cache, and no more than a batch of short
// replies and a few prompts take in any case.
size_t RoomForKeptStarts(const Plan& plan, size_t model) {
  size_t longest_limit = 0;
  size_t prompts = 0;
  for (size_t i = 0; i < plan.set_index.inputs.size(); ++i) {
    if (plan.set_index.inputs[i].model != model) continue;
    prompts += 2 * plan.LongestPrompt(i);
    for (const size_t cell : plan.CellsOf(i)) {
      longest_limit = std::max(longest_limit, plan.configs[cell].max_new_tokens);
    }
  }
  if (!plan.JointInfo(model).shares_positions) return 0;
  return std::min(plan.budgets[model].nodes / 8,
                  kFullBatch * std::min(longest_limit, 2 * kLongLength) + prompts);
}

}  // namespace

std::vector<PromptId> OrderPrompts(const Plan& plan, const Shard& shard, size_t model) {
  const SetIndex& index = plan.set_index;
  std::vector<PromptId> order;
  for (size_t i = 0; i < index.inputs.size(); ++i) {
    if (index.inputs[i].model != model) continue;
    for (size_t p = shard.index; p < index.inputs[i].prompts.size(); p += shard.count) {
      order.push_back({i, p});
    }
  }
  std::ranges::stable_sort(order, {}, &PromptId::prompt);
  if (plan.resources.kv_cache &&
      MostKept(index, order, plan.ContextsOf(model).size()) > RoomForKeptStarts(plan, model)) {
    std::ranges::stable_sort(order, [&](const PromptId& a, const PromptId& b) {
      return std::ranges::lexicographical_compare(TokensOf(index, a, 0), TokensOf(index, b, 0));
    });
  }
  return order;
}

std::vector<SharedStart> FindSharedStarts(const SetIndex& index, std::span<const PromptId> order,
                                          size_t context) {
  std::vector<SharedStart> starts(order.size());
  PromptsSoFar forwards;
  PromptsSoFar backwards;
  for (size_t i = 0; i < order.size(); ++i) {
    const size_t from_end = order.size() - 1 - i;
    starts[i].earlier = forwards.Add(TokensOf(index, order[i], context));
    starts[from_end].later = backwards.Add(TokensOf(index, order[from_end], context));
  }
  return starts;
}

}  // namespace decodelab
