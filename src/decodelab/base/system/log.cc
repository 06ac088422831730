#include "decodelab/base/system/log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/caller.h"

namespace decodelab {
namespace {

constexpr const char* kClearLine = "\r\033[K";

// Unlike fmt::print it does not throw: a full or closed stderr must not end a run.
void Write(const std::string& text) { std::fputs(text.c_str(), stderr); }

thread_local Warnings* current_warnings = nullptr;

}  // namespace

WarningScope::WarningScope(Warnings* warnings)
    : outer_(std::exchange(current_warnings, warnings)) {}

WarningScope::~WarningScope() { current_warnings = outer_; }

Warnings* CurrentWarnings() { return current_warnings; }

void Warn(std::string_view message) {
  if (current_warnings != nullptr) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (!current_warnings->insert(Printable(message, /*keep_newlines=*/true)).second) return;
  }
  Notify(message);
}

void Notify(std::string_view message) {
  // On a terminal, a progress bar may be on the current line.
  if (isatty(STDERR_FILENO) != 0) Write(kClearLine);
  const std::string text = Printable(message, /*keep_newlines=*/true);
  if (CurrentCaller() != nullptr && CurrentCaller()->TakeWarning(text)) return;
  Write(fmt::format("warning: {}\n", text));
}

Progress::Progress(std::string label, std::string unit, double total, bool quiet)
    : label_(std::move(label)),
      unit_(std::move(unit)),
      total_(total),
      quiet_(quiet),
      terminal_(isatty(STDERR_FILENO) != 0),
      taken_by_caller_(CurrentCaller() != nullptr && CurrentCaller()->TakeProgress("", 0)),
      next_print_(terminal_ || taken_by_caller_ ? 0.5 : 2) {}

Progress::~Progress() {
  if (drawn_) Write(kClearLine);
  if (taken_by_caller_) CurrentCaller()->TakeProgress("", 1);
}

void Progress::Update(double done) {
  const double now = clock_.seconds();
  if (history_.empty()) history_.emplace_back(now, done);
  if (quiet_ || now < next_print_ || total_ <= 0) return;
  if (done <= history_.front().second) return;  // Without progress there is no rate.
  // A log of a week's run should stay short, so plain lines grow rarer.
  next_print_ = now + (terminal_ || taken_by_caller_ ? 0.25 : std::clamp(now / 10, 2.0, 600.0));

  // The rate is that of the later half of the run, which forgets a slow start or cheap early work.
  while (history_.size() > 1) {
    const auto [time, done_by_then] = history_[1];
    if (time >= now / 2 || done_by_then >= done) break;
    history_.pop_front();
  }
  const auto [start_time, done_at_start] = history_.front();
  const double rate = (done - done_at_start) / (now - start_time);
  // Entries are at least 2% apart in time, so that the history stays short however long the run.
  const double last_entry_time = history_.back().first;
  if (now > last_entry_time * 1.02) history_.emplace_back(now, done);

  const double share = std::min(done / total_, 1.0);
  const double seconds_left = std::max(total_ - done, 0.0) / rate;
  const int decimals = rate < 100 ? 1 : 0;
  const std::string figures =
      fmt::format("{:3.0f}%, {:.{}f} {}/s, {} left{}", 100 * share, rate, decimals, unit_,
                  FormatDuration(seconds_left), condition_);
  if (taken_by_caller_) {
    CurrentCaller()->TakeProgress(fmt::format("{}: {}", Printable(label_), figures), share);
  } else if (terminal_) {
    const std::string bar(static_cast<size_t>(share * 20), '#');
    Write(fmt::format("{}{} [{:<20}] {}", kClearLine, Printable(label_), bar, figures));
    drawn_ = true;
  } else {
    Write(fmt::format("{}: {}\n", Printable(label_), figures));
  }
}

}  // namespace decodelab
