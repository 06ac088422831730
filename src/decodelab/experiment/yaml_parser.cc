// Builds a Yaml from yaml-cpp's events, since its own tree hides repeated keys and alias cycles.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <map>
#include <sstream>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {
namespace {

class Builder : public YAML::EventHandler {
 public:
  Builder(std::string origin, bool numbered) : origin_(std::move(origin)), numbered_(numbered) {}

  [[nodiscard]] std::string Place(const YAML::Mark& mark) const {
    return numbered_ ? fmt::format("{}:{}", origin_, mark.line + 1) : origin_;
  }
  Yaml TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) {
      Refuse("{}: unexpected text; a file holds one YAML mapping", Place(mark));
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Leaf({.place = Place(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    // yaml-cpp turns the escapes \_ and \N into lone bytes.
    if (!IsUtf8(value)) Refuse("{}: write this escape as \\uXXXX", Place(mark));
    Leaf(Yaml::Scalar(value, Place(mark), tag != "?"), anchor);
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
  void Charge(const Yaml& node, size_t depth) {
    if (depth > kMaxYamlDepth) Refuse("{}: nested more than {} deep", node.place, kMaxYamlDepth);
    bytes_ += node.text.size() + node.key.size();
    if (++nodes_ > kMaxYamlNodes || bytes_ > 8 * kMaxYamlBytes) {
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
    (open_.empty() ? root_ : open_.back().first.items.emplace_back()) = std::move(node);
  }

  // Keys and values arrive in turn.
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
    const auto bits = [&](size_t from) {
      return std::stoul(std::string(text.substr(from, 4)), nullptr, 16) & 0x3FF;
    };
    joined += fmt::format("{}\\U{:08x}", text.substr(at, *end - 12 - at),
                          0x10000 + (bits(*end - 10) << 10) + bits(*end - 4));
    at = *end;
  }
  return joined.append(text.substr(at));
}

}  // namespace

Yaml ParseYaml(const std::string& text, const std::string& origin, bool numbered_lines) {
  Builder builder(origin, numbered_lines);
  std::istringstream in(text);
  try {
    for (YAML::Parser parser(in); parser.HandleNextDocument(builder);) {
    }
  } catch (const YAML::Exception& error) {
    if (error.msg.starts_with(YAML::ErrorMsg::INVALID_UNICODE)) {
      if (const std::string joined = JoinSurrogates(text); joined != text) {
        return ParseYaml(joined, origin, numbered_lines);
      }
    }
    Refuse(
        "{}: not valid YAML: {}. Indent with spaces, and put text with \\ or : in 'single quotes'",
        builder.Place(error.mark), error.msg);
  }
  return builder.TakeRoot();
}

}  // namespace decodelab
