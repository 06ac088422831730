// Everything that needs LibTorch lives in a library of its own, opened on first use. Linking it
// would add half a second to the start of every command.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/model/checkpoint.h"

namespace decodelab {

// Contents by name, of the files that a TorchScript archive carries beside its module.
using EmbeddedFiles = std::map<std::string, std::string>;

class TorchBackend {
 public:
  virtual ~TorchBackend() = default;

  virtual void CheckDevice(const std::string& device) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Model> LoadPortable(const Checkpoint& checkpoint,
                                                            const Resources& resources) const = 0;
  virtual void Export(const Checkpoint& checkpoint, const EmbeddedFiles& files,
                      const fs::path& path) const = 0;

  [[nodiscard]] virtual EmbeddedFiles ReadEmbedded(const fs::path& path) const = 0;
  // `known` has the end tokens, and the context unless that is 0. The module supplies the rest.
  [[nodiscard]] virtual std::unique_ptr<Model> LoadScript(const fs::path& path, ModelInfo known,
                                                          const Resources& resources) const = 0;
};

const TorchBackend& Torch();

}  // namespace decodelab
