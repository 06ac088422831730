#include "decodelab/model/safetensors.h"

#include <optional>

#include "decodelab/base/json.h"

namespace decodelab {
namespace {

// A file is the length of its header as a uint64, that header in JSON, and the tensors' bytes.
constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100 << 20;
constexpr const char* kRemedy = "delete the file, and download or save it again";

// Empty for a type that no weight may have.
std::optional<NumberType> WeightType(const std::string& dtype) {
  if (dtype == "F32") return NumberType::kFloat32;
  if (dtype == "F16") return NumberType::kFloat16;
  if (dtype == "BF16") return NumberType::kBfloat16;
  return std::nullopt;
}

}  // namespace

NumberType StoredTensor::type() const {
  const std::optional<NumberType> type = WeightType(dtype);
  if (!type) {
    Refuse("{}: {} is stored as {}; save the model as float32, float16 or bfloat16",
           file->path().string(), name, dtype);
  }
  return *type;
}

void StoredTensor::ReadStored(size_t first, std::span<std::byte> out) const {
  const size_t bytes = BytesOf(type());
  Assert(first * bytes + out.size() <= size * bytes, "a read stays inside its tensor");
  file->Read(offset + first * bytes, out);
  if (!AllFinite(type(), out)) {
    Refuse(
        "{}: {} holds NaN or infinity, so training diverged or the file is damaged; use another "
        "checkpoint",
        file->path().string(), name);
  }
}

void StoredTensor::Read(size_t first, std::span<float> out) const {
  std::vector<std::byte> stored(out.size() * BytesOf(type()));
  ReadStored(first, stored);
  Widen(type(), stored, out);
}

std::vector<float> StoredTensor::ReadAll() const {
  std::vector<float> values(size);
  Read(0, values);
  return values;
}

TensorIndex IndexSafetensors(const fs::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string place = path.string();
  uint64_t header_size = 0;
  if (file->size() >= kLengthBytes) {
    file->Read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  }
  if (header_size == 0 || header_size > kMaxHeaderBytes ||
      header_size > file->size() - kLengthBytes) {
    Refuse("{} is cut short or is not a safetensors file; {}", place, kRemedy);
  }
  const auto header = ParseJson(file->Read(kLengthBytes, header_size), place);
  if (!header.is_object()) Refuse("{} is not a safetensors file; {}", place, kRemedy);
  const uint64_t data_size = file->size() - kLengthBytes - header_size;

  TensorIndex index;
  uint64_t last_end = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    ReadingJson(fmt::format("{}: {}", place, name), [&] {
      StoredTensor tensor{file, name, entry.at("dtype"), entry.at("shape")};
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
      if (end > data_size) {
        Refuse("{} is cut short: {} lies past its end at byte {}; {}", place, name, file->size(),
               kRemedy);
      }
      bool overflow = false;
      for (const size_t extent : tensor.shape) {
        overflow |= __builtin_mul_overflow(tensor.size, extent, &tensor.size);
      }
      // An element of any type takes at least a bit. This bound keeps the next product in range.
      const bool too_large = overflow || tensor.size > 8 * data_size;
      const std::optional<NumberType> type = WeightType(tensor.dtype);
      const bool wrong_length = type && tensor.size * BytesOf(*type) != end - begin;
      if (too_large || begin > end || wrong_length) {
        Refuse("{}: the shape of {} does not match its bytes; {}", place, name, kRemedy);
      }
      tensor.offset = kLengthBytes + header_size + begin;
      index.emplace(name, std::move(tensor));
      last_end = std::max(last_end, end);
    });
  }
  // Bytes are left over if two downloads wrote to the same file.
  if (last_end < data_size) {
    Refuse("{} has {} bytes after its last tensor; {}", place, data_size - last_end, kRemedy);
  }
  return index;
}

}  // namespace decodelab
