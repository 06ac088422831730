#include "decodelab/model/backends/torch_backend.h"

#include <dlfcn.h>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/host.h"

namespace decodelab {
namespace {

fs::path FindTorchModule() {
  if (ThisHost().torch_module) return ThisHost().torch_module();
  BuildPart("torch");
  fs::path path = LibraryFolder() / "libdecodelab_torch.so";
  if (!fs::exists(path)) {
    Refuse(
        ".pt files, `export`, the portable backend, bfloat16 and GPUs need LibTorch, which this "
        "installation lacks. Use ./decodelab in a checkout, as in `./decodelab run FILE`, which "
        "sets LibTorch up");
  }
  return path;
}

const TorchBackend* OpenTorchModule() {
  const fs::path path = FindTorchModule();
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  void* entry = library != nullptr ? dlsym(library, "DecodelabTorchBackend") : nullptr;
  if (entry == nullptr) {
    throw std::runtime_error(
        fmt::format("cannot load the LibTorch backend: {}; if its file is damaged, remove that to "
                    "have it built again",
                    dlerror()));
  }
  const TorchBackend* backend = reinterpret_cast<const TorchBackend* (*)()>(entry)();
  // A process has one LibTorch, whoever loads it first, and no two versions are compatible.
  if (backend->LoadedVersion() != backend->BuiltForVersion()) {
    Refuse(
        "{} was built for LibTorch {}, but this process has loaded {}; beside another torch, "
        "install decodelab with pip, which builds against that",
        path.string(), backend->BuiltForVersion(), backend->LoadedVersion());
  }
  NoteLibraryVersion("LibTorch", backend->LoadedVersion());
  return backend;
}

}  // namespace

const TorchBackend& Torch() {
  static const TorchBackend* const kBackend = OpenTorchModule();
  return *kBackend;
}

}  // namespace decodelab
