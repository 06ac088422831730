// Everything that needs LibTorch lives in a library of its own, opened on first use. Linking it
// would add half a second to the start of every command. TorchScript is deprecated upstream, so a
// checkout pins LibTorch's version.
//
// No two versions of LibTorch are compatible, so the wheel compiles that library on the user's
// machine, against pip's torch. Its files therefore include no other library's headers than
// LibTorch's and fmt's, which torch ships too.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/model/architecture.h"
#include "decodelab/model/model.h"
#include "decodelab/model/stored_weights.h"

namespace decodelab {

// Contents by name, of the files that a TorchScript archive carries beside its module.
using EmbeddedFiles = std::map<std::string, std::string>;

struct PortableModel {
  const Architecture& architecture;
  const StoredWeights& weights;
  const ModelInfo& info;
  Precision precision;
  NumberType kv_type;
};

class TorchBackend {
 public:
  virtual ~TorchBackend() = default;

  // The version of LibTorch that this was compiled against, and the one that the process has
  // loaded.
  [[nodiscard]] virtual std::string BuiltForVersion() const = 0;
  [[nodiscard]] virtual std::string LoadedVersion() const = 0;

  // While the result exists, this thread's operators use so many threads, and float32 is whole.
  [[nodiscard]] virtual std::shared_ptr<void> HoldSettings(int threads) const = 0;

  // Refuses a GPU that is not there. The limit is most of its free memory.
  [[nodiscard]] virtual GpuInfo FindGpu(const std::string& device) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Model> LoadPortable(const PortableModel& model,
                                                            const Resources& resources) const = 0;
  virtual void Export(const PortableModel& model, const EmbeddedFiles& files,
                      const fs::path& path) const = 0;

  [[nodiscard]] virtual EmbeddedFiles ReadEmbedded(const fs::path& path) const = 0;
  // `known` has the end tokens, any GPU, and the context unless that is 0. The module supplies the
  // rest.
  [[nodiscard]] virtual std::unique_ptr<Model> LoadScript(const fs::path& path, ModelInfo known,
                                                          const Resources& resources) const = 0;
};

const TorchBackend& Torch();

}  // namespace decodelab
