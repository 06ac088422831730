// What workers share of their prompts, so that a common start goes through the model once.
#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "decodelab/model/model.h"

namespace decodelab {

// One position of all the prompts that are equal up to it. The first worker to need it claims it,
// computes it and publishes the result, which the others then adopt.
class PromptPosition {
 public:
  // `count` says how many positions exist. Each takes one node of the budget.
  explicit PromptPosition(std::atomic<size_t>& count) : count_(count) { ++count_; }
  PromptPosition(const PromptPosition&) = delete;
  PromptPosition& operator=(const PromptPosition&) = delete;
  ~PromptPosition() {
    result_.reset();  // The memory must be free before a job may count on it.
    --count_;
  }

  // True for the first caller only.
  bool Claim() { return !claimed_.exchange(true); }
  void Publish(SharedPosition result) {
    result_ = std::move(result);
    published_ = true;
  }

  [[nodiscard]] bool published() const { return published_; }
  // Read it only once it is published. It is null if the runners cannot share.
  [[nodiscard]] const SharedPosition& result() const { return result_; }

 private:
  std::atomic<size_t>& count_;
  std::atomic<bool> claimed_{false};
  std::atomic<bool> published_{false};
  SharedPosition result_;
};

// A job's prompt, and how much of its start it has in common with earlier jobs and with later ones.
struct SharedPrompt {
  std::vector<std::shared_ptr<PromptPosition>> positions{};  // One for each token.
  size_t shared_earlier = 0;
  size_t shared_later = 0;
};

}  // namespace decodelab
