#include "decodelab/store/samples_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/store/prompt_json.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/store/store.h"
#include "decodelab/system/interrupts.h"

namespace decodelab {
namespace {

constexpr size_t kTokensAtOnce = 1 << 17;
constexpr size_t kBytesAtOnce = 4 << 20;

// An input's record is left out where the first input's says the same.
size_t WritePrompts(const fs::path& path, const SetIndex& set_index, const StoreReader& store) {
  size_t missing = 0;
  const auto describe = [&](size_t i, size_t p) {
    const InputPrompt& each = set_index.inputs[i].prompts[p];
    Json record{
        {"prompt_id", each.prompt.id}, {"prompt", each.prompt.text}, {"tokens", each.tokens}};
    const Json other = Json::parse(each.prompt.other_fields);
    for (const auto& [key, value] : other.items()) {
      const bool taken =
          record.contains(key) || std::ranges::count(set_index.design.columns, key) > 0;
      record[taken ? "record_" + key : key] = value;
    }
    if (!set_index.inputs[i].scored) return record;
    if (const auto scored = store.Read(set_index.Key({i, p}))) {
      record["token_model_logprobs"] = scored->samples.at(0).token_model_logprobs;
    } else {
      ++missing;
    }
    return record;
  };
  AtomicFile file(path);
  for (size_t i = 0; i < set_index.inputs.size(); ++i) {
    const Input& input = set_index.inputs[i];
    for (size_t p = 0; p < input.prompts.size(); ++p) {
      Json record = describe(i, p);
      if (i > 0 && p < set_index.inputs[0].prompts.size() && record == describe(0, p)) continue;
      if (i > 0 || input.mark.Has("prompts")) record.update(SettingsToJson(input.mark));
      file.Write(DumpJson(record) + '\n');
    }
  }
  file.Commit();
  return missing;
}

}  // namespace

std::string SampleLines(const Json& start, const SetResult& set) {
  std::string lines;
  for (size_t i = 0; i < set.samples.size(); ++i) {
    Json record = start;
    record["index"] = i;
    AddSampleFields(set.samples[i], record);
    record["model_rows"] = set.model_rows;
    lines += DumpJson(record) + '\n';
  }
  return lines;
}

bool WriteSamples(const ResultsFolder& folder, const SetIndex& set_index, int threads) {
  const StoreReader store(folder.sets());
  size_t missing = WritePrompts(folder / "prompts.jsonl", set_index, store);
  size_t total = missing;
  std::set<std::pair<size_t, size_t>> lacking;  // (prompt, input)

  AtomicFile file(folder / "samples.jsonl");
  std::vector<std::pair<SetId, size_t>> batch;
  size_t weight = 0;
  const auto flush = [&] {
    ThrowIfInterrupted();
    std::vector<std::optional<std::string>> lines(batch.size());
    ParallelFor(threads, batch.size(), [&](size_t i) {
      const auto& [id, cell] = batch[i];
      if (const auto set = store.Read(set_index.Key(id))) {
        lines[i] = SampleLines(set_index.RecordStart(id, cell), *set);
      }
    });
    for (size_t i = 0; i < batch.size(); ++i) {
      file.Write(lines[i].value_or(""));
      if (lines[i]) continue;
      ++missing;
      lacking.emplace(batch[i].first.prompt, batch[i].first.input);
    }
    total += batch.size();
    batch.clear();
    weight = 0;
  };
  for (size_t c = 0; c < set_index.design.cells.size(); ++c) {
    const Cell& plan = set_index.design.cells[c];
    const Settings& columns = set_index.design.cells[c].columns;
    for (size_t p = 0; p < set_index.inputs.at(plan.input).prompts.size(); ++p) {
      for (size_t repeat = 0; repeat < plan.repeats; ++repeat) {
        batch.emplace_back(SetId{plan.input, p, c, repeat}, c);
        weight += columns.Get(option::kSamples) * (columns.Get(option::kMaxNewTokens) + 8);
        if (weight >= kTokensAtOnce) flush();
      }
    }
  }
  flush();
  file.Commit();

  if (store.origins_read().size() > 1) {
    Warn(fmt::format("these results mix builds, backends or CPUs, which agree only to rounding: {}",
                     fmt::join(store.origins_read(), "; ")));
  }
  if (missing > 0) {
    Strings ids;
    for (const auto& [p, input] : lacking) {
      if (ids.size() < 12) ids.push_back(set_index.inputs[input].prompts[p].prompt.id);
    }
    Warn(
        fmt::format("{} of {} are missing, for {} ({}{}); run the experiment, or its unfinished "
                    "shards, again",
                    missing, Count(total, "set"), Count(lacking.size(), "prompt"),
                    fmt::join(ids, ", "), ids.size() < lacking.size() ? ", ..." : ""));
  }
  return missing == 0;
}

void ReadSamples(const fs::path& path, const Design& design, int threads,
                 const std::function<void(std::span<const SavedSet>)>& visit) {
  std::unordered_map<std::string, size_t> cells;
  for (const Cell& cell : design.cells) cells.emplace(cell.label, cells.size());
  std::vector<std::pair<std::string, size_t>> lines;
  std::vector<SavedSet> sets;  // The last may go on in the lines to come.
  size_t bytes = 0;

  const auto parse = [&](const std::string& line, size_t number) {
    const std::string place = fmt::format("{}:{}", path.string(), number);
    const Json json = ParseJson(line, place);
    return ReadingJson(place, [&] {
      const auto cell = cells.find(json.at("cell"));
      if (cell == cells.end()) Refuse("{}: manifest.json has no such cell", place);
      SavedSet set{cell->second, json.at("prompt_id"), json.at("repeat")};
      set.result = {{At(place, [&] { return SampleFromJson(json, false); })},
                    json.value("model_rows", 0)};
      return set;
    });
  };
  const auto flush = [&](bool last) {
    ThrowIfInterrupted();
    std::vector<SavedSet> parsed(lines.size());
    ParallelFor(threads, lines.size(),
                [&](size_t i) { parsed[i] = parse(lines[i].first, lines[i].second); });
    const auto name = [](const SavedSet& s) { return std::tie(s.cell, s.prompt_id, s.repeat); };
    for (SavedSet& one : parsed) {
      if (!sets.empty() && one.cell < sets.back().cell) {
        Refuse("{} is not in the order of its cells; run the experiment again to restore it",
               path.string());
      }
      if (sets.empty() || name(sets.back()) != name(one)) {
        sets.push_back(std::move(one));
      } else {
        sets.back().result.samples.push_back(std::move(one.result.samples[0]));
      }
    }
    const auto whole = static_cast<ptrdiff_t>(sets.size() - (last || sets.empty() ? 0 : 1));
    visit(std::span(sets).first(whole));
    sets.erase(sets.begin(), sets.begin() + whole);
    lines.clear();
    bytes = 0;
  };
  ForEachLine(path, [&](std::string_view line, size_t number) {
    if (!Trim(line).empty()) lines.emplace_back(line, number);
    bytes += line.size();
    if (bytes >= kBytesAtOnce) flush(false);
  });
  flush(true);
}

SavedPrompts::SavedPrompts(const fs::path& path, const Strings& columns, bool with_tokens)
    : origin_(path.string()) {
  ForEachLine(path, [&](std::string_view line, size_t number) {
    if (Trim(line).empty()) return;
    const std::string place = fmt::format("{}:{}", origin_, number);
    const Json record = ParseJson(line, place);
    ReadingJson(place, [&] {
      Entry entry{.references = ReferencesFromJson(record)};
      if (with_tokens) record.at("tokens").get_to(entry.tokens);
      for (const std::string& name : columns) {
        if (record.contains(name)) entry.mark.Set(name, ValueFromJson(record[name]));
      }
      entries_.emplace(record.at("prompt_id"), std::move(entry));
    });
  });
}

// The last record whose mark fits the cell; the first input's stands in for those left out.
const SavedPrompts::Entry& SavedPrompts::Find(const std::string& id, const Cell& cell) const {
  const auto [first, last] = entries_.equal_range(id);
  if (first == last) Refuse("{} has no prompt '{}', which the samples name", origin_, id);
  const Entry* found = &first->second;
  for (auto it = first; it != last; ++it) {
    const bool fits = std::ranges::all_of(it->second.mark.values(), [&](const auto& setting) {
      const Value* value = cell.columns.Find(setting.first);
      return value != nullptr && *value == setting.second;
    });
    if (fits) found = &it->second;
  }
  return *found;
}

}  // namespace decodelab
