// Child processes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace decodelab {

struct ProcessResult {
  int status = 0;
  std::string output;  // Its stdout. It shares our stderr.
};
// Runs a program, without a shell. Empty if it cannot be started.
std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input = "");

}  // namespace decodelab
