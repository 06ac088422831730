#include "decodelab/decoding/constraints/model_constraints.h"

#include <algorithm>
#include <set>
#include <utility>

#include "decodelab/api/options.h"
#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

constexpr size_t kStartsKept = 8;

// Two constraints at once. Each judges by itself whether the text can still be completed.
class BothStates : public ConstraintState {
 public:
  BothStates(Pointer first, Pointer second)
      : first_(std::move(first)), second_(std::move(second)) {}

  [[nodiscard]] bool accepts() const override { return first_->accepts() && second_->accepts(); }
  [[nodiscard]] TokenMask Allowed() const override {
    return Common(first_->Allowed(), second_->Allowed());
  }
  [[nodiscard]] Pointer After(Token token) const override {
    Pointer first = first_->After(token);
    Pointer second = first ? second_->After(token) : nullptr;
    return second ? std::make_shared<BothStates>(std::move(first), std::move(second)) : nullptr;
  }
  [[nodiscard]] TokenMask Completing(const TokenMask& among) const override {
    return second_->Completing(first_->Completing(among));
  }
  [[nodiscard]] TokenMask AllowedWithin(size_t room) const override {
    return Common(first_->AllowedWithin(room), second_->AllowedWithin(room));
  }
  [[nodiscard]] TokenMask EndingWithin(size_t room) const override {
    return Common(first_->EndingWithin(room), second_->EndingWithin(room));
  }
  [[nodiscard]] Strings Check(const Settings& cell) const override {
    Strings warnings = first_->Check(cell);
    std::ranges::copy(second_->Check(cell), std::back_inserter(warnings));
    return warnings;
  }

 private:
  static TokenMask Common(TokenMask one, const TokenMask& other) {
    one &= other;
    return one;
  }

  Pointer first_;
  Pointer second_;
};

// A token without bytes leaves a text as it is, so every constraint would allow it at every step.
class OnlyTokensWithBytes : public ConstraintState,
                            public std::enable_shared_from_this<OnlyTokensWithBytes> {
 public:
  explicit OnlyTokensWithBytes(const Vocabulary& vocabulary) : mask_(vocabulary.size()) {
    for (Token token = 0; std::cmp_less(token, vocabulary.size()); ++token) {
      if (!vocabulary.Bytes(token).empty()) mask_.Add(token);
    }
  }

  [[nodiscard]] bool accepts() const override { return true; }
  [[nodiscard]] TokenMask Allowed() const override { return mask_; }
  [[nodiscard]] Pointer After(Token token) const override {
    return mask_.Has(token) ? shared_from_this() : nullptr;
  }
  [[nodiscard]] TokenMask Completing(const TokenMask& among) const override { return among; }

 private:
  TokenMask mask_;
};

Strings FieldsOf(const Constraint& constraint, const Settings& own) {
  return constraint.fields && !own.values().empty() ? constraint.fields(own) : Strings();
}

}  // namespace

Settings OwnSettings(const Constraint& constraint, const Settings& cell) {
  Settings own;
  for (const Setting& setting : constraint.settings) {
    const Value* value = cell.Find(setting.name);
    if (value != nullptr && *value != setting.fallback) own.Set(setting.name, *value);
  }
  return own;
}

bool IsConstrained(std::span<const Constraint> constraints, const Settings& cell) {
  return std::ranges::any_of(constraints, [&](const Constraint& constraint) {
    return !OwnSettings(constraint, cell).values().empty();
  });
}

bool EndsInTime(std::span<const Constraint> constraints, const Strategy& strategy,
                const Settings& cell) {
  return !strategy.is_for_target() &&
         std::ranges::any_of(constraints, [&](const Constraint& constraint) {
           return constraint.ends_in_time && !OwnSettings(constraint, cell).values().empty();
         });
}

bool HasTarget(const Strategy& strategy, const Settings& cell, bool constrained) {
  return constrained || cell.Get(option::kPower) != 1 || strategy.aim != Aim::kStepByStep;
}

Strings ConstraintFields(std::span<const Constraint> constraints, const Settings& cell) {
  std::set<std::string> names;
  for (const Constraint& constraint : constraints) {
    const Strings each = FieldsOf(constraint, OwnSettings(constraint, cell));
    names.insert(each.begin(), each.end());
  }
  return {names.begin(), names.end()};
}

bool ModelConstraints::HasTokensWithoutBytes() const {
  return pieces_.size() < vocabulary_size_ ||
         std::ranges::count(pieces_.first(vocabulary_size_), "") > 0;
}

SetConstraint ModelConstraints::Start(const Settings& cell, const Fields& fields) const {
  if (!IsConstrained(constraints_, cell)) return {};
  std::call_once(vocabulary_made_, [this] {
    vocabulary_ = std::make_shared<Vocabulary>(pieces_, vocabulary_size_);
    if (HasTokensWithoutBytes()) with_bytes_ = std::make_shared<OnlyTokensWithBytes>(*vocabulary_);
  });
  SetConstraint started;
  started.start = with_bytes_;
  for (const Constraint& constraint : constraints_) {
    const Settings own = OwnSettings(constraint, cell);
    if (own.values().empty()) continue;
    const ConstraintState::Pointer start = StartOne(constraint, own, fields);
    started.start = started.start ? std::make_shared<BothStates>(started.start, start) : start;
  }
  const Strings stops = cell.Get(option::kStop);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const StopTokens>& stop_tokens = stop_tokens_[stops];
  if (!stop_tokens) stop_tokens = std::make_shared<StopTokens>(*vocabulary_, stops);
  started.stop_tokens = stop_tokens;
  return started;
}

ConstraintState::Pointer ModelConstraints::StartOne(const Constraint& constraint,
                                                    const Settings& own,
                                                    const Fields& fields) const {
  ConstraintContext context{own, {}, vocabulary_};
  for (const std::string& name : FieldsOf(constraint, own)) context.fields[name] = fields.at(name);
  const std::pair key(own.values(), context.fields);
  std::unique_lock lock(mutex_);
  ConstraintState::Pointer start = starts_[key].lock();
  if (!start) {
    // Compiling can take long, and other workers must not wait for it.
    lock.unlock();
    start = constraint.start(context);
    if (!start) Refuse("{}: the constraint gave no first state", own.values().begin()->first);
    lock.lock();
    std::erase_if(starts_, [](const auto& entry) { return entry.second.expired(); });
    starts_[key] = start;
  }
  std::erase(latest_, start);
  if (latest_.size() == kStartsKept) latest_.erase(latest_.begin());
  latest_.push_back(start);
  return start;
}

}  // namespace decodelab
