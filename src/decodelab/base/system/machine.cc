#include "decodelab/base/system/machine.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>
#include <vector>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"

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

// Infinite if the variable is not set, or is 0, which to Slurm means all that there is.
double SlurmLimit(const char* variable) {
  const double limit = ParseNumber(Env(variable)).value_or(0);
  return limit > 0 ? limit : INFINITY;
}

// A cluster need not confine its jobs with cgroups.
double SlurmMemory() {
  const double cpus = std::min(SlurmLimit("SLURM_CPUS_PER_TASK"), SlurmLimit("SLURM_CPUS_ON_NODE"));
  const double mebibytes =
      std::min(SlurmLimit("SLURM_MEM_PER_NODE"), SlurmLimit("SLURM_MEM_PER_CPU") * cpus);
  return mebibytes * (1 << 20);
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
  cpus = std::min({cpus, SlurmLimit("SLURM_CPUS_PER_TASK"), SlurmLimit("SLURM_CPUS_ON_NODE")});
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
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && std::cmp_less(address_space.rlim_cur, bytes)) {
    bytes = static_cast<int64_t>(address_space.rlim_cur);
  }
  return static_cast<int64_t>(std::min(static_cast<double>(bytes), SlurmMemory()));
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
