// Builds a Yaml from yaml-cpp's events, since its own tree hides repeated keys and alias cycles.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <map>
#include <span>
#include <sstream>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {
namespace {

// The offset of the quote that closes the one at `opening`, or npos.
size_t FindClosingQuote(std::string_view text, size_t opening) {
  const char quote = text[opening];
  for (size_t i = opening + 1; i < text.size(); ++i) {
    const bool escape = quote == '"' ? text[i] == '\\' : text.substr(i, 2) == "''";
    if (escape) {
      ++i;
    } else if (text[i] == quote) {
      return i;
    }
  }
  return std::string_view::npos;
}

// A line inside the quotes that reads as a key or a list's item, and is indented no further than
// the key or item on whose line they open. YAML forbids that, and it shows that a later quote
// closed them by accident.
std::optional<std::string> FindSwallowedLine(std::string_view text, size_t opening,
                                             size_t closing) {
  static const Pattern kKey(R"(^ *(- +)?[a-z_]+:( |\z))", "");
  static const Pattern kItem("^ *- ", "");
  const std::vector<std::string> lines = Split(text.substr(opening, closing - opening), '\n');
  if (lines.size() == 1) return std::nullopt;
  const size_t line_start = text.rfind('\n', opening) + 1;  // 0 on the first line.
  const size_t dash = text.find_first_not_of(' ', line_start);
  const size_t key = text.find_first_not_of(" -", line_start);
  for (const std::string& line : std::span(lines).subspan(1)) {
    const size_t indent = line.find_first_not_of(' ');
    const bool is_key = key != opening && indent <= key - line_start && kKey.FoundIn(line);
    const bool is_item = text[dash] == '-' && indent <= dash - line_start && kItem.FoundIn(line);
    if (is_key || is_item) return line.substr(indent);
  }
  return std::nullopt;
}

class YamlBuilder : public YAML::EventHandler {
 public:
  YamlBuilder(std::string_view text, std::string origin, bool numbered)
      : text_(text), origin_(std::move(origin)), numbered_(numbered) {}

