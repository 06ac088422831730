// Reads tensors from safetensors files.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/model/backends/cpu/kernels/number_type.h"

namespace decodelab {

struct StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  std::string dtype;
  std::vector<size_t> shape;
  size_t size = 1;      // Elements.
  uint64_t offset = 0;  // In the file.

  // A type that weights cannot have is a UserError.
  [[nodiscard]] NumberType type() const;
  // The elements from `first` on, as they are stored. A NaN or an infinity is a UserError.
  void ReadStored(size_t first, std::span<std::byte> out) const;
  // The same, widened to float32.
  void Read(size_t first, std::span<float> out) const;
  [[nodiscard]] std::vector<float> ReadAll() const;
};

using TensorIndex = std::map<std::string, StoredTensor>;

// Reads the header alone, and checks it against the file's size.
TensorIndex IndexSafetensors(const fs::path& path);

}  // namespace decodelab
