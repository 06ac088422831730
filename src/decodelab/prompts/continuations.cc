#include "decodelab/prompts/continuations.h"

#include "decodelab/prompts/records.h"

namespace decodelab {

void ReadContinuations(const std::filesystem::path& path, const FieldNames& fields,
                       const std::function<void(const Continuation&)>& visit) {
  size_t number = 0;
  ReadRecords(path, {"prompt", "continuation"}, [&](const Record& record) {
    const std::optional<std::string> text = record.Text("continuation");
    if (!text) {
      Refuse("{}: no continuation; each record needs prompt and continuation", record.place);
    }
    visit({ToPrompt(record, ++number, fields.prompt), *text, record.place});
    return true;
  });
  if (number == 0) Refuse("{} holds no records", path.string());
}

}  // namespace decodelab
