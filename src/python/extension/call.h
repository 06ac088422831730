// One call from Python into the library, and the way back from the library into Python.
//
// The library works without the GIL. Whatever it holds of Python's is Held, and whatever it asks of
// Python goes through Call::Invoke. The Call carries warnings, progress and the wish to stop, so
// the library touches no signal handler.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <mutex>

#include "decodelab/api/registry.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/system/interrupts.h"

namespace decodelab {

namespace nb = nanobind;

// A Python object that any thread may copy and release.
using Held = std::shared_ptr<const nb::object>;
Held Hold(nb::object object);

class Call : public Caller {
 public:
  // `fingerprints` is a decodelab._call.Fingerprints. What the call does not take goes to stderr.
  Call(nb::object fingerprints, bool takes_warnings, bool takes_progress);

  // The built-in entries, and the plug-ins that have been added.
  Registry& registry() { return registry_; }
  [[nodiscard]] bool has_plugins() const { return has_plugins_; }
  Registry& AddPlugin() {
    has_plugins_ = true;
    return registry_;
  }

  // Runs library code for this call, without the GIL.
  template <class F>
  auto Work(F work) {
    const nb::gil_scoped_release release;
    const CallerScope scope(this);
    return work();
  }

  // Whether Stop raises KeyboardInterrupt in the code that Invoke runs, or waits for it.
  enum Stopping : uint8_t { kAtOnce, kToItsEnd };

  // Runs Python code for the library, from any thread. Plug-ins run one at a time, so that they
  // need not be thread-safe. An exception ends the whole call; `who` then names its source.
  template <class F>
  auto Invoke(const std::string& who, F function, Stopping stopping = kAtOnce) {
    const std::scoped_lock one_at_a_time(plugin_mutex_);
    if (failure_in_library_) std::rethrow_exception(failure_in_library_);
    const nb::gil_scoped_acquire gil;
    ThrowIfInterrupted();  // Under the GIL, so no Stop can fall between this and Running.
    std::optional<Running> running;
    if (stopping == kAtOnce) running.emplace(*this);
    try {
      if constexpr (std::is_void_v<decltype(function())>) {
        function();
      } else {
        auto result = function();
        // A strategy may have caught the exception of a constraint.
        if (failure_in_library_) std::rethrow_exception(failure_in_library_);
        return result;
      }
    } catch (const nb::python_error& error) {
      Fail(who, error);
    }
  }

  // The next ones need the GIL.

  // To be called before any plug-in of the analysis.
  void EndDecoding() { fingerprints_.attr("settle")(); }
  // Whether this thread is the one that is inside Invoke.
  [[nodiscard]] bool RunsOnThisThread() const {
    return running_thread_ == PyThread_get_thread_ident();
  }
  // Asks the work to end, and raises KeyboardInterrupt in any plug-in that is running.
  void Stop();
  Strings TakeWarnings();
  // The latest text of progress, and its share of the whole.
  std::pair<std::string, double> progress();
  // The first exception that a plug-in raised, or None.
  nb::object TakeFailure();

  [[nodiscard]] bool wants_to_stop() const override { return stop_; }
  bool TakeWarning(std::string_view message) override;
  bool TakeProgress(std::string_view text, double share) override;
  [[nodiscard]] std::string FingerprintOf(const std::string& name) override;
  [[nodiscard]] std::string FingerprintOfScorer(const std::string& name) override;
  void KeepReadsIn(const std::filesystem::path& store) override;
  void SaveReads() override;

 private:
  // Notes which thread is in a plug-in, for Stop.
  class Running {
   public:
    explicit Running(Call& call);
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running();

   private:
    Call& call_;
    unsigned long outer_;
  };

  [[noreturn]] void Fail(const std::string& who, const nb::python_error& error);

  Registry registry_ = BuiltinRegistry();
  bool has_plugins_ = false;
  nb::object fingerprints_;
  bool takes_warnings_;
  bool takes_progress_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> gave_fingerprint_ = false;

  std::mutex news_mutex_;  // Guards the next two.
  Strings warnings_;
  std::pair<std::string, double> progress_;

  // It is taken before the GIL. A strategy's call of `extend` comes back for a constraint.
  std::recursive_mutex plugin_mutex_;
  std::exception_ptr failure_in_library_;
  // These two are guarded by the GIL.
  nb::object failure_ = nb::none();
  unsigned long running_thread_ = 0;
};

// Turns the library's exceptions into Python's.
void TranslateErrors();

// For Host::transformers.
const Transformers& ImportForLibrary(const std::string& cause);

// Each adds its classes and methods to the module.
void BindSearch(nb::module_& module, nb::class_<Call>& call);
void BindPlugins(nb::module_& module, nb::class_<Call>& call);
void BindCommands(nb::module_& module, nb::class_<Call>& call);

}  // namespace decodelab
