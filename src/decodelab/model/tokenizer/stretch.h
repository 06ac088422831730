// The parts into which a text is cut on its way to tokens.
#pragma once

#include <cstdint>
#include <string_view>

#include "decodelab/base/strings.h"

namespace decodelab {

// Where a stretch of text begins. This decides whether some tokenizers put a space before it.
enum class StretchStart : uint8_t {
  kText,    // At the start of a whole text.
  kCut,     // After an added token or a split.
  kJoined,  // In the middle of what the model sees as one stretch, so it never gains a space.
};

// Calls `on_valid` with each longest run of valid UTF-8, and `on_invalid` with each other byte.
template <class Valid, class Invalid>
void ForEachUtf8Run(std::string_view bytes, Valid on_valid, Invalid on_invalid) {
  while (!bytes.empty()) {
    const size_t valid = ValidUtf8Length(bytes);
    if (valid > 0) {
      on_valid(bytes.substr(0, valid));
      bytes.remove_prefix(valid);
    } else {
      on_invalid(bytes.substr(0, 1));
      bytes.remove_prefix(1);
    }
  }
}

}  // namespace decodelab
