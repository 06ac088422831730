#include "decodelab/experiment/yaml.h"

#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <array>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr size_t kMaxFlowLineBytes = 80;

class YamlWriter {
 public:
  YamlWriter() { emitter_.SetNullFormat(YAML::LowerNull); }

  // The outermost `block_levels` levels have a line for each item, and deeper ones are in brackets.
  std::string Write(const Yaml& node, int block_levels) {
    WriteNode(node, block_levels);
    Assert(emitter_.good(), "YAML can be written");
    return ReplaceAll(emitter_.c_str(), EscapeMarker(), "\\U");
  }

 private:
  // The emitter turns Unicode's noncharacters into U+FFFD, and writes DEL raw, which YAML forbids.
  // They pass through it as this marker and their number, and Write makes an escape of that.
  static const std::string& EscapeMarker() {
    static const std::string kMarker = UniqueName();
    return kMarker;
  }

  static std::string MarkEscapes(std::string_view text) {
    std::string marked;
    while (!text.empty()) {
      const std::string_view before = text;
      const uint32_t code = PopCodePoint(text);
      const bool noncharacter = (code >= 0xFDD0 && code <= 0xFDEF) || (code & 0xFFFE) == 0xFFFE;
      if (noncharacter || code == 0x7F) {
        marked += fmt::format("{}{:08x}", EscapeMarker(), code);
      } else {
        marked += before.substr(0, before.size() - text.size());
      }
    }
    return marked;
  }

  // Only simple words and paths go without quotes, so that every reader of YAML sees the same text.
  void WriteScalar(const std::string& text, bool quoted) {
    static const Pattern kPlain(R"(^-?[A-Za-z0-9_./][A-Za-z0-9_./@+-]*\z)", "");
    const std::string valid = RepairUtf8(text);
    if (quoted || !kPlain.FoundIn(valid)) emitter_ << YAML::DoubleQuoted;
    emitter_ << MarkEscapes(valid);
  }

  void WriteNode(const Yaml& node, int block_levels) {
    const YAML::EMITTER_MANIP style = block_levels > 0 ? YAML::Block : YAML::Flow;
    switch (node.kind) {
      case Yaml::kNull:
        emitter_ << YAML::Null;
        break;
      case Yaml::kScalar:
        WriteScalar(node.text, node.quoted);
        break;
      case Yaml::kList:
        emitter_ << style << YAML::BeginSeq;
        for (const Yaml& item : node.items) WriteNode(item, block_levels - 1);
        emitter_ << YAML::EndSeq;
        break;
      case Yaml::kMap:
        emitter_ << style << YAML::BeginMap;
        for (const Yaml& item : node.items) {
          WriteScalar(item.key, false);
          WriteNode(item, block_levels - 1);
        }
        emitter_ << YAML::EndMap;
        break;
    }
  }

  YAML::Emitter emitter_;
};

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
  if (Yaml* old = Find(value.key)) {
    *old = std::move(value);
  } else {
    items.push_back(std::move(value));
  }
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
         kind == kNull ? "empty" : YamlWriter().Write(*this, 0));
}

void Yaml::RefuseIfCutByComment() const {
  // A comment is usually set off by two spaces before its # and one after, and a sentence is not.
  static const Pattern kSetOff(R"(^(?:\t|\s\s+)#+(?:\s|\z))", "");
  static const Pattern kAfterNothing(R"(^\s+#\s)", "");
  if (comment.empty() || (kind == kNull ? kAfterNothing : kSetOff).FoundIn(comment)) return;
  Refuse(
      "{}: YAML takes '{:.40}' as a comment, which leaves '{:.40}'; put the text in quotes, "
      "with any comment after them",
      place, Trim(comment), text);
}

std::string EmitYaml(const Yaml& mapping) {
  std::string out;
  for (const Yaml& entry : mapping.items) {
    const Yaml alone{.kind = Yaml::kMap, .items = {entry}};
    std::string lines = YamlWriter().Write(alone, 1);
    const bool too_long = lines.size() >= kMaxFlowLineBytes && !entry.items.empty();
    if (too_long) lines = YamlWriter().Write(alone, 2);
    out += lines + '\n';
  }
  return out;
}

}  // namespace decodelab
