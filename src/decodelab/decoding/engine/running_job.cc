#include "decodelab/decoding/engine/running_job.h"

#include <algorithm>
#include <iterator>

#include "decodelab/base/errors.h"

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

int64_t JobBytes(const Job& job) {
  constexpr size_t kCallbackBytes = 192;
  size_t bytes = job.tokens.size() * (sizeof(Token) + sizeof(std::shared_ptr<void>));
  for (const SetRequest& request : job.sets) {
    bytes += sizeof request + kCallbackBytes + request.reference.size() * sizeof(Token);
  }
  return static_cast<int64_t>(bytes);
}

RunningJob::RunningJob(Assignment assignment, ModelRunner& runner, PromptCache& prompts,
                       std::span<const std::string> pieces)
    : number_(assignment.number),
      bytes_(JobBytes(assignment.job)),
      new_prompt_tokens_(assignment.job.tokens.size() - assignment.prompt.shared_earlier),
      shared_positions_(std::max(assignment.prompt.shared_earlier, assignment.prompt.shared_later)),
      first_read_position_(FirstReadPosition(assignment.job)),
      tokens_(std::move(assignment.job.tokens)),
      pieces_(pieces),
      tree_(runner, prompts.Add(tokens_, assignment.prompt)) {
  if (assignment.job.prepare) assignment.job.prepare(assignment.job.sets);
  std::ranges::move(assignment.job.sets, std::back_inserter(unstarted_));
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
  Job job{tokens_};
  std::ranges::move(std::exchange(unstarted_, {}), std::back_inserter(job.sets));
  return job;
}

bool RunningJob::HasGrants() const {
  return std::ranges::any_of(sets_, [](const auto& set) { return !set->granted().empty(); });
}

std::span<const std::shared_ptr<PromptNode>> RunningJob::UnreadPromptNodes() const {
  const size_t first = std::min(shared_positions_, first_read_position_);
  return std::span(tree_.prompt()).subspan(first, first_read_position_ - first);
}

}  // namespace decodelab
