#include "decodelab/decoding/constraints/pattern_constraint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "decodelab/api/options.h"
#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/constraints/token_distances.h"

namespace decodelab {
namespace {

std::optional<PatternSource> SourceOf(const Option<std::string>& key, const Settings& settings) {
  if (settings.Get(key).empty()) return std::nullopt;
  return PatternSource(std::string(key.name), settings.Get(key));
}

Strings FieldsOfPatterns(const Settings& settings) {
  Strings names;
  for (const Option<std::string>* key : {&option::kConstraint, &option::kForbid}) {
    const std::optional<PatternSource> source = SourceOf(*key, settings);
    if (!source) continue;
    for (const auto& [place, field] : source->fields()) names.push_back(field.name);
  }
  return names;
}

Dfa DfaOf(const ConstraintContext& context) {
  const auto parse = [&](const Option<std::string>& key) -> std::unique_ptr<SyntaxTree> {
    std::optional<PatternSource> source = SourceOf(key, context.settings);
    if (!source) return nullptr;
    return std::make_unique<SyntaxTree>(ParsePattern(std::move(*source), context.fields));
  };
  const std::unique_ptr<SyntaxTree> constraint = parse(option::kConstraint);
  const std::unique_ptr<SyntaxTree> forbid = parse(option::kForbid);
  return BuildDfa(constraint.get(), forbid.get());
}

bool CanHoldAny(const ByteAutomaton& automaton, const Strings& stops) {
  return std::ranges::any_of(stops,
                             [&](const std::string& stop) { return automaton.CanHold(stop); });
}

// Suggests the constraint with a stop string after it, if that pattern can be met.
std::string AdviceOnStops(ConstraintContext context, const Strings& stops) {
  static const Pattern kFinalAnchor(R"((?<!\\)(?:\$|\\[zZ])\z)", "");
  std::string pattern = context.settings.Get(option::kConstraint);
  if (const auto anchor = kFinalAnchor.Find(pattern)) pattern.resize(anchor->begin);
  Strings endings;
  for (const std::string& stop : stops) endings.push_back(EscapeForPattern(stop) + ".*");
  pattern = fmt::format("(?:{})(?s:{})?", pattern, fmt::join(endings, "|"));

  context.settings.Set(option::kConstraint, pattern);
  const char* const in_words =
      "make the patterns allow a stop string, and then any text, at the end";
  try {
    const bool works = CanHoldAny(ByteAutomaton(DfaOf(context)), stops);
    return works ? "write the constraint as " + pattern : in_words;
  } catch (const UserError&) {
    return in_words;
  }
}

// What all the states of one pair of patterns share: the automaton, and the masks found so far.
class TokenAutomaton {
 public:
  using Position = ByteAutomaton::Position;
  using Bound = TokenDistances::Bound;

  TokenAutomaton(Dfa dfa, ConstraintContext context, std::string name, bool ends_in_time)
      : bytes(std::move(dfa)),
        context(std::move(context)),
        name(std::move(name)),
        ends_in_time(ends_in_time) {}

  [[nodiscard]] const TokenDistances& distances(Bound bound) const {
    std::call_once(measured_[bound], [&] {
      distances_[bound] = std::make_unique<TokenDistances>(bytes, *context.vocabulary, bound);
    });
    return *distances_[bound];
  }

  // The tokens after which that bound on the distance to an allowed text is no more than `more`.
  [[nodiscard]] TokenMask Mask(const Position& from, size_t more,
                               Bound bound = TokenDistances::kAtLeast) const {
    {
      const std::scoped_lock lock(mutex_);
      const auto found = masks_.find({from, more, bound});
      if (found != masks_.end()) return found->second;
    }
    TokenMask mask(context.vocabulary->size());
    const auto step = [&](const Position& at, uint8_t byte) { return bytes.Step(at, byte); };
    context.vocabulary->Walk(from, step, [&](Token token, const Position& end) {
      if (IsWithin(end, more, bound)) mask.Add(token);
    });

    constexpr size_t kMostCachedBytes = 8 << 20;
    const std::scoped_lock lock(mutex_);
    if (masks_.size() * (mask.words().size_bytes() + 128) > kMostCachedBytes) masks_.clear();
    masks_.try_emplace({from, more, bound}, mask);
    return mask;
  }

  const ByteAutomaton bytes;
  const ConstraintContext context;
  const std::string name;   // For messages.
  const bool ends_in_time;  // As Constraint::ends_in_time.

 private:
  [[nodiscard]] bool IsWithin(const Position& position, size_t more, Bound bound) const {
    if (more == 0) return bytes.Accepts(position);
    if (!bytes.CanGrow(position)) return false;
    return more == TokenDistances::kNever || distances(bound).From(position) <= more;
  }

