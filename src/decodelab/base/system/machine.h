// The machine, and the share of it that this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace decodelab {

// Empty if the variable is not set.
std::string Env(const char* name);

// The least of what the machine, the CPU affinity, the process's cgroups, its Slurm allocation and
// `ulimit -v` allow.
int UsableCpus();
int64_t UsableMemory();

int64_t PeakMemory();
// Gives the memory that the allocator holds unused back to the system.
void ReturnFreedMemory();

std::string CpuName();

}  // namespace decodelab
