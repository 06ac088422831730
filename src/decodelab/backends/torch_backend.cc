#include "decodelab/backends/torch_backend.h"

#include <dlfcn.h>

#include "decodelab/base/errors.h"
#include "decodelab/system/build.h"

namespace decodelab {

const TorchBackend& Torch() {
  static const TorchBackend* const kBackend = [] {
    BuildPart("torch");
    const fs::path path = LibraryFolder() / "libdecodelab_torch.so";
    if (!fs::exists(path)) {
      Refuse(
          ".pt files, `export`, --backend portable and --device cuda need LibTorch, which this "
          "installation lacks, as the one from pip does. Use ./decodelab in a checkout, as in "
          "`./decodelab run FILE`, which sets LibTorch up");
    }
    void* library = dlopen(path.c_str(), RTLD_LAZY);
    void* entry = library != nullptr ? dlsym(library, "DecodelabTorchBackend") : nullptr;
    if (entry == nullptr) {
      throw std::runtime_error(fmt::format("cannot load the LibTorch backend: {}", dlerror()));
    }
    return reinterpret_cast<const TorchBackend* (*)()>(entry)();
  }();
  return *kBackend;
}

}  // namespace decodelab
