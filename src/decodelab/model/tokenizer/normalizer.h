// Rewrites text before it is split into words.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "decodelab/model/tokenizer/stretch.h"

namespace decodelab {

struct NormalizerStep {
  enum Kind : uint8_t { kNfc, kPrepend, kReplace };
  Kind kind;
  std::string content;  // What is prepended, or what `literal` is replaced by.
  std::string literal;
};

// Bytes that are not UTF-8 pass through. The tokenizers library follows another version of Unicode,
// so its NFC may order a recently added combining mark, such as U+0898, differently.
std::string NormalizeText(std::span<const NormalizerStep> steps, std::string_view text,
                          StretchStart start);

}  // namespace decodelab
