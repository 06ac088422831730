// Starts the constraints of a model's sets. Sets with the same constraint share its cached masks.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "decodelab/api/constraint.h"
#include "decodelab/api/strategy.h"
#include "decodelab/decoding/constraints/stop_tokens.h"

namespace decodelab {

// The settings of `constraint` that a cell has away from their defaults. It is on if there are any.
Settings OwnSettings(const Constraint& constraint, const Settings& cell);
bool IsConstrained(std::span<const Constraint> constraints, const Settings& cell);
// Whether the cell masks by ConstraintState::EndingWithin.
bool EndsInTime(std::span<const Constraint> constraints, const Strategy& strategy,
                const Settings& cell);
bool HasTarget(const Strategy& strategy, const Settings& cell, bool constrained);
// The fields of a record that a cell's constraints read, in order and without repeats.
Strings ConstraintFields(std::span<const Constraint> constraints, const Settings& cell);

// What the engine needs to constrain one set. Both are null if no constraint is on.
struct SetConstraint {
  ConstraintState::Pointer start;
  std::shared_ptr<const StopTokens> stop_tokens;
};

class ModelConstraints {
 public:
  using Fields = std::map<std::string, std::string>;

  // `constraints` and `pieces` must outlive it.
  ModelConstraints(std::span<const Constraint> constraints, std::span<const std::string> pieces,
                   size_t vocabulary)
      : constraints_(constraints), pieces_(pieces), vocabulary_size_(vocabulary) {}

  // `fields` has a value for each of ConstraintFields. It may be called from several threads.
  [[nodiscard]] SetConstraint Start(const Settings& cell, const Fields& fields) const;
  // A model may have more rows than its tokenizer has tokens. No constraint allows those rows.
  [[nodiscard]] bool HasTokensWithoutBytes() const;

 private:
  [[nodiscard]] ConstraintState::Pointer StartOne(const Constraint& constraint, const Settings& own,
                                                  const Fields& fields) const;

  std::span<const Constraint> constraints_;
  std::span<const std::string> pieces_;
  size_t vocabulary_size_;

  mutable std::once_flag vocabulary_made_;
  mutable std::shared_ptr<const Vocabulary> vocabulary_;
  mutable ConstraintState::Pointer with_bytes_;  // Null if every token has bytes.

  mutable std::mutex mutex_;  // Guards all that follows.
  mutable std::map<Strings, std::shared_ptr<const StopTokens>> stop_tokens_;
  // A start lasts while a set uses it, or while it is among the latest few that were asked for.
  mutable std::map<std::pair<Settings::Map, Fields>, std::weak_ptr<const ConstraintState>> starts_;
  mutable std::vector<ConstraintState::Pointer> latest_;
};

}  // namespace decodelab
