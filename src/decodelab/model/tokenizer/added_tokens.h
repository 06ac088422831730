// Added tokens, such as <|im_start|>, are cut out of a text whole before it is split into words.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "decodelab/api/sample.h"
#include "decodelab/model/tokenizer/stretch.h"

namespace decodelab {

struct AddedToken {
  std::string text;
  Token id = 0;
  bool normalized = false;   // It is sought after the normalizer has run, not before.
  bool lstrip = false;       // It swallows the white space before it.
  bool rstrip = false;       // It swallows the white space after it.
  bool single_word = false;  // It does not match next to a letter, a digit or an underscore.
};

class AddedTokenTrie {
 public:
  // The search at each byte of a text goes as deep as the longest token.
  static constexpr size_t kMaxTokenBytes = 1000;

  // Of two tokens with one text, the first is kept.
  void Insert(const AddedToken& token);

  // Appends the id of each token in `text` to `tokens`, and calls `between` for the stretches
  // around them, all in order. The leftmost match wins, and of those the longest.
  using StretchSink = std::function<void(std::string_view stretch, StretchStart start)>;
  void Cut(std::string_view text, StretchStart start, std::vector<Token>& tokens,
           const StretchSink& between) const;

  // Whether cutting out these tokens first could break up an occurrence of `text`, which would have
  // won if all were sought together.
  [[nodiscard]] bool CouldBreak(std::string_view text) const;

 private:
  using Node = uint32_t;  // The root is 0.
  struct Walk {
    const AddedToken* longest = nullptr;
    bool reached_end = false;  // Some token starts with all of the text.
  };
  [[nodiscard]] Walk WalkAlong(std::string_view text) const;

  boost::unordered_flat_map<std::pair<Node, char>, Node> children_;
  boost::unordered_flat_map<Node, AddedToken> tokens_;
};

}  // namespace decodelab
