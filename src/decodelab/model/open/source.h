// A model by name: found, downloaded and checked, with the weights loaded only on request.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/base/precisions.h"
#include "decodelab/model/model.h"
#include "decodelab/model/open/model_tokenizer.h"

namespace decodelab {

class ModelSource {
 public:
  virtual ~ModelSource() = default;

  [[nodiscard]] virtual const ModelInfo& info() const = 0;
  [[nodiscard]] virtual const Tokenizer& tokenizer() const = 0;
  // The files that the tokenizer came from, which hold the chat template too.
  [[nodiscard]] virtual const TokenizerFiles& tokenizer_files() const = 0;
  [[nodiscard]] virtual std::string backend() const = 0;
  // If the model's own behaviour chose how it is run, a sentence's end that says how and why.
  [[nodiscard]] virtual std::string way() const { return ""; }
  // The hub's commit, or empty if the model did not come from there.
  [[nodiscard]] virtual std::string revision() const = 0;
  // Hashes all the weights and the configuration anew on each call, since a file can change while
  // its name and date stay the same.
  [[nodiscard]] virtual std::string HashWeights() const = 0;

  [[nodiscard]] virtual std::shared_ptr<const Model> Load() const = 0;
  // A source that had to load the weights to learn about them keeps them for the next Load. This
  // lets them go.
  virtual void DropWeights() const {}
  virtual void Export(const std::filesystem::path& path) const = 0;
};

enum class ModelUse : uint8_t {
  kRun,
  kCheck,  // It is only checked now, to be opened again later or elsewhere. No weights are loaded.
  kCheckForGpu,  // The same, for a GPU that this machine need not have.
  kExport,
};

// `tokenizer` is empty for the model's own. `resources` has been through ResolveResources. If that
// names no backend, the precision of the products chooses one of ours, and transformers gets what
// those cannot load.
std::unique_ptr<ModelSource> OpenModel(const std::string& model, const std::string& tokenizer,
                                       const Resources& resources,
                                       const Precisions& precisions = {},
                                       ModelUse use = ModelUse::kRun);

// Checks the resources, and fills in the threads and the memory where they are 0.
Resources ResolveResources(Resources resources);

}  // namespace decodelab
