#include "decodelab/engine/running_set.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"

namespace decodelab {

RunningSet::RunningSet(SetRequest order, Tree& tree, NodeRef prompt, size_t lanes,
                       std::span<const std::string> pieces)
    : order_(std::move(order)),
      tree_(tree),
      prompt_(std::move(prompt)),
      lanes_(lanes),
      pieces_(pieces) {
  const auto state = std::make_shared<Prefix::State>();
  if (config().max_new_tokens == 0) state->finish = Finish::kLength;
  root_ = Prefix(state);
}

void RunningSet::Resume() {
  if (!task_) {
    task_ = config().strategy.run(*this);
    resume_ = task_->await_suspend(std::noop_coroutine());
  }
  waiting_ = nullptr;
  resume_.resume();
  if (task_->await_ready()) Deliver(task_->await_resume());
}

void RunningSet::Request(const Prefixes& prefixes, const Visitor& visitor,
                         std::coroutine_handle<> resume) {
  waiting_ = &prefixes;
  visitor_ = &visitor;
  resume_ = resume;
}

void RunningSet::Resolve() {
  const Prefix::State* previous = nullptr;
  for (const Prefix& prefix : waiting()) {
    const Prefix::State& state = prefix.state();
    Assert(state.length <= config().max_new_tokens, "a strategy stays within max_new_tokens");
    if (!state.node) {  // Starting from the one before keeps a long chain linear.
      const bool follows =
          previous != nullptr && state.last && state.last->previous == previous->last;
      state.node = follows ? previous->node : prompt_;
    }
    const size_t missing = prompt_->depth + state.length - state.node->depth;
    state.node = tree_.Descend(state.node, state.LastTokens(missing));
    if (state.length > 0) visited_.push_back(state.id);
    previous = &state;
  }
}

double RunningSet::TakeEffort() {
  const double all = Effort(config());
  const double spent = done() ? all : std::min(all, static_cast<double>(visited_.size()));
  return spent - std::exchange(effort_taken_, spent);
}

Noise RunningSet::noise(std::string_view purpose) const {
  uint64_t label = 0;
  for (const unsigned char c : purpose) label = Chain(label, c);
  return order_.noise.Fork(label);
}

Prefix RunningSet::Extend(const Prefix& prefix, const Candidate& next) const {
  const Prefix::State& parent = prefix.state();
  const auto state = std::make_shared<Prefix::State>();
  state->last = std::make_shared<const Link>(parent.last, next, parent.notes);
  state->length = parent.length + 1;
  state->logprob = parent.logprob + next.logprob;
  state->id = Chain(parent.id, next.token);
  state->finish = Ending(*state);
  if (!state->finish) state->node = parent.node;
  return Prefix(state);
}

std::string RunningSet::Bytes(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) {
    // A model may pad its vocabulary beyond the tokenizer's.
    if (std::cmp_less(token, pieces_.size())) bytes += pieces_[token];
  }
  return bytes;
}

std::optional<Finish> RunningSet::Ending(const Prefix::State& state) const {
  const GenerationConfig& rules = config();
  if (std::ranges::count(rules.end_tokens, state.last->candidate.token) > 0) return Finish::kEos;
  for (const std::string& stop : rules.stop_strings) {
    // An earlier match would have ended the sequence, so only the tail can hold one.
    std::string tail;
    size_t wanted = 0;
    for (const Link* link = state.last.get(); link != nullptr; link = link->previous.get()) {
      tail.insert(0, Bytes({&link->candidate.token, 1}));
      if (link == state.last.get()) wanted = tail.size() + stop.size() - 1;
      if (tail.size() >= wanted) break;
    }
    if (tail.find(stop) != std::string::npos) return Finish::kStop;
  }
  if (rules.stop_predicate) {
    const std::vector<Token> tokens = state.LastTokens(state.length);
    if (rules.stop_predicate(tokens, Bytes(tokens))) return Finish::kStop;
  }
  if (state.length >= rules.max_new_tokens) return Finish::kLength;
  return std::nullopt;
}

std::string RunningSet::Text(const Prefix& prefix) const {
  std::vector<Token> tokens = prefix.tokens();
  if (prefix.state().finish == Finish::kEos) tokens.pop_back();
  return RepairUtf8(Bytes(tokens));
}

Sample RunningSet::ToSample(const Prefix& prefix) const {
  const GenerationConfig& rules = config();
  std::vector<const Link*> links;
  for (const Link* link = prefix.state().last.get(); link != nullptr; link = link->previous.get()) {
    links.push_back(link);
  }
  std::ranges::reverse(links);

  Sample sample;
  sample.text = Text(prefix);
  sample.finish = prefix.state().finish.value_or(Finish::kLength);
  sample.sampler_logprob = prefix.logprob();
  sample.gumbel = prefix.gumbel;
  if (rules.record_top) sample.token_top_logprobs.emplace();
  for (const Link* link : links) {
    Assert(!rules.takes_notes() || link->notes, "a strategy extends only prefixes that it visited");
    sample.tokens.push_back(link->candidate.token);
    sample.token_model_logprobs.push_back(link->candidate.model_logprob);
    sample.token_sampler_logprobs.push_back(link->candidate.logprob);
    sample.model_logprob += link->candidate.model_logprob;
    if (sample.token_top_logprobs) sample.token_top_logprobs->push_back(link->notes->top);
  }
  const auto record = [&](const std::string& name, auto value) {
    std::vector<double>& values = sample.token_records[name];
    for (const Link* link : links) values.push_back(value(*link));
  };
  if (rules.record_entropy) record("entropy", [](const Link& l) { return l.notes->entropy; });
  if (rules.record_rank) record("rank", [](const Link& l) { return l.candidate.rank; });
  for (const auto& extra : rules.record_extras) {
    record(extra.first, [&](const Link& l) { return l.notes->extras[extra.second]; });
  }
  return sample;
}

void RunningSet::Deliver(const Prefixes& sequences) {
  SetResult result;
  for (const Prefix& prefix : sequences) {
    result.samples.push_back(ToSample(prefix));
    generated_tokens_ += static_cast<int64_t>(prefix.length());
  }
  std::ranges::sort(visited_);
  result.model_rows = std::ranges::unique(visited_).begin() - visited_.begin();
  order_.done(std::move(result));
}

}  // namespace decodelab
