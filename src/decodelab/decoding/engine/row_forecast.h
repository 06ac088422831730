// How many rows a step of a job will have, which tells a worker when it has taken enough jobs.
//
// A job's first step has one row of logits however many sequences it has, because they all start
// from the prompt. They part over the next few steps, and how far depends on the model and the
// cells. So a new job is expected to behave like the jobs before it.
#pragma once

#include <algorithm>
#include <cstddef>

namespace decodelab {

// A job's latest step.
struct JobLoad {
  size_t steps = 0;      // So far, this one included.
  size_t rows = 0;       // The distinct prefixes that its sets wait for.
  size_t sequences = 0;  // The most that those sets may have alive.
};

class RowForecast {
 public:
  // After this many steps, a job's own rows are the best guess of its next ones.
  static constexpr size_t kSettlingSteps = 4;

  [[nodiscard]] double Rows(const JobLoad& load) const {
    const auto rows = static_cast<double>(load.rows);
    if (load.steps >= kSettlingSteps) return rows;
    return std::max(rows, static_cast<double>(load.sequences) * RowsPerSequence());
  }

  // Call it once for each job: when it has settled, or when it ends if that is sooner.
  void Learn(const JobLoad& load) {
    constexpr double kDecay = 0.875;  // Recent jobs count most.
    rows_ = kDecay * rows_ + static_cast<double>(load.rows);
    sequences_ = kDecay * sequences_ + static_cast<double>(load.sequences);
  }

 private:
  // Until a job has shown otherwise, no two sequences are taken to share a row.
  [[nodiscard]] double RowsPerSequence() const {
    return sequences_ > rows_ ? rows_ / sequences_ : 1;
  }

  double rows_ = 0;
  double sequences_ = 0;
};

}  // namespace decodelab
