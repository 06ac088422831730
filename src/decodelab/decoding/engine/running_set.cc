#include "decodelab/decoding/engine/running_set.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/decoding/engine/set_memory.h"

namespace decodelab {
namespace {

// `constraint` is the state of the prefix's text, or null if the constraint has refused it.
void Constrain(Prefix::State& state, ConstraintState::Pointer constraint) {
  if (!constraint || (state.finish && !constraint->accepts())) state.finish = Finish::kFailed;
  if (!state.finish) state.constraint = std::move(constraint);
}

Prefix Failed(const Prefix::State& dead_end) {
  const auto state = std::make_shared<Prefix::State>();
  state->last = dead_end.last;
  state->length = dead_end.length;
  state->logprob = dead_end.logprob;
  state->log_target = dead_end.log_target;
  state->id = dead_end.id;
  state->finish = Finish::kFailed;
  return Prefix(state);
}

}  // namespace

RunningSet::RunningSet(SetRequest request, Tree& tree, NodeRef prompt, size_t max_live,
                       std::span<const std::string> pieces)
    : request_(std::move(request)),
      tree_(tree),
      prompt_(std::move(prompt)),
      limit_(config().LimitAfter(request_.prompt_length)),
      max_live_(max_live),
      pieces_(pieces) {
  const auto state = std::make_shared<Prefix::State>();
  if (limit_ == 0) state->finish = Finish::kLength;
  if (constraint().start) Constrain(*state, constraint().start);
  root_ = Prefix(state);
}

void RunningSet::Resume() {
  if (waiting_ != nullptr && config().strategy.most_visits) {
    for (const Prefix& prefix : waiting()) prefix.state().node.reset();
  }
  waiting_ = nullptr;
  if (task_) {
    resume_.resume();
  } else {
    task_ = config().strategy.run(*this);
    task_->await_suspend(std::noop_coroutine());
  }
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
    Assert(state.length <= limit_, "a strategy stays within max_new_tokens");
    if (!state.node) {
      // In a chain of prefixes, each one token longer, the search for a node starts from the last
      // one found. Starting from the prompt would take quadratic time.
      const bool follows =
          previous != nullptr && state.last && state.last->previous == previous->last;
      state.node = follows ? previous->node : prompt_;
    }
    const size_t missing = prompt_->depth + state.length - state.node->depth;
    state.node = tree_.Descend(state.node, state.LastTokens(missing));
    if (state.length > 0) visited_.push_back(state.id);
    previous = &state;
  }
  visits_ += waiting().size();
  if (visited_.size() > 2 * distinct_visited_) RemoveRepeatedVisits();
}

void RunningSet::RemoveRepeatedVisits() {
  std::ranges::sort(visited_);
  visited_.erase(std::ranges::unique(visited_).begin(), visited_.end());
  distinct_visited_ = visited_.size();
}

double RunningSet::TakeEffort() {
  const double all = Effort(config());
  const double spent = done() ? all : std::min(all, static_cast<double>(visits_));
  const double untaken = spent - effort_taken_;
  effort_taken_ = spent;
  return untaken;
}

Noise RunningSet::noise(std::string_view purpose) const {
  uint64_t label = 0;
  for (const unsigned char c : purpose) label = Chain(label, c);
  return request_.noise.Fork(label);
}

Prefix RunningSet::Extend(const Prefix& prefix, const Candidate& next) const {
  const Prefix::State& parent = prefix.state();
  if (next.token == kNoToken) return Failed(parent);
  const double log_target = parent.notes.LogTarget(next);
  Candidate recorded = next;
  if (config().strategy.aim != Aim::kStepByStep) recorded.logprob = log_target / config().power;

  const auto state = std::make_shared<Prefix::State>();
  state->last = std::make_shared<const Link>(parent.last, recorded, parent.notes.record,
                                             parent.notes.log_kept);
  state->length = parent.length + 1;
  state->logprob = parent.logprob + next.logprob;
  state->log_target = parent.log_target + log_target;
  state->id = Chain(parent.id, next.token);
  state->finish = Ending(*state);
  if (constraint().start) {
    const bool adds_text = parent.constraint && state->finish != Finish::kEos;
    Constrain(*state, adds_text ? parent.constraint->After(next.token) : parent.constraint);
  }
  if (!state->finish) state->node = parent.node;
  return Prefix(state);
}

TokenMask RunningSet::AllowedAfter(const Prefix::State& state) const {
  const ConstraintState& text = *state.constraint;
  const StopTokens& stop_tokens = *constraint().stop_tokens;
  const size_t room = limit_ - state.length;
  TokenMask allowed =
      config().strategy.aim == Aim::kExact ? text.AllowedWithin(room) : text.Allowed();
  if (allowed.size() != stop_tokens.vocabulary()) {
    Refuse("a constraint gave a mask of {} tokens, but the model has {}", allowed.size(),
           stop_tokens.vocabulary());
  }

  if (room == 1 || !config().stop_strings.empty()) {
    TokenMask ending = allowed;
    if (room > 1) ending &= stop_tokens.After(Tail(state, stop_tokens.tail_bytes()));
    ending -= text.Completing(ending);
    allowed -= ending;
  }
  for (const Token token : config().end_tokens) {
    if (token < 0 || std::cmp_greater_equal(token, allowed.size())) continue;
    allowed.Remove(token);
    if (text.accepts()) allowed.Add(token);
  }
  return allowed;
}

