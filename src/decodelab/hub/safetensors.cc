#include "decodelab/hub/safetensors.h"

#include <hwy/base.h>

#include <set>

#include "decodelab/base/json.h"
#include "decodelab/kernels/logit_math.h"

namespace decodelab {
namespace {

constexpr uint64_t kMaxHeader = 100 << 20;
constexpr const char* kRemedy = "delete the file, and download or save it again";

// 0 for a type that no weight may have.
size_t ElementBytes(const std::string& dtype) {
  return dtype == "F32" ? 4 : dtype == "F16" || dtype == "BF16" ? 2 : 0;
}

}  // namespace

void StoredTensor::Read(size_t first, std::span<float> out) const {
  Assert(first + out.size() <= size, "a read stays inside its tensor");
  if (dtype == "F32") {
    file->Read(offset + 4 * first, std::as_writable_bytes(out));
  } else if (ElementBytes(dtype) == 2) {
    std::vector<uint16_t> halves(out.size());
    file->Read(offset + 2 * first, std::as_writable_bytes(std::span(halves)));
    const bool brain = dtype == "BF16";
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = brain ? hwy::F32FromBF16(hwy::BitCastScalar<hwy::bfloat16_t>(halves[i]))
                     : hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(halves[i]));
    }
  } else {
    Refuse("{}: {} is stored as {}; save the model as float32, float16 or bfloat16",
           file->path().string(), name, dtype);
  }
  if (!AllFinite(out)) {
    Refuse(
        "{}: {} holds NaN or infinity, so training diverged or the file is damaged; use another "
        "checkpoint",
        file->path().string(), name);
  }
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
  if (file->size() >= 8) file->Read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  if (header_size == 0 || header_size > kMaxHeader || header_size > file->size() - 8) {
    Refuse("{} is cut short or is not a safetensors file; {}", place, kRemedy);
  }
  const auto header = ParseJson<nlohmann::json>(file->Read(8, header_size), place);
  if (!header.is_object()) Refuse("{} is not a safetensors file; {}", place, kRemedy);
  const uint64_t data_size = file->size() - 8 - header_size;

  TensorIndex index;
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
      const size_t bytes = ElementBytes(tensor.dtype);
      if (overflow || begin > end || tensor.size > 8 * data_size ||
          (bytes != 0 && tensor.size * bytes != end - begin)) {
        Refuse("{}: the shape of {} does not match its bytes; {}", place, name, kRemedy);
      }
      tensor.offset = 8 + header_size + begin;
      index.emplace(name, std::move(tensor));
    });
  }
  return index;
}

std::vector<fs::path> FindWeightFiles(Repository& repository) {
  constexpr const char* kIndex = "model.safetensors.index.json";
  const auto whole = repository.Local(kIndex) ? repository.Local("model.safetensors")
                                              : repository.Find("model.safetensors");
  if (whole) return {*whole};
  const auto index = repository.Find(kIndex);
  if (!index) {
    Refuse("{} has no model.safetensors; load the model in transformers and call save_pretrained",
           repository.name());
  }
  const auto json = ParseJson<nlohmann::json>(ReadFile(*index), index->string());
  std::set<std::string> shards;
  ReadingJson(index->string(), [&] {
    for (const auto& shard : json.at("weight_map")) shards.insert(shard.get<std::string>());
  });
  std::vector<fs::path> paths;
  for (const std::string& shard : shards) {
    if (shard.find('/') != std::string::npos) {
      Refuse("{}: the shard '{}' is outside its folder", index->string(), shard);
    }
    paths.push_back(repository.Require(shard));
  }
  return paths;
}

}  // namespace decodelab