  [[nodiscard]] std::string Place(const YAML::Mark& mark) const {
    return numbered_ ? fmt::format("{}:{}", origin_, mark.line + 1) : origin_;
  }
  Yaml TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (started_) Refuse("{}: unexpected text; a file holds one YAML mapping", Place(mark));
    started_ = true;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Leaf({.place = Place(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const bool plain = tag == "?";
    if (!plain) CheckQuotes(mark);
    // yaml-cpp turns the escapes \_ and \N into lone bytes.
    if (!IsUtf8(value)) Refuse("{}: write this escape as \\uXXXX", Place(mark));
    Yaml node = Yaml::Scalar(value, Place(mark), !plain);
    if (plain) node.comment = CommentAfter(mark, value);
    Leaf(std::move(node), anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto it = anchors_.find(anchor);
    if (it == anchors_.end()) Refuse("{}: an alias refers to the node that holds it", Place(mark));
    Leaf(it->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open({.kind = Yaml::kList, .place = Place(mark)}, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open({.kind = Yaml::kMap, .place = Place(mark)}, anchor);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  // A scalar's mark is at its anchor or tag, if it has one.
  [[nodiscard]] size_t StartOfScalar(const YAML::Mark& mark) const {
    size_t start = mark.pos;
    while (start < text_.size() && (text_[start] == '&' || text_[start] == '!')) {
      start = text_.find_first_not_of(" \t\n", text_.find_first_of(" \t\n", start));
    }
    return start;
  }

  // The comment that ends an unquoted scalar, or that follows the colon after a key.
  [[nodiscard]] std::string CommentAfter(const YAML::Mark& mark, std::string_view value) const {
    size_t end = StartOfScalar(mark);
    // The text differs from the value only in its white space, where lines were folded.
    for (const char c : value) {
      if (c != ' ' && c != '\n') end = std::min(text_.find(c, end), text_.size() - 1) + 1;
    }
    std::string_view rest = text_.substr(std::min(end, text_.size()));
    if (rest.starts_with(':')) rest.remove_prefix(1);
    const size_t next = rest.find_first_not_of(" \t");
    if (next == std::string_view::npos || rest[next] != '#') return "";
    return RepairUtf8(rest.substr(0, rest.find('\n')));
  }

  // yaml-cpp lets a quote that is never closed take the rest of the file as its text.
  void CheckQuotes(const YAML::Mark& mark) const {
    const size_t opening = StartOfScalar(mark);
    if (opening >= text_.size() || (text_[opening] != '"' && text_[opening] != '\'')) return;
    const char quote = text_[opening];
    const size_t closing = FindClosingQuote(text_, opening);
    if (closing == std::string_view::npos) {
      Refuse("{}: a quote is never closed; add the closing {}", Place(mark), quote);
    }
    if (const std::optional<std::string> line = FindSwallowedLine(text_, opening, closing)) {
      Refuse(
          "{}: a quote is not closed before the line '{:.40}'; add the closing {}, or indent that "
          "line if it is part of the text",
          Place(mark), *line, quote);
    }
  }

  // Counts `node` and all within it against the limits.
  void Charge(const Yaml& node, size_t depth) {
    if (depth > kMaxYamlDepth) Refuse("{}: nested more than {} deep", node.place, kMaxYamlDepth);
    bytes_ += node.text.size() + node.key.size() + node.comment.size();
    ++nodes_;
    if (nodes_ > kMaxYamlNodes || bytes_ > 8 * kMaxYamlBytes) {
      Refuse("{}: too large once aliases are expanded; the limit is {} nodes", node.place,
             kMaxYamlNodes);
    }
    for (const Yaml& item : node.items) Charge(item, depth + 1);
  }

  void Leaf(Yaml node, YAML::anchor_t anchor) {
    Charge(node, open_.size());
    Attach(std::move(node), anchor);
  }
  void Open(Yaml node, YAML::anchor_t anchor) {
    Charge(node, open_.size() + 1);
    open_.emplace_back(std::move(node), anchor);
  }
  void Close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Yaml::kMap) node.items = PairUp(std::move(node.items));
    Attach(std::move(node), anchor);
  }
  void Attach(Yaml node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (open_.empty()) {
      root_ = std::move(node);
    } else {
      open_.back().first.items.push_back(std::move(node));
    }
  }

  // Makes the entries of a mapping from its keys and values, which arrive in turn. Its own entries
  // win over those that the key << merges in.
  static std::vector<Yaml> PairUp(std::vector<Yaml> flat) {
    std::vector<Yaml> entries;
    std::vector<Yaml> merged;
    std::map<std::string, std::string> places;
    for (size_t i = 0; i + 1 < flat.size(); i += 2) {
      const std::string& key = flat[i].Text("a key");
      Yaml& value = flat[i + 1];
      if (const auto [first, fresh] = places.emplace(key, flat[i].place); !fresh) {
        Refuse("{}: '{}' is given twice, here and at {}; keep one", flat[i].place, key,
               first->second);
      }
      if (key == "<<" && !flat[i].quoted) {
        merged = value.kind == Yaml::kList ? std::move(value.items) : std::vector{std::move(value)};
        continue;
      }
      if (value.kind == Yaml::kNull) value.comment = flat[i].comment;
      value.key = key;
      value.place = flat[i].place;
      entries.push_back(std::move(value));
    }
    for (Yaml& base : merged) {
      base.Expect(Yaml::kMap, "what << merges");
      for (Yaml& entry : base.items) {
        if (places.emplace(entry.key, entry.place).second) entries.push_back(std::move(entry));
      }
    }
    return entries;
  }

  std::string_view text_;
  std::string origin_;
  bool numbered_;
  bool started_ = false;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
  std::vector<std::pair<Yaml, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Yaml> anchors_;
  Yaml root_;
};

// JSON writers escape a character beyond U+FFFF as two surrogates, which yaml-cpp rejects.
std::string JoinSurrogates(std::string_view text) {
  static const Pattern kPair(R"((?i)(?<!\\)(\\\\)*\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", "");
  std::string joined;
  size_t at = 0;
  while (const std::optional<size_t> end = kPair.MatchEnd(text, at)) {
    // Each escape has six characters, and its four digits give ten bits of the code point.
    const auto bits = [&](size_t escape) {
      return std::stoul(std::string(text.substr(escape + 2, 4)), nullptr, 16) & 0x3FF;
    };
    const size_t high = *end - 12;
    const size_t low = *end - 6;
    joined += text.substr(at, high - at);
    joined += fmt::format("\\U{:08x}", 0x10000 + (bits(high) << 10) + bits(low));
    at = *end;
  }
  return joined.append(text.substr(at));
}

}  // namespace

Yaml ParseYaml(const std::string& text, const std::string& origin, bool numbered_lines) {
  YamlBuilder builder(text, origin, numbered_lines);
  std::istringstream in(text);
  try {
    YAML::Parser parser(in);
    parser.HandleNextDocument(builder);
    parser.HandleNextDocument(builder);  // The builder refuses a second document.
  } catch (const YAML::Exception& error) {
    if (error.msg.starts_with(YAML::ErrorMsg::INVALID_UNICODE)) {
      if (const std::string joined = JoinSurrogates(text); joined != text) {
        return ParseYaml(joined, origin, numbered_lines);
      }
    }
    // With a line end after it, the open quote reaches the builder, which knows where it starts.
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR && !text.ends_with('\n')) {
      return ParseYaml(text + '\n', origin, numbered_lines);
    }
    Refuse(
        "{}: not valid YAML: {}. Indent with spaces, and put text that holds ?, : or \\ in 'single "
        "quotes'",
        builder.Place(error.mark), error.msg);
  }
  return builder.TakeRoot();
}

}  // namespace decodelab
