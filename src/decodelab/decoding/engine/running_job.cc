#include "decodelab/decoding/engine/running_job.h"

#include <algorithm>
#include <iterator>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

// The first position of a prompt whose outputs one of the job's sets may read.
size_t FirstReadPosition(const Job& job, size_t context) {
  if (context > 0) return std::max<size_t>(1, job.PromptIn(context).size()) - 1;
  size_t first = job.tokens.size();
  for (const SetRequest& request : job.sets) {
    if (request.config->strategy.needs_hidden) return 0;
    first = std::min(first, request.prompt_length - 1);
  }
  return first;
}

std::vector<PromptNodes> AddPrompts(const Assignment& assignment, Contexts& contexts) {
  std::vector<PromptNodes> prompts;
  prompts.reserve(contexts.size());
  for (size_t c = 0; c < contexts.size(); ++c) {
    prompts.push_back(contexts.prompts(c).Add(assignment.job.PromptIn(c), assignment.prompts[c]));
  }
  return prompts;
}

}  // namespace

int64_t JobBytes(const Job& job) {
  constexpr size_t kCallbackBytes = 192;
  size_t bytes = 0;
  for (size_t context = 0; context < job.contexts(); ++context) {
    bytes += job.PromptIn(context).size() * (sizeof(Token) + sizeof(std::shared_ptr<void>));
  }
  for (const SetRequest& request : job.sets) {
    bytes += sizeof request + kCallbackBytes + request.reference.size() * sizeof(Token);
  }
  return static_cast<int64_t>(bytes);
}

RunningJob::RunningJob(Assignment assignment, Contexts& contexts,
                       std::span<const std::string> pieces)
    : number_(assignment.number),
      bytes_(JobBytes(assignment.job)),
      contexts_(contexts),
      pieces_(pieces),
      tree_(AddPrompts(assignment, contexts), contexts.vocabularies()) {
  Job& job = assignment.job;
  for (size_t context = 0; context < job.contexts(); ++context) {
    const auto& [positions, shared_earlier, shared_later] = assignment.prompts[context];
    new_prompt_tokens_ = std::max(new_prompt_tokens_, positions.size() - shared_earlier);
    const size_t first_read = FirstReadPosition(job, context);
    const size_t first_unread = std::min(std::max(shared_earlier, shared_later), first_read);
    unread_.push_back(
        std::span(tree_.prompt(context)).subspan(first_unread, first_read - first_unread));
  }
  if (job.prepare) job.prepare(job.sets);
  std::ranges::move(job.sets, std::back_inserter(unstarted_));
  prompts_ = {.tokens = std::move(job.tokens), .others = std::move(job.others)};
}

const RunningSet& RunningJob::StartSet(size_t expected_length) {
  sets_.push_back(
      std::make_unique<RunningSet>(std::move(unstarted_.front()), tree_, expected_length, pieces_));
  unstarted_.pop_front();
  sets_.back()->Resume();
  return *sets_.back();
}

void RunningJob::RestartLastSet() {
  unstarted_.push_front(sets_.back()->TakeRequest());
  sets_.pop_back();
}

void RunningJob::GiveUp(const RunningSet& set, const std::string& message) {
  const auto place = std::ranges::find(sets_, &set, &std::unique_ptr<RunningSet>::get);
  const SetRequest request = (*place)->TakeRequest();
  sets_.erase(place);
  if (!request.too_large) throw UserError(message);
  request.too_large(message);
}

void RunningJob::DropFinishedSets() {
  std::erase_if(sets_, [](const std::unique_ptr<RunningSet>& set) { return set->done(); });
}

Job RunningJob::TakeUnfinished() {
  while (!sets_.empty()) RestartLastSet();
  Job job = prompts_;
  std::ranges::move(std::exchange(unstarted_, {}), std::back_inserter(job.sets));
  return job;
}

bool RunningJob::HasGrants() const {
  return std::ranges::any_of(sets_, [](const auto& set) { return !set->granted().empty(); });
}

bool RunningJob::AllocatePrompts(std::vector<ContextSlot>& slots) {
  for (; !has_prompts(); ++allocated_prompts_) {
    const size_t context = allocated_prompts_;
    if (!contexts_.prompts(context).Allocate(tree_.prompt(context), slots)) return false;
    for (const auto& each : unread_[context]) each->runner.SkipOutputs(each->node->slot);
  }
  return true;
}

}  // namespace decodelab
