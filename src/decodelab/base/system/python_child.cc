#include "decodelab/base/system/python_child.h"

#include <system_error>

#include "decodelab/base/errors.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/build_facts.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

Strings CommandForTask(const std::string& task) {
  const bool is_checkout = ShareFolder() == kBuild.source;
  const std::filesystem::path folder = ShareFolder() / (is_checkout ? "src/python/child" : "child");
  const std::filesystem::path file = folder / (task + ".py");
  if (!std::filesystem::exists(file)) {
    Refuse("{} is missing; install decodelab again", file.string());
  }
  Strings command = ReportPython();
  command.insert(command.end(), {folder, task});
  return command;
}

}  // namespace

PythonChild::PythonChild(const std::string& task, const std::string& input, std::string purpose)
    : purpose_(std::move(purpose)) {
  const Strings command = CommandForTask(task);
  try {
    process_.emplace(command, input);
  } catch (const std::system_error& error) {
    Refuse("{} could not be started: {}. Python is needed to {}; name one in DECODELAB_PYTHON",
           command[0], error.code().message(), purpose_);
  }
}

std::optional<std::string> PythonChild::NextLine() {
  if (!process_) return std::nullopt;
  // A line with no line break is one that the child did not live to finish.
  for (std::optional<std::string> line; (line = process_->ReadLine()) && line->ends_with('\n');) {
    ThrowIfInterrupted();
    line->pop_back();
    if (!line->starts_with('!')) return line;
    const Json message = ParseJson(line->substr(1), "a message of Python's");
    const std::string kind = message.at(0);
    const std::string text = message.at(1);
    if (kind == "refuse") Refuse("{}", text);
    if (kind == "lack") {
      Refuse("to {0}, {1} needs the package {2}; install it with {1} -m pip install {2}", purpose_,
             ShellQuote(ReportPython()[0]), text);
    }
    (kind == "warn" ? Warn : Notify)(text);
  }
  status_ = process_->Wait();
  process_.reset();
  ThrowIfInterrupted();
  if (status_ == 0) return std::nullopt;
  Refuse("{} ended with status {}, and did not {}", ReportPython()[0], status_, purpose_);
}

}  // namespace decodelab
