// Whoever called the library, if that is not a plain command line. Python is such a caller.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace decodelab {

// Each call has its own, so calls on different threads are stopped and warned separately. Its
// methods are called from any of that call's threads.
class Caller {
 public:
  virtual ~Caller() = default;

  // Once this holds, the work ends at the next safe point, as it does after SIGINT.
  [[nodiscard]] virtual bool wants_to_stop() const = 0;

  // These return whether the caller takes the message. If it does not, stderr does.
  virtual bool TakeWarning(std::string_view message) = 0;
  // An empty text hides the progress bar.
  virtual bool TakeProgress(std::string_view text, double share) = 0;

  // A text that changes whenever the code of the caller's plug-in of that name changes. It can be
  // costly, so it is asked for only if a run uses the plug-in.
  [[nodiscard]] virtual std::string FingerprintOf(const std::string& name) = 0;
  // The same for one of its scorers. It is empty if the scores must not be stored.
  [[nodiscard]] virtual std::string FingerprintOfScorer(const std::string& /*name*/) { return ""; }

  // A caller may watch which files and variables its plug-ins read. It keeps their list in
  // `store`, and a fingerprint then changes when they do. To be called before FingerprintOf.
  virtual void KeepReadsIn(const std::filesystem::path& /*store*/) {}
  // Brings that list up to date. To be called before anything is stored under a fingerprint.
  virtual void SaveReads() {}
};

// The caller that this thread works for, or null. A ThreadPool hands it on to its threads.
Caller* CurrentCaller();

class CallerScope {
 public:
  explicit CallerScope(Caller* caller);
  CallerScope(const CallerScope&) = delete;
  CallerScope& operator=(const CallerScope&) = delete;
  ~CallerScope();

 private:
  Caller* outer_;
};

}  // namespace decodelab
