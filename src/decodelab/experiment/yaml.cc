#include "decodelab/experiment/yaml.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

std::string Scalar(const std::string& text, bool quoted) {
  static const Pattern kPlain(R"(^(?!(null|Null|NULL)\z)-?[A-Za-z0-9_./][A-Za-z0-9_./@+-]*\z)", "");
  return !quoted && kPlain.FoundIn(text) ? text : QuoteText(text);
}

std::string Flow(const Yaml& node) {
  if (node.kind == Yaml::kNull) return "null";
  if (node.kind == Yaml::kScalar) return Scalar(node.text, node.quoted);
  const bool map = node.kind == Yaml::kMap;
  Strings parts;
  for (const Yaml& item : node.items) {
    parts.push_back((map ? Scalar(item.key, false) + ": " : "") + Flow(item));
  }
  return fmt::format("{}{}{}", map ? '{' : '[', fmt::join(parts, ", "), map ? '}' : ']');
}

}  // namespace

const Yaml* Yaml::Find(std::string_view name) const {
  const auto it = std::ranges::find(items, name, &Yaml::key);
  return kind != kMap || it == items.end() ? nullptr : &*it;
}

Yaml* Yaml::Find(std::string_view name) {
  return const_cast<Yaml*>(std::as_const(*this).Find(name));
}

void Yaml::Set(std::string name, Yaml value) {
  value.key = std::move(name);
  Yaml* old = Find(value.key);
  (old != nullptr ? *old : items.emplace_back()) = std::move(value);
}

void Yaml::Erase(std::string_view name) {
  std::erase_if(items, [&](const Yaml& item) { return item.key == name; });
}

const std::string& Yaml::Text(std::string_view what) const {
  Expect(kScalar, what);
  return text;
}

void Yaml::Expect(Kind wanted, std::string_view what) const {
  constexpr std::array kNames{"nothing", "a single value", "a list, as in [a, b]",
                              "a mapping, as in {key: value}"};
  if (kind == wanted) return;
  Refuse("{}: {} must be {}, but is {:.60}", place, what, kNames[wanted],
         kind == kNull ? "empty" : Flow(*this));
}

std::string EmitYaml(const Yaml& mapping) {
  std::string out;
  for (const Yaml& entry : mapping.items) {
    const std::string line = fmt::format("{}: {}\n", entry.key, Flow(entry));
    if (line.size() <= 80 || entry.items.empty()) {
      out += line;
      continue;
    }
    out += entry.key + ":\n";
    for (const Yaml& item : entry.items) {
      out += fmt::format(
          "  {} {}\n", entry.kind == Yaml::kMap ? Scalar(item.key, false) + ":" : "-", Flow(item));
    }
  }
  return out;
}

}  // namespace decodelab
