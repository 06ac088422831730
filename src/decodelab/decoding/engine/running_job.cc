#include "decodelab/decoding/engine/running_job.h"

#include <algorithm>

namespace decodelab {
namespace {

// The first position of the prompt whose outputs one of the job's sets may read.
size_t FirstReadPosition(const Job& job) {
  size_t first = job.tokens.size();
  for (const SetRequest& request : job.sets) {
    if (request.config->strategy.needs_hidden) return 0;
    first = std::min(first, request.prompt_length - 1);
  }
  return first;
}

}  // namespace

RunningJob::RunningJob(Assignment assignment, ModelRunner& runner, PromptCache& prompts,
                       Dispatcher& dispatcher, std::span<const std::string> pieces)
    : job_(std::move(assignment.job)),
      new_prompt_tokens_(job_.tokens.size() - assignment.prompt.common_with_previous),
      shared_positions_(
          std::max(assignment.prompt.common_with_previous, assignment.prompt.common_with_next)),
      first_read_position_(FirstReadPosition(job_)),
      allocated_(assignment.memory),
      reserved_(MemoryOfJob(job_)),
      dispatcher_(dispatcher),
      pieces_(pieces),
      tree_(std::make_unique<Tree>(runner, prompts.Add(job_.tokens, assignment.prompt))) {}

RunningJob::~RunningJob() {
  // The memory must really be free before the dispatcher allocates it to another job.
  sets_.clear();
  tree_.reset();
  dispatcher_.Free(allocated_);
}

std::span<const std::shared_ptr<PromptNode>> RunningJob::UnreadPromptNodes() const {
  const size_t first = std::min(shared_positions_, first_read_position_);
  return std::span(tree_->prompt()).subspan(first, first_read_position_ - first);
}

bool RunningJob::TryToAllocate(const Memory& wanted) {
  if (allocated_.Covers(wanted)) return true;
  const Memory lacking{wanted.nodes - std::min(wanted.nodes, allocated_.nodes),
                       wanted.bytes - std::min(wanted.bytes, allocated_.bytes)};
  allocated_ += dispatcher_.Allocate(lacking);
  return allocated_.Covers(wanted);
}

void RunningJob::Admit() {
  // Sets that start together reach their shared nodes in the same step, and so share the output
  // layer too. So the next sets wait until most of the running ones are done.
  if (live_ > kMostLiveInJob / 8) return;
  while (started_ < job_.sets.size() && live_ < kMostLiveInJob) {
    const GenerationConfig& config = *job_.sets[started_].config;
    size_t max_live = config.preferred_live();
    Memory wanted = reserved_;
    wanted += MemoryOfSet(config, max_live);
    if (!TryToAllocate(wanted)) {
      if (!sets_.empty()) return;
      // No set will end and make room, so this one runs with as many sequences as fit.
      const size_t free_nodes = allocated_.nodes - std::min(allocated_.nodes, reserved_.nodes);
      const size_t nodes_per_sequence = std::max<size_t>(1, config.Nodes(1));
      max_live = std::clamp(free_nodes / nodes_per_sequence, config.fewest_live(), max_live);
    }
    Start(std::move(job_.sets[started_]), max_live);
    ++started_;
  }
}

void RunningJob::Start(SetRequest request, size_t max_live) {
  reserved_ += MemoryOfSet(*request.config, max_live);
  live_ += max_live;
  NodeRef prompt = tree_->prompt()[request.prompt_length - 1]->node;
  sets_.push_back(std::make_unique<RunningSet>(std::move(request), *tree_, std::move(prompt),
                                               max_live, pieces_));
  sets_.back()->Resume();
}

void RunningJob::Resolve() {
  for (const auto& set : sets_) set->Resolve();
  if (TryToAllocate({.nodes = tree_->size()})) return;
  // Each eviction walks the whole tree, so it frees more than this step needs.
  tree_->Evict(tree_->size() - allocated_.nodes + allocated_.nodes / 8);
}

void RunningJob::Retire() {
  for (const auto& set : sets_) {
    if (!set->done()) continue;
    reserved_ -= MemoryOfSet(set->config(), set->max_live());
    live_ -= set->max_live();
  }
  std::erase_if(sets_, [](const std::unique_ptr<RunningSet>& set) { return set->done(); });
}

}  // namespace decodelab
