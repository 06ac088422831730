#include "decodelab/base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

namespace fs = std::filesystem;

std::atomic<int> pending_signal{0};

// The folders of the process's cgroups and their ancestors, in both versions of the interface.
std::vector<fs::path> CgroupFolders() {
  std::vector<fs::path> folders;
  std::ifstream in("/proc/self/cgroup");
  for (std::string line; std::getline(in, line);) {
    const std::vector<std::string> fields = Split(line, ':');
    if (fields.size() < 3) continue;
    folders.push_back(fs::path("/sys/fs/cgroup") / fields[1]);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The rest of the line of a /proc file that starts with `key`.
std::string ProcField(const char* file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return std::string(Trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

}  // namespace

std::string Env(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int UsableCpus() {
  cpu_set_t set;
  double cpus = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                            : std::thread::hardware_concurrency();
  for (const fs::path& folder : CgroupFolders()) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cpus = std::min(cpus, std::ceil(quota / period));
  }
  return std::max(1, static_cast<int>(cpus));
}

int64_t UsableMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  for (const fs::path& folder : CgroupFolders()) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      int64_t limit = 0;
      if (std::ifstream(folder / name) >> limit && limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

// Not getrusage, whose figure includes the peak of the program that started this one.
int64_t PeakMemory() {
  return std::strtoll(ProcField("/proc/self/status", "VmHWM").c_str(), nullptr, 10) * 1024;
}

std::string CpuName() {
  const std::string name = ProcField("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU part " + ProcField("/proc/cpuinfo", "CPU part") : name;
}

fs::path ExecutablePath() { return fs::read_symlink("/proc/self/exe"); }

fs::path LibraryFolder() {
  Dl_info info{};
  dladdr(&pending_signal, &info);
  return fs::canonical(info.dli_fname).parent_path();
}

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
    if (const int signal = pending_signal; signal != 0) kill(child, signal);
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

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { pending_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails the write, like a full disk.
}

void ThrowIfInterrupted() {
  if (pending_signal != 0) throw Interrupted();
}

}  // namespace decodelab
