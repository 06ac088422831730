#include "decodelab/decoding/engine/running_set.h"

#include <algorithm>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/decoding/engine/set_memory.h"
#include "decodelab/decoding/engine/to_sample.h"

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
  state->is_budgeted = dead_end.is_budgeted;
  state->finish = Finish::kFailed;
  return Prefix(state);
}

size_t LimitInAllContexts(const GenerationConfig& config, size_t prompt_length, const Tree& tree) {
  size_t limit = config.LimitAfter(prompt_length);
  for (const auto& [context, length] : config.other_context_lengths) {
    limit = std::min(limit, length - tree.prompt(context).size());
  }
  return limit;
}

}  // namespace

RunningSet::RunningSet(SetRequest request, Tree& tree, size_t expected_length,
                       std::span<const std::string> pieces)
    : request_(std::move(request)),
      tree_(tree),
      prompt_(tree.prompt()[request_.prompt_length - 1]->node),
      limit_(LimitInAllContexts(config(), request_.prompt_length, tree)),
      pieces_(pieces),
      charged_length_(config().LeastLengthAfter(request_.prompt_length)),
      bytes_(SetBytes(config(), charged_length_)),
      expected_bytes_(SetBytes(config(), expected_length)) {
  const auto state = std::make_shared<Prefix::State>();
  if (limit_ == 0) state->finish = Finish::kLength;
  state->is_budgeted = config().thinking_budget && !PromptEndsThought();
  if (constraint().start) Constrain(*state, constraint().start);
  root_ = Prefix(state);
}

void RunningSet::Resume() {
  if (waiting_ != nullptr) {
    std::exchange(waiting_, nullptr)->resume.resume();
  } else {
    task_ = config().strategy.run(*this);
    task_->await_suspend(std::noop_coroutine());
  }
  if (task_.value().await_ready()) Deliver(task_->await_resume());
}

void RunningSet::Submit(Request& request) {
  waiting_ = &request;
  ChargeForLength();
}

// Unrolled sequences hold only the tokens that were drawn. Any others may be copies of the longest.
void RunningSet::ChargeForLength() {
  const size_t sets = CeilDiv(width(), config().width);
  if (charged_length_ == limit_ && sets == charged_sets_) return;
  size_t length = 0;
  if (config().strategy.unrolls) {
    length = CeilDiv(visits_ + waiting().size() + given_tokens_, width());
  } else {
    for (const Prefix& prefix : waiting()) length = std::max(length, prefix.length() + 1);
  }
  if (length <= charged_length_ && sets == charged_sets_) return;
  charged_length_ = std::clamp(length + length / 8, charged_length_, limit_);
  charged_sets_ = sets;
  bytes_ = Times(sets, SetBytes(config(), charged_length_));
}

void RunningSet::Resolve() {
  const Prefix::State* previous = nullptr;
  for (const Prefix& prefix : granted()) {
    const Prefix::State& state = prefix.state();
    Assert(state.length <= limit_, "a strategy stays within max_new_tokens");
    if (!state.node || state.node->evicted) {
      // In a chain of prefixes, each one token longer, the search for a node starts from the last
      // one found. Starting from the prompt would take quadratic time.
      const bool follows =
          previous != nullptr && state.last && state.last->previous == previous->last;
      state.node = follows ? previous->node : prompt_;
    }
    const size_t missing = prompt_->depth + state.length - state.node->depth;
    state.node = tree_.Descend(state.node, state.LastTokens(missing));
    previous = &state;
  }
}

void RunningSet::AllocateSuccessor(size_t index, std::vector<ContextSlot>& slots) const {
  if (waiting_->successor == nullptr) return;
  const Prefix::State& next = (*waiting_->successor)(index).state();
  if (next.finish) return;
  next.node = tree_.Descend(waiting()[index].state().node, {&next.last->candidate.token, 1});
  for (const size_t context : config().contexts) tree_.Allocate(*next.node, context, slots);
}

double RunningSet::RecordStep() {
  for (const Prefix& prefix : granted()) {
    if (prefix.length() > 0) visited_.push_back(prefix.id());
  }
  if (visited_.size() > 2 * distinct_visited_) RemoveRepeatedVisits();
  const double effort_before = Effort();
  visits_ += granted().size();
  ++steps_;
  return Effort() - effort_before;
}

void RunningSet::RemoveRepeatedVisits() {
  std::ranges::sort(visited_);
  visited_.erase(std::ranges::unique(visited_).begin(), visited_.end());
  distinct_visited_ = visited_.size();
}

double RunningSet::Effort() const {
  return std::min(MostEffort(config(), prompt_length()), static_cast<double>(visits_));
}

void RunningSet::SaveSequence(size_t index, const Prefix& sequence, size_t rows) {
  if (!keeps_sequences() || sequence.length() <= kLongLength) return;
  SetResult alone{.samples = {}, .model_rows = static_cast<int64_t>(rows)};
  alone.samples.push_back(ToSample(sequence, Text(sequence), config()));
  request_.keeper->Keep(index, alone);
}

