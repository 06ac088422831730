#include "decodelab/system/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "decodelab/system/interrupts.h"

namespace decodelab {

std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input) {
  // The input waits in a file in memory, so that neither side can block the other.
  const int in = memfd_create("input", MFD_CLOEXEC);
  std::array<int, 2> out{};
  if (pwrite(in, input.data(), input.size(), 0) != std::ssize(input) ||
      pipe2(out.data(), O_CLOEXEC) != 0) {
    close(in);
    return std::nullopt;
  }
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(in);
  close(out[1]);

  ProcessResult result;
  std::array<char, 4096> chunk{};
  for (ssize_t got = 1; error == 0 && got != 0;) {
    if (const int signal = PendingSignal(); signal != 0) kill(child, signal);
    got = read(out[0], chunk.data(), chunk.size());
    if (got > 0) result.output.append(chunk.data(), got);
    if (got < 0 && errno != EINTR) break;
  }
  close(out[0]);
  if (error != 0) return std::nullopt;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  ThrowIfInterrupted();
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

}  // namespace decodelab
