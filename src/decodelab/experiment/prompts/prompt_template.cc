#include "decodelab/experiment/prompts/prompt_template.h"

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

PromptTemplate::PromptTemplate(std::string_view text) : literals_(1) {
  while (!text.empty()) {
    if (text.starts_with("{{") || text.starts_with("}}")) {
      literals_.back() += text[0];
      text.remove_prefix(2);
      continue;
    }
    if (text[0] != '{') {
      literals_.back() += text[0];
      text.remove_prefix(1);
      continue;
    }
    const size_t end = text.find_first_of("{}", 1);
    const bool closed = end != std::string_view::npos && text[end] == '}';
    const std::string_view name = closed ? Trim(text.substr(1, end - 1)) : "";
    if (name.empty()) {
      Refuse(
          "in template, the brace at '{:.30}' names no field; write a field as {{name}}, and a "
          "brace as {{{{ or }}}}",
          Printable(text));
    }
    fields_.emplace_back(name);
    literals_.emplace_back();
    text.remove_prefix(end + 1);
  }
}

std::string PromptTemplate::Fill(const Prompt& prompt) const {
  const Record record{ParseOwnJson(prompt.ToJsonLine()), fmt::format("prompt '{}'", prompt.id)};
  std::string text = literals_[0];
  for (size_t i = 0; i < fields_.size(); ++i) {
    text += record.RequiredText(fields_[i], "template");
    text += literals_[i + 1];
    if (text.size() > kMaxBuiltPromptBytes) {
      Refuse("{}: the template makes a prompt larger than the limit of {}", record.place,
             FormatBytes(kMaxBuiltPromptBytes));
    }
  }
  return text;
}

}  // namespace decodelab
