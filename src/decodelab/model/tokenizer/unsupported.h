// The one refusal for whatever a tokenizer's files ask for and this program lacks.
#pragma once

#include <string_view>

#include "decodelab/base/errors.h"

namespace decodelab {

[[noreturn]] inline void RefuseTokenizerFeature(std::string_view what) {
  Refuse(
      "{} is not implemented; docs/tokenizers.md lists what is. If another tokenizer has the same "
      "ids, name it with `tokenizer`",
      what);
}

}  // namespace decodelab
