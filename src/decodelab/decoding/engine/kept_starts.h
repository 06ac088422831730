// The starts of prompts that jobs still to come will share.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "decodelab/decoding/engine/prompt_position.h"

namespace decodelab {

class KeptStarts {
 public:
  // How many positions of this prompt are kept.
  [[nodiscard]] size_t Find(std::span<const Token> tokens) const { return Path(tokens).size(); }
  // The positions of a prompt: those that are kept, and then new ones. Of these, the first
  // `shared_later` are kept from now on. Without that number, what is kept stays as it is.
  SharedPrompt Take(std::span<const Token> tokens, std::optional<size_t> shared_later);
  // Lets go of the positions that no job is using, and returns whether there were any.
  bool DropUnused();

  // How many positions exist, kept or not. Any thread may ask.
  [[nodiscard]] size_t positions() const { return positions_; }

 private:
  struct Kept {
    uint64_t number;
    std::shared_ptr<PromptPosition> position;
  };
  // By the parent's number and the token. A prompt's first position has the parent 0.
  using Trie = std::map<std::pair<uint64_t, Token>, Kept>;

  [[nodiscard]] std::vector<Trie::const_iterator> Path(std::span<const Token> tokens) const;

  std::atomic<size_t> positions_{0};
  Trie trie_;
  uint64_t last_number_ = 0;
};

}  // namespace decodelab
