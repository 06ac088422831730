#include "decodelab/system/machine.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

namespace fs = std::filesystem;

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
  double cpus = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof set, &set) == 0) cpus = CPU_COUNT(&set);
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

void ReturnFreedMemory() { malloc_trim(0); }

std::string CpuName() {
  const std::string name = ProcField("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU part " + ProcField("/proc/cpuinfo", "CPU part") : name;
}

}  // namespace decodelab
