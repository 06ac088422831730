#include "decodelab/model/open/adapter.h"

#include "decodelab/base/files.h"
#include "decodelab/base/json.h"

namespace decodelab {

std::string BaseOfAdapter(Repository& adapter) {
  const std::string place = adapter.Require(kAdapterConfig).string();
  const Json config = ParseJson(ReadFile(place), place);
  const auto text_of = [&](const char* key) {
    return config.contains(key) && config[key].is_string() ? config[key].get<std::string>() : "";
  };
  std::string base = text_of("base_model_name_or_path");
  if (base.empty()) {
    Refuse("{} does not name its base model; set base_model_name_or_path to that id or folder",
           place);
  }
  if (fs::is_directory(base)) return base;
  // A relative path starts where the adapter was trained, which is often beside it.
  const fs::path beside = fs::path(place).parent_path().parent_path() / base;
  if (fs::is_directory(adapter.name()) && fs::is_directory(beside)) return beside.string();
  if (!LooksLikeHubId(base)) {
    Refuse(
        "{}: the base model '{}' is neither a folder here nor a Hugging Face id; correct "
        "base_model_name_or_path",
        place, base);
  }
  return text_of("revision").empty() ? base : base + '@' + text_of("revision");
}

std::vector<fs::path> FindAdapterFiles(Repository& adapter) {
  constexpr const char* kWeights = "adapter_model.safetensors";
  constexpr const char* kPickled = "adapter_model.bin";
  const fs::path config = adapter.Require(kAdapterConfig);
  if (const auto weights = adapter.Find(kWeights)) return {config, *weights};
  if (const auto weights = adapter.Find(kPickled)) return {config, *weights};
  Refuse("{} has {} but no {}; save the adapter there with save_pretrained", adapter.name(),
         kAdapterConfig, kWeights);
}

}  // namespace decodelab
