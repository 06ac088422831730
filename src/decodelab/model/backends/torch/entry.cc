// The entry point of libdecodelab_torch.so.
#include <caffe2/core/common.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/import.h>

#include "decodelab/base/errors.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/script.h"
#include "decodelab/model/backends/torch/transformer_module.h"
#include "decodelab/model/backends/torch_backend.h"

namespace decodelab {
namespace {

// Calls `open`, and turns any error from it into advice on how to save the file.
template <class F>
auto OpeningArchive(const fs::path& path, F open) {
  try {
    return open();
  } catch (const std::exception& error) {
    ThrowIfOutOfMemory(error);
    Refuse(
        "{} is not a whole TorchScript file ({}); save it with torch.jit.script(model).save(...),"
        " not torch.save",
        path.string(), Reason(error).substr(0, 160));
  }
}

// The context length that the module declares as an attribute, or else GPT-2's.
size_t ContextOf(const torch::jit::Module& module) {
  for (const char* name : {"n_positions", "max_position_embeddings", "context_length"}) {
    if (module.hasattr(name) && module.attr(name).isInt() && module.attr(name).toInt() > 0) {
      return module.attr(name).toInt();
    }
  }
  return 1024;
}

class Backend : public TorchBackend {
 public:
  [[nodiscard]] std::string BuiltForVersion() const override {
    const std::map<std::string, std::string> options = CAFFE2_BUILD_STRINGS;
    return options.at("TORCH_VERSION");
  }
  [[nodiscard]] std::string LoadedVersion() const override {
    return caffe2::GetBuildOptions().at("TORCH_VERSION");
  }

  [[nodiscard]] std::shared_ptr<void> HoldSettings(int threads) const override {
    struct Settings {
      explicit Settings(int count) : threads(count) {}
      TorchThreads threads;
      WholeFloat32 whole_float32;
    };
    return std::make_shared<Settings>(threads);
  }

  [[nodiscard]] GpuInfo FindGpu(const std::string& device) const override {
    return CallingTorch([&] { return DescribeGpu(device); });
  }

  [[nodiscard]] std::unique_ptr<Model> LoadPortable(const PortableModel& model,
                                                    const Resources& resources) const override {
    return LoadTreeModel(model, resources);
  }

  void Export(const PortableModel& model, const EmbeddedFiles& files,
              const fs::path& path) const override {
    AtomicFile file(path);
    // LibTorch aborts if a write fails while it closes the archive, so it must never see one fail.
    std::exception_ptr failure;
    const auto write = [&](const void* data, size_t size) {
      try {
        if (!failure) file.Write({static_cast<const char*>(data), size});
      } catch (...) {
        failure = std::current_exception();
      }
      return size;
    };
    torch::jit::ExportModule(BuildSequenceModule(model), write, {files.begin(), files.end()});
    if (failure) std::rethrow_exception(failure);
    file.Commit();
  }

  [[nodiscard]] EmbeddedFiles ReadEmbedded(const fs::path& path) const override {
    return OpeningArchive(path, [&] {
      caffe2::serialize::PyTorchStreamReader archive(path.string());
      if (!archive.hasRecord("constants.pkl")) throw std::runtime_error("it holds no code");
      EmbeddedFiles files;
      constexpr std::string_view kFolder = "extra/";  // Where torch.jit.save puts `_extra_files`.
      for (const std::string& record : archive.getAllRecords()) {
        if (!record.starts_with(kFolder)) continue;
        const auto [data, size] = archive.getRecord(record);
        const std::string name = record.substr(kFolder.size());
        files[name].assign(static_cast<const char*>(data.get()), size);
      }
      return files;
    });
  }

  [[nodiscard]] std::unique_ptr<Model> LoadScript(const fs::path& path, ModelInfo known,
                                                  const Resources& resources) const override {
    const at::Device device(resources.device);
    const auto module =
        OpeningArchive(path, [&] { return torch::jit::load(path.string(), device); });
    if (known.context == 0) known.context = ContextOf(module);
    return AdaptScript({module, path.string(), device}, std::move(known), resources);
  }
};

}  // namespace
}  // namespace decodelab

extern "C" const decodelab::TorchBackend* DecodelabTorchBackend() {
  static const decodelab::Backend kBackend;
  return &kBackend;
}
