// Runs a plan's sets on the engine, one model after another.
#pragma once

#include <functional>

#include "decodelab/run/loaded_model.h"
#include "decodelab/run/plan.h"

namespace decodelab {

// Some sets outgrew the memory. All the others have been delivered.
class SetsTooLarge : public UserError {
 public:
  using UserError::UserError;
};

struct Execution {
  // The work of one model.
  struct Count {
    size_t sets = 0;
    size_t wanted = 0;
    // The rest is for the wanted sets.
    size_t jobs = 0;
    size_t prompt_rows = 0;
    double most_effort = 0;  // Of the sets.
    size_t sequences = 0;
    size_t width = 0;      // As Engine::total_width.
    size_t wide_jobs = 0;  // The jobs that can fill a batch alone.
  };

  const Plan& plan;
  Shard shard{};
  std::function<bool(const SetId&)> wanted = [](const SetId&) { return true; };
  // Called once every model that has work has been read, before any decoding.
  std::function<void()> on_start = [] {};
  // Called with a model's index before its first set, and after its last.
  std::function<void(size_t, const LoadedModel&)> on_model = [](size_t, const LoadedModel&) {};
  std::function<void(size_t, const LoadedModel&, const WorkDone&)> after_model =
      [](size_t, const LoadedModel&, const WorkDone&) {};
  std::function<void(const SetId&, SetResult)> on_set{};  // From any thread.
  std::function<void()> on_batch = [] {};
  std::function<std::shared_ptr<SequenceKeeper>(const SetId&)> keeper_of = [](const SetId&) {
    return nullptr;
  };

  [[nodiscard]] std::vector<Count> CountByModel() const;
  // The budget of a model that has this much to do.
  [[nodiscard]] Budget BudgetFor(size_t model, const Count& count) const;

  // `done` is kept up to date, so that it is right after an interruption too.
  void Run(WorkDone& done) const;
};

}  // namespace decodelab
