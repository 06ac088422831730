#include "decodelab/experiment/prompts/continuations.h"

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/prompt_reader.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {

void ReadContinuations(const std::filesystem::path& path, const FieldNames& fields,
                       const std::string& prompt_template,
                       const std::function<void(const Continuation&)>& visit) {
  RecordOptions options{{"prompt", "continuation"}};
  if (!fields.prompt.empty()) options.expected_fields.push_back(Lowercase(Trim(fields.prompt)));
  RecordNeeds needs;
  needs.Add(prompt_template);
  needs.AddExpectedFields(options.expected_fields);
  PromptReader prompts(fields, needs);
  ReadRecords(path, options, [&](const Record& record) {
    const std::optional<std::string> text = record.Text("continuation");
    if (!text) {
      Refuse("{}: no continuation; each record needs prompt and continuation", record.place);
    }
    visit({prompts.Read(record), *text, record.place});
    return true;
  });
  if (prompts.count() == 0) Refuse("{} holds no records", path.string());
  prompts.Finish();
}

}  // namespace decodelab
