// Decoding on a model that stays loaded: what is behind LanguageModel.
#pragma once

#include <memory>
#include <string>

#include "decodelab/experiment/keys.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/run/loaded_model.h"

namespace decodelab {

// A model by name, which stays loaded from call to call.
struct ResidentModel {
  ResidentModel(const std::string& name, const std::string& tokenizer, const Resources& asked,
                Precisions precisions);

  Resources resources;
  Precisions precisions;
  std::unique_ptr<ModelSource> source;
  std::string tokenizer_name;
  LoadedModel model;
};

struct GeneratedSet {
  Settings cell;  // Normalised.
  SetResult result;
};

// Its methods are those of LanguageModel. Several, with different registries, may share a model.
class Generator {
 public:
  Generator(std::shared_ptr<const ResidentModel> loaded, Registry registry);

  [[nodiscard]] const std::shared_ptr<const ResidentModel>& loaded() const { return loaded_; }
  [[nodiscard]] const Registry& registry() const { return registry_; }

  [[nodiscard]] std::vector<Token> Tokenize(std::string_view text, const Settings& format) const;
  [[nodiscard]] std::string Detokenize(std::span<const Token> tokens) const;
  [[nodiscard]] GeneratedSet Generate(std::string_view prompt, const Settings& settings,
                                      const StopPredicate& stop) const;
  // One set for each of these finished prompts, in one run. Equal prompts get independent sets.
  // on_set(index of the prompt, its set) is called on any thread.
  void GenerateAll(std::span<const Prompt> prompts, const Settings& settings,
                   const std::function<void(size_t, SetResult)>& on_set) const;
  [[nodiscard]] std::vector<Sample> Score(std::string_view prompt, const Strings& continuations,
                                          const Settings& format) const;

 private:
  // Normalises the settings, and refuses those that only an experiment can have.
  [[nodiscard]] Settings CellOf(const Settings& settings, const Keys& keys) const;
  [[nodiscard]] GenerationConfig Configure(Settings& cell, std::span<const Prompt> prompts) const;
  [[nodiscard]] SetConstraint StartConstraints(std::string_view prompt, const Settings& cell) const;
  [[nodiscard]] Prompt Build(std::string_view text, const Settings& settings,
                             const Keys& keys) const;
  // For the methods that take no other settings than those that shape a prompt.
  [[nodiscard]] Prompt BuildFromFormat(std::string_view text, const Settings& format) const;

  std::shared_ptr<const ResidentModel> loaded_;
  Registry registry_;
  ModelConstraints constraints_;
};

}  // namespace decodelab
