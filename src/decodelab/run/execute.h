// Runs a plan's sets on the engine, one model after another.
#pragma once

#include <functional>

#include "decodelab/decoding/engine/engine.h"
#include "decodelab/run/plan.h"

namespace decodelab {

struct Execution {
  const Plan& plan;
  Shard shard{};
  std::function<bool(const SetId&)> wanted = [](const SetId&) { return true; };
  // Called once every model that has work has been read, before any decoding.
  std::function<void()> on_start = [] {};
  // Called before each model's first set.
  std::function<void(const ModelSource&)> on_model = [](const ModelSource&) {};
  std::function<void(const SetId&, SetResult)> on_set{};  // From any thread.
  std::function<void()> on_batch = [] {};

  struct Count {
    size_t sets = 0;
    size_t wanted = 0;
    double effort = 0;
    size_t width = 0;      // As Engine::total_width.
    size_t wide_jobs = 0;  // The jobs that can fill a batch alone.
  };
  [[nodiscard]] std::vector<Count> CountByModel() const;

  // `done` is kept up to date, so that it is right after an interruption too.
  void Run(WorkDone& done) const;
};

}  // namespace decodelab
