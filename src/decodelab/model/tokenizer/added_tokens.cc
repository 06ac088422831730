#include "decodelab/model/tokenizer/added_tokens.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

bool IsWhiteSpace(std::string_view character) {
  static const Pattern kSpace(R"(\p{White_Space})", "the tokenizer");
  return IsUtf8(character) && kSpace.FoundIn(character);
}

// Unicode's definition of \w, which is wider than PCRE2's.
bool IsWordCharacter(std::string_view character) {
  static const Pattern kWord(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])",
                             "the tokenizer");
  return IsUtf8(character) && kWord.FoundIn(character);
}

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return IsWordCharacter(LastCharacter(text.substr(0, begin))) ||
         IsWordCharacter(FirstCharacter(text.substr(end)));
}

std::string_view WithoutLeadingSpace(std::string_view text) {
  while (IsWhiteSpace(FirstCharacter(text))) text.remove_prefix(FirstCharacter(text).size());
  return text;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  while (IsWhiteSpace(LastCharacter(text))) text.remove_suffix(LastCharacter(text).size());
  return text;
}

}  // namespace

void AddedTokenTrie::Insert(const AddedToken& token) {
  if (token.text.size() > kMaxTokenBytes) {
    Refuse("the added token {} is longer than {} bytes; shorten or remove it", token.id,
           kMaxTokenBytes);
  }
  if (token.text.empty()) return;
  Node node = 0;
  for (const char byte : token.text) {
    const auto unused = static_cast<Node>(children_.size() + 1);
    node = children_.try_emplace({node, byte}, unused).first->second;
  }
  tokens_.try_emplace(node, token);
}

AddedTokenTrie::Walk AddedTokenTrie::WalkAlong(std::string_view text) const {
  Walk walk;
  Node node = 0;
  for (const char byte : text) {
    const auto child = children_.find({node, byte});
    if (child == children_.end()) return walk;
    node = child->second;
    if (const auto it = tokens_.find(node); it != tokens_.end()) walk.longest = &it->second;
  }
  walk.reached_end = true;
  return walk;
}

void AddedTokenTrie::Cut(std::string_view text, StretchStart start, std::vector<Token>& tokens,
                         const StretchSink& between) const {
  size_t done = 0;       // The text before this has been handed on or swallowed.
  size_t space_end = 0;  // Remembered, so that no white space is scanned twice.
  for (size_t at = 0; !tokens_.empty() && at < text.size();) {
    const AddedToken* token = WalkAlong(text.substr(at)).longest;
    if (token == nullptr) {
      ++at;
      continue;
    }
    const size_t begin = at;
    at += token->text.size();
    if (token->single_word && TouchesWord(text, begin, at)) continue;

    // As in the tokenizers library, a token is found even in white space that another swallowed.
    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (token->lstrip) before = WithoutTrailingSpace(before);
    if (!before.empty()) between(before, start);
    tokens.push_back(token->id);
    start = StretchStart::kCut;
    if (token->rstrip) {
      space_end = text.size() - WithoutLeadingSpace(text.substr(std::max(at, space_end))).size();
    }
    done = token->rstrip ? space_end : at;
  }
  if (done < text.size()) between(text.substr(done), start);
}

bool AddedTokenTrie::CouldBreak(std::string_view text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    const Walk walk = WalkAlong(text.substr(at));
    if (walk.longest != nullptr || (walk.reached_end && at > 0)) return true;
  }
  return false;
}

}  // namespace decodelab