void RunningSet::ReportOutcome(const SearchOutcome& outcome) {
  if (config().strategy.aim == Aim::kStepByStep) {
    Refuse("a strategy that calls ReportOutcome must set its aim");
  }
  outcome_ = outcome;
}

std::string RunningSet::Bytes(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) {
    // A model may pad its vocabulary beyond the tokenizer's.
    if (std::cmp_less(token, pieces_.size())) bytes += pieces_[token];
  }
  return bytes;
}

std::string RunningSet::Tail(const Prefix::State& state, size_t bytes) const {
  std::string tail;
  for (const Link* link = state.last.get(); link != nullptr && tail.size() < bytes;
       link = link->previous.get()) {
    tail.insert(0, Bytes({&link->candidate.token, 1}));
  }
  return tail;
}

std::optional<Finish> RunningSet::Ending(const Prefix::State& state) const {
  if (std::ranges::count(config().end_tokens, state.last->candidate.token) > 0) return Finish::kEos;
  for (const std::string& stop : config().stop_strings) {
    // An earlier match would have ended the sequence, so only the tail can hold one.
    const size_t wanted = Bytes({&state.last->candidate.token, 1}).size() + stop.size() - 1;
    if (Tail(state, wanted).find(stop) != std::string::npos) return Finish::kStop;
  }
  if (config().stop_predicate) {
    const std::vector<Token> tokens = state.LastTokens(state.length);
    if (config().stop_predicate(tokens, Bytes(tokens))) return Finish::kStop;
  }
  if (state.length >= limit_) return Finish::kLength;
  return std::nullopt;
}

std::string RunningSet::Text(const Prefix& prefix) const {
  std::vector<Token> tokens = prefix.tokens();
  if (prefix.state().finish == Finish::kEos) tokens.pop_back();
  return RepairUtf8(Bytes(tokens));
}

std::optional<std::string> RunningSet::Answer(const Prefix& prefix) const {
  if (!config().answer_reader) Refuse("a strategy that calls Answer must set needs_answers");
  if (prefix.failed()) return std::nullopt;
  const AnswerReader& reader = *config().answer_reader;
  const ReplyContext context = reader.ContextOf(RepairUtf8(Bytes(prompt_->Tokens())), {},
                                                config().stop_strings, config().is_chat);
  const bool is_cut =
      prefix.state().finish == Finish::kLength && IsCutAt(prefix.state().length, config().settings);
  return reader.Read(Text(prefix), is_cut, context);
}

Sample RunningSet::ToSample(const Prefix& prefix) const {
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
  if (has_log_target()) {
    sample.log_target = prefix.log_target();
    if (config().strategy.aim == Aim::kStepByStep) {
      sample.log_weight = prefix.log_target() - prefix.logprob();
    } else {
      sample.log_weight = prefix.log_weight;
      sample.sampler_logprob = prefix.state().log_target / config().power;
    }
  }
  sample.tokens.reserve(links.size());
  sample.token_model_logprobs.reserve(links.size());
  sample.token_sampler_logprobs.reserve(links.size());
  if (config().record_top) sample.token_top_logprobs.emplace().reserve(links.size());
  for (const Link* link : links) {
    Assert(!config().records_positions() || link->record,
           "a strategy extends only prefixes that it visited");
    sample.tokens.push_back(link->candidate.token);
    sample.token_model_logprobs.push_back(link->candidate.model_logprob);
    sample.token_sampler_logprobs.push_back(link->candidate.logprob);
    sample.model_logprob += link->candidate.model_logprob;
    if (sample.token_top_logprobs) sample.token_top_logprobs->push_back(link->record->Top());
  }
  const auto record = [&](const std::string& name, auto value) {
    std::vector<double>& values = sample.token_records[name];
    values.clear();  // The model's output replaces a built-in record of the same name.
    values.reserve(links.size());
    for (const Link* link : links) values.push_back(value(*link));
  };
  if (config().record_entropy) record("entropy", [](const Link& l) { return l.record->entropy; });
  if (config().record_rank) record("rank", [](const Link& l) { return l.candidate.rank; });
  if (config().record_kept) record("log_kept", [](const Link& l) { return l.log_kept; });
  for (const auto& extra : config().record_extras) {
    record(extra.first, [&](const Link& l) { return l.record->extras[extra.second]; });
  }
  return sample;
}

void RunningSet::Deliver(Prefixes sequences) {
  SetResult result;
  RemoveRepeatedVisits();
  result.model_rows = static_cast<int64_t>(reported_rows_.value_or(distinct_visited_));
  result.outcome = outcome_;
  if (config().strategy.aim == Aim::kApproximate) result.outcome.drawn_tokens = visits_;
  result.samples.reserve(sequences.size());
  for (Prefix& prefix : sequences) {
    const ConstraintState::Pointer& cut_short = prefix.state().constraint;
    const bool allowed = !cut_short || cut_short->accepts();
    result.samples.push_back(ToSample(allowed ? prefix : Failed(prefix.state())));
    generated_tokens_ += static_cast<int64_t>(prefix.length());
    prefix = {};  // The next sample can use its memory.
  }
  visited_ = std::vector<uint64_t>();
  sequences = Prefixes();

  // The allocator keeps freed memory for the thread that freed it, so a large set returns it to the
  // system.
  constexpr int64_t kLargeSetBytes = 8 << 20;
  const bool large =
      SetBytes(config(), std::min(distinct_visited_, config().most_visits())) >= kLargeSetBytes;
  if (large) ReturnFreedMemory();
  request_.done(std::move(result));
  if (large) ReturnFreedMemory();
}

}  // namespace decodelab
