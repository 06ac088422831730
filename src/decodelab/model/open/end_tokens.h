// The tokens at which a model's generation stops.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "decodelab/base/json.h"
#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

// A model's config.json and generation_config.json. One that it lacks is an empty object.
struct ModelConfigs {
  std::string origin;  // The folder, id or archive, for messages.
  Json config;
  Json generation_config;
};

// `files` maps the names of files to their contents.
ModelConfigs ParseModelConfigs(const std::map<std::string, std::string>& files,
                               const std::string& origin);

// Gives the ids in generation_config.json, else those in config.json, else the tokenizer's own end
// token. That token also stands in, with a warning, for an id that is not below `vocabulary`.
// transformers differs if generation_config.json names no end token: it then never stops.
std::vector<Token> EndTokens(const ModelConfigs& configs, const Tokenizer& tokenizer,
                             size_t vocabulary);

// A model's `hash` with its end tokens added. They are left out where the first release took the
// same ones, so that its stored work resumes.
std::string WithEndTokens(const std::string& hash, const std::vector<Token>& end_tokens,
                          const Json& config, const Tokenizer& tokenizer);

}  // namespace decodelab
