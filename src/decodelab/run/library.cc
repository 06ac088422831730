// The public functions of decodelab.h that load a model or run an experiment.
#include "decodelab/decodelab.h"
#include "decodelab/run/generator.h"
#include "decodelab/run/run.h"

namespace decodelab {

struct LanguageModel::State : Generator {
  using Generator::Generator;
};

LanguageModel::LanguageModel(const std::string& name, const Resources& resources, Registry registry,
                             const std::string& tokenizer, const std::string& precision,
                             const std::string& kv_precision)
    : state_(std::make_shared<const State>(
          std::make_shared<const ResidentModel>(name, tokenizer, resources,
                                                Precisions{precision, kv_precision}),
          std::move(registry))) {}

std::vector<Token> LanguageModel::Tokenize(std::string_view text) const {
  return state_->Tokenize(text, {});
}

std::vector<Token> LanguageModel::TokenizeWithFormat(std::string_view text,
                                                     const Settings& format) const {
  return state_->Tokenize(text, format);
}

std::string LanguageModel::Detokenize(std::span<const Token> tokens) const {
  return state_->Detokenize(tokens);
}

std::vector<Sample> LanguageModel::Generate(std::string_view prompt, const Settings& settings,
                                            const StopPredicate& stop) const {
  return state_->Generate(prompt, settings, stop).result.samples;
}

std::vector<Sample> LanguageModel::Score(std::string_view prompt,
                                         const Strings& continuations) const {
  return state_->Score(prompt, continuations, {});
}

std::vector<Sample> LanguageModel::ScoreWithFormat(std::string_view prompt,
                                                   const Strings& continuations,
                                                   const Settings& format) const {
  return state_->Score(prompt, continuations, format);
}

fs::path RunExperiment(const fs::path& file, const RunOptions& options, const Registry& registry) {
  const Keys keys(registry);
  const RunRequest request{file, options.overrides, options.out,
                           {},   options.resources, options.report};
  if (const Strings plugins = FindPluginFiles(request, keys); !plugins.empty()) {
    RefusePlugins(plugins);
  }
  const Prepared prepared(request, keys);
  Run(prepared, request, keys);
  return prepared.folder.path();
}

}  // namespace decodelab
