// Child processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace decodelab {

// A program that runs without a shell, and shares our stderr. It is killed if this object, or the
// thread that made it, ends first.
class ChildProcess {
 public:
  // Throws a std::system_error if the program cannot be started.
  explicit ChildProcess(const std::vector<std::string>& arguments, const std::string& input = "");
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // The next line of its stdout, with any line break, or nothing at the end. While it waits, an
  // interruption of this process is passed on to the child.
  std::optional<std::string> ReadLine();
  // Its exit status, or 128 plus the signal that ended it.
  int Wait();

 private:
  pid_t pid_ = 0;  // 0 once it has been waited for.
  int output_ = -1;
  std::string unread_;
  size_t start_ = 0;  // Of the next line in `unread_`.
  bool was_signalled_ = false;
};

struct ProcessResult {
  int status = 0;  // As from ChildProcess::Wait.
  std::string output;
};

// Runs a program to its end. The result is empty if it cannot be started, and errno says why.
std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input = "");
// The same, but an interruption only ends the program. The result has what it wrote until then.
std::optional<ProcessResult> RunProcessUntilInterrupted(const std::vector<std::string>& arguments,
                                                        const std::string& input = "");

}  // namespace decodelab
