// What Python's transformers does for us. src/python/extension/transformers.cc passes each call on
// to the package decodelab._transformers, which describes the JSON.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "decodelab/base/json.h"
#include "decodelab/model/backends/places.h"
#include "decodelab/model/backends/sequences.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

// The keys and values of a tree, in a pool for each layer.
class TreePools {
 public:
  virtual ~TreePools() = default;

  // The pass has one row, and each of its tokens has a position and a path. The pools first grow
  // to `places`.
  virtual void Run(const ModelPass& pass, std::span<const int64_t> positions,
                   std::span<const PlacePath> paths, int64_t places) = 0;
};

// A model whose weights are in memory.
class TransformersWeights {
 public:
  virtual ~TransformersWeights() = default;

  // Tries the ways to run it, and measures their memory.
  [[nodiscard]] virtual Json Examine() const = 0;
  [[nodiscard]] virtual std::unique_ptr<TreePools> NewPools() const = 0;
  [[nodiscard]] virtual std::unique_ptr<SequenceCache> NewCache(bool keeps_past) const = 0;
};

class Transformers {
 public:
  virtual ~Transformers() = default;

  // What is known of a model without its weights.
  [[nodiscard]] virtual Json Describe(const Json& request) const = 0;
  [[nodiscard]] virtual std::shared_ptr<const TransformersWeights> Load(
      const Json& request) const = 0;
  // `place` is a folder, or a model in memory.
  [[nodiscard]] virtual ForeignTokenizer OpenTokenizer(const std::string& place) const = 0;

  // These two take the name of a model in memory.
  [[nodiscard]] virtual TokenizerFiles SaveTokenizer(const std::string& model) const = 0;
  [[nodiscard]] virtual std::string Hash(const std::string& model) const = 0;
};

// `cause` says why it is needed, in case it is not there.
const Transformers& ImportTransformers(const std::string& cause);

// Runs by sequences if `info` has those, and otherwise on the tree.
std::unique_ptr<Model> NewTransformersModel(std::shared_ptr<const TransformersWeights> weights,
                                            ModelInfo info, int threads);

}  // namespace decodelab
