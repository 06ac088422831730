#include "decodelab/engine/running_job.h"

#include <algorithm>

namespace decodelab {

RunningJob::RunningJob(Assignment assignment, ModelRunner& runner, Dispatcher& dispatcher,
                       std::span<const std::string> pieces)
    : job_(std::move(assignment.job)),
      held_(assignment.nodes),
      reserved_(job_.tokens.size()),
      dispatcher_(dispatcher),
      pieces_(pieces),
      tree_(std::make_unique<Tree>(runner)),
      prompt_(tree_->Descend(nullptr, job_.tokens)) {}

RunningJob::~RunningJob() {
  sets_.clear();
  tree_.reset();  // The slots are free before another job may count on them.
  dispatcher_.Return(held_);
}

void RunningJob::Grow(size_t nodes) {
  if (nodes > held_) held_ += dispatcher_.Borrow(nodes - held_);
}

void RunningJob::Admit() {
  // Sets that start together reach their shared nodes together, and so share the output layer too.
  if (lanes_ > kWaveLanes / 8) return;
  for (; started_ < job_.sets.size() && lanes_ < kWaveLanes; ++started_) {
    SetRequest& order = job_.sets[started_];
    const GenerationConfig& config = *order.config;
    size_t lanes = PreferredLanes(config);
    Grow(reserved_ + config.Nodes(lanes));
    if (reserved_ + config.Nodes(lanes) > held_) {
      if (!sets_.empty()) return;
      const size_t room =
          (held_ - std::min(held_, reserved_)) / std::max<size_t>(1, config.Nodes(1));
      lanes = std::max(config.fewest_lanes(), room);
    }
    reserved_ += config.Nodes(lanes);
    lanes_ += lanes;
    NodeRef prompt =
        order.prompt_length == job_.tokens.size()
            ? prompt_
            : tree_->Descend(nullptr, std::span(job_.tokens).first(order.prompt_length));
    sets_.push_back(
        std::make_unique<RunningSet>(std::move(order), *tree_, std::move(prompt), lanes, pieces_));
    sets_.back()->Resume();
  }
}

void RunningJob::Resolve() {
  for (const auto& set : sets_) set->Resolve();
  Grow(tree_->size());
  // Each eviction walks the tree, so it frees more than is needed now.
  if (tree_->size() > held_) tree_->Evict(tree_->size() - held_ + held_ / 8);
}

void RunningJob::Retire() {
  std::erase_if(sets_, [&](const std::unique_ptr<RunningSet>& set) {
    if (!set->done()) return false;
    reserved_ -= set->config().Nodes(set->lanes());
    lanes_ -= set->lanes();
    return true;
  });
}

}  // namespace decodelab
