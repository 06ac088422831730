// The machine and the process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace decodelab {

// Empty if the variable is not set.
std::string Env(const char* name);

// These two respect the CPU affinity and the limits of the process's cgroups.
int UsableCpus();
int64_t UsableMemory();

int64_t PeakMemory();
std::string CpuName();
std::filesystem::path ExecutablePath();
// The folder of the decodelab library. Its other parts are found from there.
std::filesystem::path LibraryFolder();

struct ProcessResult {
  int status = 0;
  std::string output;  // Its stdout. It shares our stderr.
};
// Runs a program, without a shell. Empty if it cannot be started.
std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input = "");

// Thrown at the next safe point after SIGINT or SIGTERM.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};
// Turns the first such signal into Interrupted. A second ends the process at once.
void CatchInterrupts();
void ThrowIfInterrupted();

}  // namespace decodelab
