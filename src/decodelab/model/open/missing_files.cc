#include "decodelab/model/open/missing_files.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"

namespace decodelab {
namespace {

constexpr const char* kForAdapter =
    "merge it into its base model with peft's merge_and_unload, and call save_pretrained";
constexpr const char* kForGguf = "name the model that they were made from";

bool HoldsExtension(const fs::path& folder, const char* extension) {
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& file) {
    return file.path().extension() == extension;
  });
}

std::string HowToConvert(const std::string& name) {
  const size_t at = name.find('@');
  const std::string source =
      at == std::string::npos || fs::is_directory(name)
          ? fmt::format("{:?}", name)
          : fmt::format("{:?}, revision={:?}", name.substr(0, at), name.substr(at + 1));
  return fmt::format(
      "in Python, call from_pretrained({}).save_pretrained(FOLDER) on transformers' "
      "AutoModelForCausalLM and AutoTokenizer, and give that folder as `model`",
      source);
}

[[noreturn]] void RefuseInFolder(const std::string& folder, const std::string& file) {
  if (fs::exists(fs::path(folder) / "adapter_config.json")) {
    Refuse("{} has no {}: it holds an adapter; {}", folder, file, kForAdapter);
  }
  if (file == "model.safetensors" && HoldsExtension(folder, ".safetensors")) {
    Refuse(
        "{} has no {}, and no model.safetensors.index.json to list its shards; copy that file "
        "too, or save the model there with save_pretrained",
        folder, file);
  }
  if (HoldsExtension(folder, ".gguf")) {
    Refuse("{} has no {}, and GGUF files are not read; {}", folder, file, kForGguf);
  }
  if (file == "model.safetensors" && HoldsExtension(folder, ".bin")) {
    Refuse("{} has no {}, and .bin files are not read. To convert them, {}", folder, file,
           HowToConvert(folder));
  }
  Refuse("{} has no {}; save the model there with save_pretrained", folder, file);
}

}  // namespace

void RefuseMissingFile(const Repository& repository, const std::string& file) {
  const std::string& name = repository.name();
  if (repository.is_folder()) RefuseInFolder(name, file);
  if (file == "config.json") {
    Refuse(
        "{} is not a folder, and the hub has no config.json for it; check the name and revision. "
        "If it holds GGUF files, {}. If it holds an adapter, {}",
        name, kForGguf, kForAdapter);
  }
  if (file == "model.safetensors") {
    Refuse(
        "{} has no model.safetensors, and no other format is read. If one of its pull requests "
        "adds that file, name {}@refs/pr/NUMBER. Or else, {}",
        name, name.substr(0, name.find('@')), HowToConvert(name));
  }
  Refuse("the hub has no {} for {}, so its checkpoint is incomplete; name another revision", file,
         name);
}

}  // namespace decodelab
