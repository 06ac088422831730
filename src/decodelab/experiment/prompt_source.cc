#include "decodelab/experiment/prompt_source.h"

#include <algorithm>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/intervals.h"
#include "decodelab/experiment/prompts/records.h"
#include "decodelab/experiment/yaml_to_json.h"

namespace decodelab {
namespace {

void RefuseIfAnyIsCut(const Yaml& node) {
  // What follows an id, or a field that is a number, is surely a comment.
  const bool is_number_field = !node.key.empty() && ParseNumber(node.text);
  if (node.key != "id" && !is_number_field) node.RefuseIfCutByComment();
  std::ranges::for_each(node.items, RefuseIfAnyIsCut);
}

Record ListItemToRecord(const Yaml& item) {
  RefuseIfAnyIsCut(item);
  if (item.kind == Yaml::kMap) return {YamlToJson(item), item.place, Record::kYaml};
  if (item.kind == Yaml::kNull) {
    Refuse("{}: the prompt here or just above is empty; if it starts with #, put it in quotes",
           item.place);
  }
  if (!item.comment.empty()) {
    Warn(
        fmt::format("{}: YAML takes '{:.40}' as a comment; if the prompt goes on, put it in quotes",
                    item.place, Trim(item.comment)));
  }
  return Record::BareText(item.Text("a prompt"), item.place);
}

bool IsSavedCopy(const std::filesystem::path& path) {
  return path.parent_path().parent_path().string().ends_with(std::string("/") +
                                                             kSavedPromptsFolder);
}

// Some shipped experiments read a file that the user makes, as the README beside it explains.
void RefuseIfNotYetMade(const std::filesystem::path& path) {
  const std::filesystem::path readme = path.parent_path() / "README.md";
  const bool beside_shipped_prompts = path.parent_path().string().ends_with("configs/prompts");
  if (beside_shipped_prompts && !exists(path) && exists(readme)) {
    Refuse("cannot read {}: there is no such file; {} says which files you make, and how",
           path.string(), readme.string());
  }
}

// The memory that the program leaves. Prompts always get a few MiB, so that a tiny --memory is
// refused by the planner, which can say how much the run needs.
size_t BytesForPrompts(int64_t memory_bytes) {
  constexpr int64_t kBytesForProgram = 128 << 20;
  constexpr int64_t kLeastBytes = 16 << 20;
  return std::max(memory_bytes - kBytesForProgram, kLeastBytes);
}

}  // namespace

PromptLoader::PromptLoader(FieldNames fields, size_t limit, int64_t memory_bytes)
    : fields_(std::move(fields)),
      limit_(limit),
      memory_bytes_(memory_bytes),
      free_bytes_(BytesForPrompts(memory_bytes)) {}

// A run holds several copies of each prompt. run/plan_memory.cc charges for them at the same rate.
void PromptLoader::Charge(const Prompt& prompt, const std::string& place) {
  const size_t tokens = prompt.tokens ? prompt.tokens->size() : 0;
  const size_t bytes =
      1024 + 4 * (prompt.id.size() + prompt.text.size() + prompt.other_fields.size() + tokens);
  if (bytes > free_bytes_) {
    Refuse(
        "{}: the prompts do not fit in --memory {}, which is full after {}; raise --memory, or "
        "read fewer prompts with `limit`",
        place, FormatBytes(memory_bytes_), Count(prompts_read_, "prompt"));
  }
  free_bytes_ -= bytes;
  ++prompts_read_;
}

std::vector<Prompt> PromptLoader::Read(const Yaml& source, const RecordNeeds& needs) {
  PromptReader reader(fields_, needs);
  std::vector<Prompt> prompts;
  std::unordered_map<std::string, std::string> places;  // By id.
  IntervalReferences intervals;
  const auto add = [&](const Record& record) {
    Prompt prompt = reader.Read(record);
    Charge(prompt, record.place);
    if (const auto [first, fresh] = places.emplace(prompt.id, record.place); !fresh) {
      Refuse("{}: the id '{}' is used already at {}; ids must differ", record.place, prompt.id,
             first->second);
    }
    intervals.Add(record, fields_.reference.empty() ? "reference" : fields_.reference,
                  prompts.size());
    prompts.push_back(std::move(prompt));
    return prompts.size() != limit_;
  };

  const bool from_file = source.kind == Yaml::kScalar;
  if (from_file) {
    RefuseIfNotYetMade(source.text);
    RecordOptions options{.expected_fields = {"prompt", "text", "prompt_tokens", "id", "messages"},
                          .keys = fields_.file,
                          .memory_bytes = free_bytes_};
    if (!fields_.prompt.empty()) options.expected_fields = {fields_.prompt};
    needs.AddExpectedFields(options.expected_fields);
    if (IsSavedCopy(source.text)) {
      RefuseFileKeys(fields_.file, "the prompts that a results folder has saved");
      // A copy is JSON with an id in each record, so it can be larger than its original.
      options.max_file_bytes *= 1024;
      options.max_record_bytes *= 64;
    }
    ReadRecords(source.text, options, add);
  } else {
    source.Expect(Yaml::kList, "prompts, if not a file,");
    RefuseFileKeys(fields_.file, "the list of prompts at " + source.place);
    for (const Yaml& item : source.items) {
      if (!add(ListItemToRecord(item))) break;
    }
  }
  if (prompts.empty()) {
    Refuse("{}: there are no prompts; add at least one",
           from_file ? source.text + ":1" : source.place);
  }
  reader.Finish();
  for (const auto& [number, interval] : intervals.Finish()) {
    Prompt& prompt = prompts[number];
    prompt.references = {interval};
    Json fields = ParseOwnJson(prompt.other_fields);
    fields["reference"] = interval;
    prompt.other_fields = DumpJson(fields);
  }
  return prompts;
}

}  // namespace decodelab
