// Reads tokenizer_config.json, special_tokens_map.json and added_tokens.json as transformers does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decodelab/model/tokenizer/added_tokens.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

struct TokenizerSideFiles {
  std::vector<AddedToken> added;  // Those that come with an id.
  std::vector<AddedToken> named;  // Those that have a role, such as pad_token. They have no id yet.
  // These three are empty where the files say null, and absent where they say nothing.
  std::optional<std::string> bos_token;
  std::optional<std::string> eos_token;
  std::optional<std::string> pad_token;
  bool add_bos_token = false;

  // The members below are used only where there is no tokenizer.json.
  std::string tokenizer_class;
  bool add_prefix_space = false;
  bool add_eos_token = false;
};

TokenizerSideFiles ReadTokenizerSideFiles(const TokenizerFiles& files, const std::string& origin);

}  // namespace decodelab
