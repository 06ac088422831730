// The machine, and the share of it that this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace decodelab {

// Empty if the variable is not set.
std::string Env(const char* name);

// These two respect the CPU affinity and the limits of the process's cgroups.
int UsableCpus();
int64_t UsableMemory();

int64_t PeakMemory();
// Gives the memory that the allocator holds unused back to the system.
void ReturnFreedMemory();

std::string CpuName();

}  // namespace decodelab
