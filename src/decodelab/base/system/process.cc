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

#include "decodelab/base/system/interrupts.h"

namespace decodelab {
namespace {

// Closes a file descriptor when it goes out of scope, and leaves errno as it was.
class ChildFile {
 public:
  explicit ChildFile(int number = -1) : number_(number) {}
  ChildFile(const ChildFile&) = delete;
  ChildFile& operator=(const ChildFile&) = delete;
  ~ChildFile() { Reset(); }

  [[nodiscard]] int number() const { return number_; }
  void Reset(int number = -1) {
    const int error = errno;
    if (number_ >= 0) close(number_);
    number_ = number;
    errno = error;
  }

 private:
  int number_;
};

struct ChildPipe {
  ChildFile reader;
  ChildFile writer;

  bool Open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    reader.Reset(ends[0]);
    writer.Reset(ends[1]);
    return true;
  }
};

// Makes `from` the descriptor `to` of the program that is about to be executed.
void Redirect(int from, int to) {
  dup2(from, to);
  fcntl(to, F_SETFD, 0);  // If the two are the same, dup2 leaves it marked to be closed.
}

// Runs in the forked child, where another thread may have held any lock, so it allocates nothing.
// If the program cannot be executed, errno is written to `failure`.
[[noreturn]] void BecomeProgram(char* const* argv, int input, int output, int failure,
                                pid_t parent) {
  // The signal comes when the thread that forked ends. That thread waits for the child, so it ends
  // sooner only if the whole process dies. The process may have died before this call.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);

  Redirect(input, STDIN_FILENO);
  Redirect(output, STDOUT_FILENO);
  execvp(argv[0], argv);
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(failure, &error, sizeof error);
  _exit(127);
}

// The errno that the child reports, or 0 if its end of the pipe was closed by a successful exec.
int ReadStartError(int descriptor) {
  int error = 0;
  while (read(descriptor, &error, sizeof error) < 0 && errno == EINTR) {
  }
  return error;
}

// Reads to the end, and meanwhile passes SIGINT or SIGTERM on to the child.
std::string ReadChildOutput(int descriptor, pid_t child) {
  std::string output;
  std::array<char, 4096> chunk{};
  bool passed_on = false;
  while (true) {
    if (const int signal = PendingSignal(); signal != 0 && !passed_on) {
      kill(child, signal);
      passed_on = true;
    }
    // A Caller's wish to stop comes with no signal that would end the wait.
    constexpr int kMillisecondsBetweenLooks = 100;
    pollfd readable{.fd = descriptor, .events = POLLIN};
    if (poll(&readable, 1, kMillisecondsBetweenLooks) <= 0) continue;
    const ssize_t got = read(descriptor, chunk.data(), chunk.size());
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return output;
    output.append(chunk.data(), got);
  }
}

int WaitForChild(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

std::optional<ProcessResult> RunProcess(const std::vector<std::string>& arguments,
                                        const std::string& input) {
  std::optional<ProcessResult> result = RunProcessUntilInterrupted(arguments, input);
  if (result) ThrowIfInterrupted();
  return result;
}

std::optional<ProcessResult> RunProcessUntilInterrupted(const std::vector<std::string>& arguments,
                                                        const std::string& input) {
  // The input waits in a file in memory, so that neither side can block the other.
  const ChildFile input_file(memfd_create("input", MFD_CLOEXEC));
  if (input_file.number() < 0) return std::nullopt;
  const ssize_t written = pwrite(input_file.number(), input.data(), input.size(), 0);
  if (written != std::ssize(input)) return std::nullopt;
  ChildPipe output;
  ChildPipe failure;
  if (!output.Open() || !failure.Open()) return std::nullopt;

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  // posix_spawn cannot ask for the child to end with its parent.
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return std::nullopt;
  if (child == 0) {
    BecomeProgram(argv.data(), input_file.number(), output.writer.number(), failure.writer.number(),
                  parent);
  }
  output.writer.Reset();
  failure.writer.Reset();

  if (const int error = ReadStartError(failure.reader.number()); error != 0) {
    WaitForChild(child);
    errno = error;
    return std::nullopt;
  }
  ProcessResult result;
  result.output = ReadChildOutput(output.reader.number(), child);
  result.status = WaitForChild(child);
  return result;
}

}  // namespace decodelab
