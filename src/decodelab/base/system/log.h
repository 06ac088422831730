// Warnings and progress, on stderr unless the Caller takes them.
#pragma once

#include <chrono>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace decodelab {

// For anything that bears on the results. While an experiment is planned or analysed, the message
// also goes into its findings.
void Warn(std::string_view message);
// A warning about the work alone, such as a download or a repair. The findings leave it out, so
// that they are the same whether a run was fresh or resumed.
void Notify(std::string_view message);

// They are sorted, so that their order does not depend on threads.
using Warnings = std::set<std::string>;

// While it lives, Warn on this thread adds to `warnings`, and does not repeat one that is there.
class WarningScope {
 public:
  explicit WarningScope(Warnings* warnings);
  WarningScope(const WarningScope&) = delete;
  WarningScope& operator=(const WarningScope&) = delete;
  ~WarningScope();

 private:
  Warnings* outer_;
};

// The warnings of this thread's innermost scope, or null. A ThreadPool hands them on to its
// threads.
Warnings* CurrentWarnings();

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// A bar on a terminal and plain lines on a pipe, with a rate and the time left.
class Progress {
 public:
  Progress(std::string label, std::string unit, double total, bool quiet);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Call it as often as is convenient, from one thread at a time.
  void Update(double done);
  // For work whose size shows only as it goes. `condition` is printed after the time left.
  void SetTotal(double total, const char* condition) {
    total_ = total;
    condition_ = condition;
  }

 private:
  std::string label_;
  std::string unit_;
  double total_;
  const char* condition_ = "";
  bool quiet_;
  bool terminal_;
  bool taken_by_caller_;
  bool drawn_ = false;
  double next_print_;
  Stopwatch clock_;
  std::deque<std::pair<double, double>> history_;  // (seconds, done)
};

}  // namespace decodelab
