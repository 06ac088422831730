// A model by name: found, downloaded and checked, with the weights loaded only on request.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/base/precisions.h"
#include "decodelab/model/model.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

class ModelSource {
 public:
  virtual ~ModelSource() = default;

  [[nodiscard]] virtual const ModelInfo& info() const = 0;
  [[nodiscard]] virtual const Tokenizer& tokenizer() const = 0;
  // The files that the tokenizer came from, which hold the chat template too.
  [[nodiscard]] virtual const TokenizerFiles& tokenizer_files() const = 0;
  [[nodiscard]] virtual std::string backend() const = 0;
  // The hub's commit, or empty if the model did not come from there.
  [[nodiscard]] virtual std::string revision() const = 0;
  // Hashes all the weights and the configuration anew on each call, since a file can change while
  // its name and date stay the same.
  [[nodiscard]] virtual std::string HashWeights() const = 0;

  [[nodiscard]] virtual std::shared_ptr<const Model> Load() const = 0;
  virtual void Export(const std::filesystem::path& path) const = 0;
};

bool IsScriptFile(const std::string& model);

// The id or folder that the tokenizer comes from. `tokenizer` is empty for the model's own.
std::string TokenizerName(const std::string& model, const std::string& tokenizer);

// `tokenizer` is empty for the model's own. `resources` has been through ResolveResources.
// The precision of the products chooses the backend, if `resources` has not.
std::unique_ptr<ModelSource> OpenModel(const std::string& model, const std::string& tokenizer,
                                       const Resources& resources,
                                       const Precisions& precisions = {});
// The same model's tokenizer and its files, without its weights.
TokenizerFiles OpenTokenizerFiles(const std::string& model, const std::string& tokenizer,
                                  const Resources& resources);
Tokenizer OpenTokenizer(const std::string& model, const std::string& tokenizer,
                        const Resources& resources);

// Checks the resources, and fills in the threads and the memory where they are 0.
Resources ResolveResources(Resources resources);

}  // namespace decodelab
