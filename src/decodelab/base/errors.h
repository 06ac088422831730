// Raising errors, and the words that help with them.
#pragma once

#include <fmt/format.h>

#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "decodelab/api/error.h"

namespace decodelab {

// Thrown at the next safe point after SIGINT or SIGTERM.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}

 protected:
  explicit Interrupted(const std::string& message) : std::runtime_error(message) {}
};

// A Python plug-in raised an exception, which Python has kept. It ends the work as an
// interruption does, so what is finished is kept.
class PluginFailed : public Interrupted {
 public:
  explicit PluginFailed(const std::string& message) : Interrupted(message) {}
};

template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw UserError(fmt::format(format, std::forward<Args>(args)...));
}

// A model or a tokenizer needs what our own code lacks, and transformers may have. The message is
// only the cause: whoever opens the model adds the remedy.
class Unimplemented : public UserError {
 public:
  using UserError::UserError;
};

// Calls `function`, and puts `place` before the message of any UserError from it.
template <class F>
auto At(std::string_view place, F function) {
  try {
    return function();
  } catch (const Unimplemented& error) {
    throw Unimplemented(fmt::format("{}: {}", place, error.what()));
  } catch (const UserError& error) {
    Refuse("{}: {}", place, error.what());
  }
}

// For invariants: a failure is a fault in decodelab. It is checked in every build.
inline void Assert(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) {
    throw std::logic_error(
        fmt::format("internal error in {}: expected that {}", where.function_name(), what));
  }
}

// "did you mean 'x'?" if one of `names` is near `name`; else the names themselves. If they are
// many, it gives the first few, or points to `decodelab list LISTING`.
std::string Suggest(std::string_view name, std::span<const std::string> names,
                    std::string_view listing = "");

}  // namespace decodelab
