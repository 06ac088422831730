// How to compute. Nothing here changes a result beyond rounding. Checked in model/open/source.cc.
#pragma once

#include <cstdint>
#include <string>

namespace decodelab {

struct Resources {
  int threads = 0;             // 0: as many as the process may use.
  std::string device = "cpu";  // Or "cuda", "cuda:N", "auto".
  std::string backend{};       // "tuned", "portable" or "transformers"; empty chooses one.
  int64_t memory_bytes = 0;    // 0: half of what the process may use.
  int batch_rows = 0;          // The most positions in one pass; 0: 256, or 1,024 on a GPU.
  bool kv_cache = true;
  bool offline = false;
  bool quiet = false;               // No progress on stderr. Warnings still appear.
  int64_t device_memory_bytes = 0;  // Of a GPU; 0: nine tenths of what is free there.
};

}  // namespace decodelab