  mutable std::array<std::once_flag, 2> measured_;  // By bound.
  mutable std::array<std::unique_ptr<const TokenDistances>, 2> distances_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<Position, size_t, Bound>, TokenMask> masks_;
};

class PatternState : public ConstraintState {
 public:
  PatternState(std::shared_ptr<const TokenAutomaton> automaton, ByteAutomaton::Position position)
      : automaton_(std::move(automaton)), position_(position) {}

  [[nodiscard]] bool accepts() const override { return automaton_->bytes.Accepts(position_); }

  [[nodiscard]] TokenMask Allowed() const override {
    return automaton_->Mask(position_, TokenDistances::kNever);
  }

  [[nodiscard]] Pointer After(Token token) const override {
    const auto next =
        automaton_->bytes.Read(position_, automaton_->context.vocabulary->Bytes(token));
    return next ? std::make_shared<PatternState>(automaton_, *next) : nullptr;
  }

  [[nodiscard]] TokenMask Completing(const TokenMask& among) const override {
    TokenMask completing = automaton_->Mask(position_, 0);
    completing &= among;
    return completing;
  }

  [[nodiscard]] TokenMask AllowedWithin(size_t room) const override {
    return MaskWithin(room, TokenDistances::kAtLeast);
  }

  [[nodiscard]] TokenMask EndingWithin(size_t room) const override {
    return MaskWithin(room, TokenDistances::kAtMost);
  }

  [[nodiscard]] Strings Check(const Settings& cell) const override {
    CheckFit(cell.Get(option::kMaxNewTokens));
    const Strings stops = cell.Get(option::kStop);
    const bool has_pattern = automaton_->context.settings.Has(option::kConstraint.name);
    if (!has_pattern || stops.empty() || CanHoldAny(automaton_->bytes, stops)) return {};
    return {
        "a text keeps its stop string and the rest of that token, and no allowed text holds one. "
        "So `stop` will end no sequence. To let it, " +
        AdviceOnStops(automaton_->context, stops)};
  }

 private:
  [[nodiscard]] TokenMask MaskWithin(size_t room, TokenDistances::Bound bound) const {
    return automaton_->Mask(position_, std::min(room - 1, automaton_->distances(bound).largest()),
                            bound);
  }

  void CheckFit(size_t max_new_tokens) const {
    if (automaton_->bytes.BytesToGo(position_) <= max_new_tokens) return;
    const auto bound =
        automaton_->ends_in_time ? TokenDistances::kAtMost : TokenDistances::kAtLeast;
    const size_t needed = automaton_->distances(bound).From(position_);
    if (needed <= max_new_tokens) return;
    const std::string& name = automaton_->name;
    if (needed == TokenDistances::kNever) {
      Refuse("{} allows no text that this model's tokens can spell", name);
    }
    Refuse("{} needs at least {}, but max_new_tokens is {}; raise that", name,
           Count(needed, "token"), max_new_tokens);
  }

  std::shared_ptr<const TokenAutomaton> automaton_;
  ByteAutomaton::Position position_;
};

// With nothing in its place, a pattern such as \b{taboo}\b would forbid every word.
void CheckForbiddenFields(const ConstraintContext& context) {
  const std::optional<PatternSource> source = SourceOf(option::kForbid, context.settings);
  if (!source) return;
  for (const auto& [place, field] : source->fields()) {
    if (!context.fields.at(field.name).empty()) continue;
    Refuse("{} reads the field '{}', which is empty; fill it in, or leave that record out",
           source->Name(), field.name);
  }
}

ConstraintState::Pointer StartOf(Dfa dfa, const ConstraintContext& context, std::string name,
                                 bool ends_in_time) {
  return std::make_shared<PatternState>(
      std::make_shared<TokenAutomaton>(std::move(dfa), context, std::move(name), ends_in_time),
      ByteAutomaton::Position());
}

ConstraintState::Pointer StartOfPatterns(const ConstraintContext& context) {
  CheckForbiddenFields(context);
  const Settings& settings = context.settings;
  const auto& key = settings.Has(option::kConstraint.name) ? option::kConstraint : option::kForbid;
  return StartOf(DfaOf(context), context, SourceOf(key, settings).value().Name(),
                 /*ends_in_time=*/false);
}

}  // namespace

ConstraintState::Pointer StartOfPattern(const std::string& key, std::string pattern,
                                        const ConstraintContext& context) {
  const SyntaxTree tree = ParsePattern(PatternSource(key, std::move(pattern)), {});
  return StartOf(BuildDfa(&tree, nullptr), context, key, /*ends_in_time=*/true);
}

Constraint PatternConstraint() {
  return {.settings = {option::kConstraint, option::kForbid},
          .start = StartOfPatterns,
          .fields = FieldsOfPatterns,
          .fingerprint = "1"};
}

}  // namespace decodelab
