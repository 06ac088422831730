#include "decodelab/base/system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "decodelab/base/system/interrupts.h"

namespace decodelab {
namespace {

// Runs in the forked child, where another thread may have held any lock, so it allocates nothing.
// If the program cannot be executed, errno is written to `failure`.
[[noreturn]] void BecomeProgram(char* const* argv, int input, int output, int failure,
                                pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);  // It died before that call.
  for (const auto& [from, to] :
       {std::pair(input, STDIN_FILENO), std::pair(output, STDOUT_FILENO)}) {
    dup2(from, to);
    fcntl(to, F_SETFD, 0);  // If the two are the same, dup2 leaves it marked to be closed.
  }
  execvp(argv[0], argv);
  [[maybe_unused]] const ssize_t written = write(failure, &errno, sizeof errno);
  _exit(127);
}

}  // namespace

// It forks, since neither posix_spawn nor reproc can have a child end with its parent.
ChildProcess::ChildProcess(const std::vector<std::string>& arguments, const std::string& input) {
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  // The input waits in a file in memory, so that neither side can block the other.
  const int input_file = memfd_create("input", MFD_CLOEXEC);
  std::array output{-1, -1};
  std::array failure{-1, -1};
  const bool is_ready = pwrite(input_file, input.data(), input.size(), 0) == std::ssize(input) &&
                        pipe2(output.data(), O_CLOEXEC) == 0 &&
                        pipe2(failure.data(), O_CLOEXEC) == 0;
  const pid_t parent = getpid();
  pid_ = is_ready ? fork() : -1;
  if (pid_ == 0) BecomeProgram(argv.data(), input_file, output[1], failure[1], parent);

  int error = pid_ < 0 ? errno : 0;
  for (const int descriptor : {input_file, output[1], failure[1]}) close(descriptor);
  // A successful exec closes the other end, and so nothing is read.
  TEMP_FAILURE_RETRY(read(failure[0], &error, sizeof error));
  close(failure[0]);
  output_ = output[0];
  if (error == 0) return;
  close(output_);
  if (pid_ > 0) Wait();
  throw std::system_error(error, std::generic_category());
}

ChildProcess::~ChildProcess() {
  close(output_);
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  Wait();
}

std::optional<std::string> ChildProcess::ReadLine() {
  size_t line_break = unread_.find('\n', start_);
  while (line_break == std::string::npos) {
    unread_.erase(0, std::exchange(start_, 0));
    if (PendingSignal() != 0 && !std::exchange(was_signalled_, true)) kill(pid_, PendingSignal());
    // A Caller's wish to stop comes with no signal that would end the wait.
    constexpr int kMillisecondsBetweenChecks = 100;
    pollfd readable{.fd = output_, .events = POLLIN};
    if (poll(&readable, 1, kMillisecondsBetweenChecks) <= 0) continue;
    std::array<char, 1 << 16> chunk;
    const ssize_t got = TEMP_FAILURE_RETRY(read(output_, chunk.data(), chunk.size()));
    if (got <= 0) return unread_.empty() ? std::nullopt : std::optional(std::exchange(unread_, ""));
    unread_.append(chunk.data(), got);
    line_break = unread_.find('\n', unread_.size() - got);
  }
  const size_t start = std::exchange(start_, line_break + 1);
  return unread_.substr(start, start_ - start);
}

int ChildProcess::Wait() {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input) {
  std::optional<ProcessResult> result = RunProcessUntilInterrupted(arguments, input);
  if (result) ThrowIfInterrupted();
  return result;
}

std::optional<ProcessResult> RunProcessUntilInterrupted(const std::vector<std::string>& arguments,
                                                        const std::string& input) {
  try {
    ChildProcess child(arguments, input);
    std::string output;
    while (const std::optional<std::string> line = child.ReadLine()) output += *line;
    return ProcessResult{child.Wait(), std::move(output)};
  } catch (const std::system_error& error) {
    errno = error.code().value();
    return std::nullopt;
  }
}

}  // namespace decodelab
