#include "python/extension/call.h"

#include <filesystem>
#include <system_error>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

nb::object FromErrorsModule(const char* name) {
  return nb::module_::import_("decodelab._errors").attr(name);
}

void SetError(nb::handle type, std::string_view message) {
  PyErr_SetString(type.ptr(), Printable(message, /*keep_newlines=*/true).c_str());
}

}  // namespace

Held Hold(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

Call::Call(nb::object fingerprints, bool takes_warnings, bool takes_progress)
    : fingerprints_(std::move(fingerprints)),
      takes_warnings_(takes_warnings),
      takes_progress_(takes_progress) {}

Call::Running::Running(Call& call)
    : call_(call), outer_(std::exchange(call.running_thread_, PyThread_get_thread_ident())) {}

Call::Running::~Running() {
  // An interruption that the plug-in has not yet seen must not hit other code on this thread.
  if (call_.stop_) PyThreadState_SetAsyncExc(call_.running_thread_, nullptr);
  call_.running_thread_ = outer_;
}

void Call::Stop() {
  stop_ = true;
  if (running_thread_ != 0) PyThreadState_SetAsyncExc(running_thread_, PyExc_KeyboardInterrupt);
}

void Call::Fail(const std::string& who, const nb::python_error& error) {
  if (stop_) throw Interrupted();
  if (!failure_in_library_) {
    failure_ = nb::borrow(error.value());
    const auto message = nb::cast<std::string>(FromErrorsModule("blame")(failure_, who));
    failure_in_library_ = error.matches(FromErrorsModule("UserError"))
                              ? std::make_exception_ptr(UserError(message))
                              : std::make_exception_ptr(PluginFailed(message));
  }
  std::rethrow_exception(failure_in_library_);
}

nb::object Call::TakeFailure() { return std::exchange(failure_, nb::none()); }

bool Call::TakeWarning(std::string_view message) {
  const std::scoped_lock lock(news_mutex_);
  if (takes_warnings_) warnings_.emplace_back(message);
  return takes_warnings_;
}

Strings Call::TakeWarnings() {
  const std::scoped_lock lock(news_mutex_);
  return std::exchange(warnings_, {});
}

bool Call::TakeProgress(std::string_view text, double share) {
  const std::scoped_lock lock(news_mutex_);
  progress_ = {std::string(text), share};
  return takes_progress_;
}

std::pair<std::string, double> Call::progress() {
  const std::scoped_lock lock(news_mutex_);
  return progress_;
}

std::string Call::FingerprintOf(const std::string& name) {
  gave_fingerprint_ = true;
  return Invoke(fmt::format("the search for what '{}' depends on", name),
                [&] { return nb::cast<std::string>(fingerprints_.attr("of")(name)); });
}

std::string Call::FingerprintOfScorer(const std::string& name) {
  gave_fingerprint_ = true;
  return Invoke(fmt::format("the search for what '{}' depends on", name),
                [&] { return nb::cast<std::string>(fingerprints_.attr("of_scorer")(name)); });
}

void Call::KeepReadsIn(const std::filesystem::path& store) {
  const nb::gil_scoped_acquire gil;
  fingerprints_.attr("store") = std::filesystem::absolute(store);
}

void Call::SaveReads() {
  if (!gave_fingerprint_) return;
  Invoke("the list of what the plug-ins read", [&] { fingerprints_.attr("save_reads")(); });
}

void TranslateErrors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const UserError& error) {
      SetError(FromErrorsModule("UserError"), error.what());
    } catch (const PluginFailed& error) {
      SetError(PyExc_RuntimeError, error.what());
    } catch (const Interrupted&) {
      PyErr_SetNone(PyExc_KeyboardInterrupt);
    } catch (const std::filesystem::filesystem_error& error) {
      const nb::tuple arguments = nb::make_tuple(error.code().value(), error.code().message(),
                                                 nb::str(nb::cast(error.path1())));
      PyErr_SetObject(PyExc_OSError, arguments.ptr());
    } catch (const std::system_error& error) {
      SetError(PyExc_OSError, error.what());
    }
  });
}

}  // namespace decodelab
