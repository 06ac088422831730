#include "decodelab/experiment/document.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/hub/repository.h"
#include "decodelab/system/machine.h"
#include "decodelab/system/text_file.h"

namespace decodelab {
namespace {

constexpr int kMostFiles = 256;

std::string Absolute(const std::string& path, const fs::path& base) {
  const bool home = path.starts_with("~/");
  std::string text =
      fs::weakly_canonical(home ? Env("HOME") + path.substr(1) : (base / path).string());
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

class Reader {
 public:
  explicit Reader(const Keys& keys) : keys_(keys) {}

  Yaml Read(const fs::path& file) {
    const fs::path identity = fs::weakly_canonical(file);
    if (std::ranges::count(open_, identity) > 0) {
      Refuse("{} and {} include each other; remove one `include`", file.string(),
             open_.back().string());
    }
    if (++files_ > kMostFiles || open_.size() > kMaxYamlDepth) {
      Refuse("more than {} includes, or nested more than {} deep", kMostFiles, kMaxYamlDepth);
    }
    open_.push_back(identity);
    Yaml own = ParseYaml(DecodeTextFile(ReadFile(file, kMaxYamlBytes), file), file);
    if (own.kind == Yaml::kNull) own = {.kind = Yaml::kMap};
    own.place = file;
    own.Expect(Yaml::kMap, "an experiment");
    Yaml document = Resolve(std::move(own), fs::absolute(file).parent_path());
    open_.pop_back();
    return document;
  }

  Yaml Resolve(Yaml own, const fs::path& base) {
    for (const Yaml& entry : own.items) static_cast<void>(keys_.Find(entry));
    Yaml document = Included(own.Find("include"), base);
    own.Erase("include");
    ResolvePaths(own, base, false);
    if (Yaml* baseline = own.Find("baseline")) ResolvePaths(*baseline, base, false);
    ForEachMapping(own.Find("sweep"), [&](Yaml& grid) {
      const auto resolve = [&](Yaml& axes) { ResolvePaths(axes, base, true); };
      resolve(grid);
      ForEachMapping(grid.Find("zip"), resolve);
      ForEachMapping(grid.Find("exclude"), resolve);
    });
    Overlay(document, own);
    document.place = own.place;
    return document;
  }

 private:
  Yaml Included(const Yaml* include, const fs::path& base) {
    Yaml merged{.kind = Yaml::kMap};
    if (include == nullptr || include->kind == Yaml::kNull) return merged;
    for (const Yaml& path : include->kind == Yaml::kList ? include->items : std::vector{*include}) {
      const fs::path file = Absolute(path.Text("include"), base);
      Overlay(merged, At(path.place, [&] { return Read(file); }));
    }
    return merged;
  }

  // In a sweep, a list under `prompts` or `include` is an axis, and each item is one value.
  void ResolvePaths(Yaml& mapping, const fs::path& base, bool in_sweep) {
    for (Yaml& entry : mapping.items) {
      const bool model = entry.key == "model" || entry.key == "tokenizer";
      const bool axis = entry.kind == Yaml::kList && (model || in_sweep);
      const std::string key = entry.key;
      for (Yaml& value : axis ? std::span(entry.items) : std::span(&entry, 1)) {
        if (key == "include" && in_sweep && value.kind != Yaml::kMap) {
          value.items = Included(&value, base).items;
          value.kind = Yaml::kMap;
        }
        if (value.kind != Yaml::kScalar || value.text.empty()) continue;
        const bool on_hub = model && LooksLikeHubId(value.text) && !value.text.ends_with(".pt") &&
                            !fs::exists(base / value.text);
        if (key == "prompts" || (model && !on_hub)) value.text = Absolute(value.text, base);
      }
    }
  }

  const Keys& keys_;
  std::vector<fs::path> open_;
  int files_ = 0;
};

Yaml ParseArgument(const Key& key, const std::string& text, const std::string& place) {
  const Setting& setting = key.setting;
  const bool list = std::holds_alternative<Strings>(setting.fallback);
  const bool bracketed = (text.starts_with('[') && (text.ends_with(']') || !setting.free_text)) ||
                         (text.starts_with('{') && !setting.free_text);
  if (bracketed && (list || !setting.free_text)) return ParseYaml(text, place, false);
  if (text == "null" && !setting.free_text) return {.place = place};
  if (text.empty() && list) return {.kind = Yaml::kList, .place = place};
  if (setting.free_text || setting.name == "prompts" || setting.name == "baseline" ||
      text.find(',') == std::string::npos) {
    return Yaml::Scalar(text, place, setting.free_text);
  }
  Yaml values{.kind = Yaml::kList, .place = place};
  for (const std::string& part : Split(text, ',')) {
    values.items.push_back(Yaml::Scalar(std::string(Trim(part)), place));
  }
  return values;
}

}  // namespace

Yaml ReadDocument(const fs::path& file, const Keys& keys) { return Reader(keys).Read(file); }

Yaml ParseOverrides(const Strings& arguments, const Keys& keys) {
  Yaml overrides{.kind = Yaml::kMap, .place = "the command line"};
  for (const std::string& argument : arguments) {
    const std::string place = fmt::format("in '{:.60}'", RepairUtf8(argument));
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) Refuse("unexpected argument '{}'; write key=value", argument);
    if (!IsUtf8(argument)) Refuse("{}: not valid UTF-8", place);
    std::string name = argument.substr(0, equals);
    const std::string text = argument.substr(equals + 1);

    Yaml* parent = &overrides;
    Yaml value = Yaml::Scalar(text, place, true);
    if (name.starts_with("events.") || name.starts_with("baseline.")) {
      const std::string outer = Split(name, '.')[0];
      if (overrides.Find(outer) == nullptr) {
        overrides.Set(outer, {.kind = Yaml::kMap, .place = place});
      }
      parent = overrides.Find(outer);
      parent->Expect(Yaml::kMap, outer);
      name.erase(0, outer.size() + 1);
    } else {
      value = ParseArgument(keys.Find(name), text, place);
    }
    if (const Yaml* first = parent->Find(name)) {
      Refuse("'{}' is given twice, {} and {}; to sweep it, write {}=a,b", name, first->place, place,
             name);
    }
    parent->Set(name, std::move(value));
  }
  return Reader(keys).Resolve(std::move(overrides), fs::current_path());
}

void Overlay(Yaml& document, const Yaml& top) {
  for (const Yaml& entry : top.items) {
    const auto erase = [&](Yaml& axes) {
      axes.Erase(entry.key);
      ForEachMapping(axes.Find("include"), [&](Yaml& preset) { preset.Erase(entry.key); });
    };
    ForEachMapping(document.Find("sweep"), [&](Yaml& grid) {
      erase(grid);
      ForEachMapping(grid.Find("zip"), erase);
    });
  }
  for (const Yaml& entry : top.items) document.Set(entry.key, entry);
}

}  // namespace decodelab