bool RunningSet::RestoreSequence(size_t index, const Prefix& start) {
  ++unrolled_;
  given_tokens_ += start.length();
  if (!keeps_sequences()) return false;
  std::optional<SetResult> kept = request_.keeper->Find(index);
  if (!kept) return false;
  const Sample& sample = restored_[index] = std::move(kept->samples.at(0));
  given_tokens_ += sample.tokens.size();
  uint64_t id = root_.id();
  for (int64_t i = 0; i < kept->model_rows; ++i) {
    id = Chain(id, sample.tokens.at(i));
    visited_.push_back(id);
  }
  return true;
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
  state->is_budgeted = parent.is_budgeted && !EndsThoughtInTime(*state);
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
  const size_t room = LimitOf(state) - state.length;
  TokenMask allowed = [&] {
    if (config().ends_in_time) return text.EndingWithin(room);
    return config().strategy.aim == Aim::kExact ? text.AllowedWithin(room) : text.Allowed();
  }();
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

// A model may pad its vocabulary beyond the tokenizer's.
std::string_view RunningSet::Piece(Token token) const {
  if (token < 0 || std::cmp_greater_equal(token, pieces_.size())) return "";
  return pieces_[token];
}

std::string RunningSet::Bytes(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) bytes += Piece(token);
  return bytes;
}

std::string RunningSet::Tail(const Prefix::State& state, size_t bytes) const {
  std::string tail;
  for (const Link* link = state.last.get(); link != nullptr && tail.size() < bytes;
       link = link->previous.get()) {
    tail.insert(0, Piece(link->candidate.token));
  }
  return tail;
}

bool RunningSet::Completes(const Prefix::State& state, std::string_view text) const {
  if (!state.last || text.empty()) return false;
  const size_t wanted = Piece(state.last->candidate.token).size() + text.size() - 1;
  const std::string tail = Tail(state, wanted);
  return tail.find(text, tail.size() - std::min(tail.size(), wanted)) != std::string::npos;
}

size_t RunningSet::LimitOf(const Prefix::State& state) const {
  if (!state.is_budgeted) return limit_;
  const ThinkingBudget& budget = config().thinking_budget.value();
  if (state.length < budget.tokens || budget.answer_tokens == 0) return limit_;
  return std::min(limit_, budget.tokens + budget.force.size() + budget.answer_tokens);
}

// A chat template that is told not to think writes an empty thought, and so leaves none to limit.
bool RunningSet::PromptEndsThought() const {
  const std::string prompt = Bytes(prompt_->Tokens());
  const auto is_at_end = [&](const std::string& end) { return Trim(prompt).ends_with(end); };
  return std::ranges::any_of(config().thinking_budget.value().ends, is_at_end);
}

bool RunningSet::EndsThoughtInTime(const Prefix::State& state) const {
  const ThinkingBudget& budget = config().thinking_budget.value();
  const auto completes = [&](const std::string& end) { return Completes(state, end); };
  return state.length <= budget.tokens && std::ranges::any_of(budget.ends, completes);
}

std::optional<Finish> RunningSet::Ending(const Prefix::State& state) const {
  if (std::ranges::count(config().end_tokens, state.last->candidate.token) > 0) return Finish::kEos;
  for (const std::string& stop : config().stop_strings) {
    if (Completes(state, stop)) return Finish::kStop;
  }
  if (config().stop_predicate) {
    const std::vector<Token> tokens = state.LastTokens(state.length);
    if (config().stop_predicate(tokens, Bytes(tokens))) return Finish::kStop;
  }
  if (state.length >= LimitOf(state)) return Finish::kLength;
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
  const bool is_cut = prefix.state().finish == Finish::kLength &&
                      IsCutAt(config().max_new_tokens, config().settings);
  return reader.Read(Text(prefix), is_cut, context);
}

void RunningSet::Deliver(Prefixes sequences) {
  SetResult result;
  RemoveRepeatedVisits();
  result.model_rows =
      static_cast<int64_t>(reported_rows_.value_or(distinct_visited_) * config().rows_per_prefix);
  result.outcome = outcome_;
  if (config().strategy.aim == Aim::kApproximate) result.outcome.drawn_tokens = visits_;
  result.samples.reserve(sequences.size());
  for (Prefix& prefix : sequences) {
    if (auto restored = restored_.extract(result.samples.size())) {
      result.samples.push_back(std::move(restored.mapped()));
      continue;
    }
    const ConstraintState::Pointer& cut_short = prefix.state().constraint;
    const bool allowed = !cut_short || cut_short->accepts();
    if (!allowed) prefix = Failed(prefix.state());
    result.samples.push_back(ToSample(prefix, Text(prefix), config()));
    generated_tokens_ += static_cast<int64_t>(prefix.length());
    prefix = {};  // The next sample can use its memory.
  }
  visited_ = std::vector<uint64_t>();
  sequences = Prefixes();

  // The allocator keeps freed memory for the thread that freed it, so a large set returns it to the
  // system.
  constexpr int64_t kLargeSetBytes = 8 << 20;
  const bool large =
      bytes_ >= kLargeSetBytes ||
      SetBytes(config(), charged_length_, std::min(distinct_visited_, config().most_visits())) >=
          kLargeSetBytes;
  if (large) ReturnFreedMemory();
  request_.done(std::move(result));
  if (large) ReturnFreedMemory();
}

}  // namespace decodelab
