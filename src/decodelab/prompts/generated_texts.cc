#include "decodelab/prompts/generated_texts.h"

#include <algorithm>

#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/prompts/records.h"

namespace decodelab {

TextFile ReadTexts(const fs::path& path, const FieldNames& /*fields*/) {
  TextFile file;
  ReadRecords(path, {"prompt_id", "text"}, [&](const Record& record) {
    const std::optional<std::string> text = record.Text("text");
    const auto name = [&](const char* field, const char* fallback) {
      const std::string value = record.Text(field).value_or(fallback);
      return record.from_table ? std::string(Trim(value)) : value;
    };
    const std::string id = name("prompt_id", "");
    if (!text || id.empty()) {
      Refuse(
          "{}: no {}; each record needs prompt_id and text, and may have cell, repeat and "
          "reference",
          record.place, text ? "prompt_id" : "text");
    }
    const Value repeat = At(record.place, [&] {
      return ParseValue({"repeat", int64_t{0}, "", {0, 1e9}}, record.Text("repeat").value_or("0"));
    });
    file.texts.push_back({file.cells.Number(name("cell", "texts")), file.prompts.Number(id),
                          static_cast<uint32_t>(std::get<int64_t>(repeat)), *text});
    if (Strings references = record.Texts("reference"); !references.empty()) {
      file.references.try_emplace(id, std::move(references));
    }
    return true;
  });
  if (file.texts.empty()) Refuse("{} holds no texts", path.string());
  std::ranges::stable_sort(file.texts, {}, &Text::set);
  return file;
}

}  // namespace decodelab
