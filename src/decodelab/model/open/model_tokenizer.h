// Finds a model's tokenizer, and checks that the two fit.
#pragma once

#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/model/backends/torch_backend.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

bool IsScriptFile(const std::string& model);
EmbeddedFiles ReadScriptFiles(const std::string& path);

// The id or folder that the tokenizer comes from. `tokenizer` is empty for the model's own.
std::string TokenizerName(const std::string& model, const std::string& tokenizer);

TokenizerFiles ReadTokenizerFiles(const std::string& name, const Resources& resources);

struct OpenedTokenizer {
  TokenizerFiles files;
  Tokenizer tokenizer;
};

// It is our own if that can read the files, and otherwise transformers'. An adapter with no
// tokenizer has that of its base model.
OpenedTokenizer OpenTokenizer(const std::string& name, const Resources& resources);

// Checks that `tokenizer` was made for `model`, and lets it decode all that the model can emit.
// `name` is empty for the model's own.
void FitTokenizer(Tokenizer& tokenizer, const std::string& name, const std::string& model,
                  size_t vocabulary, const Resources& resources);

// For two models that are to read one sequence of ids. One may have added tokens that the other
// lacks, but every id that both have must stand for the same bytes.
void RefuseUnlessSameTokens(const Tokenizer& a, const std::string& name_of_a, const Tokenizer& b,
                            const std::string& name_of_b);

}  // namespace decodelab
