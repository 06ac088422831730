// Child processes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace decodelab {

struct ProcessResult {
  int status = 0;      // Its exit status, or 128 plus the signal that ended it.
  std::string output;  // Its stdout. It shares our stderr.
};

// Runs a program, without a shell, and waits for it. It is killed if this process dies first.
// The result is empty if it cannot be started, and errno then says why.
std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input = "");
// The same, but an interruption only ends the program. The result has what it wrote until then.
std::optional<ProcessResult> RunProcessUntilInterrupted(const std::vector<std::string>& arguments,
                                                        const std::string& input = "");

}  // namespace decodelab
