// YAML as a plain tree that remembers where each node came from. Scalars stay text until a
// declaration gives them a type, so `007` and `true` can be prompts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace decodelab {

constexpr size_t kMaxYamlBytes = 1 << 20;
constexpr size_t kMaxYamlDepth = 32;
constexpr size_t kMaxYamlNodes = 100000;

struct Yaml {
  enum Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = kNull;
  std::string text{};
  bool quoted = false;
  std::string place{};  // Such as "sweep.yaml:4".
  std::string key{};    // Its name in its parent, if that is a mapping.
  std::vector<Yaml> items{};
  bool merges = false;    // Laid over another mapping, it adds to that one instead of replacing it.
  std::string written{};  // For a path: what the user wrote, before `text` was made absolute.
  std::string comment{};  // One that follows an unquoted value, with the spaces before its #.

  static Yaml Scalar(std::string text, std::string place = "", bool quoted = false) {
    return {kScalar, std::move(text), quoted, std::move(place)};
  }

  [[nodiscard]] const Yaml* Find(std::string_view name) const;
  Yaml* Find(std::string_view name);
  // Replaces the entry in place, or appends it.
  void Set(std::string name, Yaml value);
  void Erase(std::string_view name);

  // These refuse a node of another kind, with its place. `what` names it.
  [[nodiscard]] const std::string& Text(std::string_view what) const;
  void Expect(Kind wanted, std::string_view what) const;
  // For free text, as in "The #1 song". It refuses a comment that may be the rest of the text.
  void RefuseIfCutByComment() const;
};

// Expands aliases and merge keys, and refuses repeated keys and anything beyond the limits.
Yaml ParseYaml(const std::string& text, const std::string& origin, bool numbered_lines = true);
std::string EmitYaml(const Yaml& mapping);

}  // namespace decodelab
