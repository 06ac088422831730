// Takes the answer out of a text, in a form in which equal answers are equal strings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decodelab/api/pattern.h"
#include "decodelab/api/settings.h"

namespace decodelab {

// An answer is never an empty string. All text is valid UTF-8. Safe to share between threads.
class AnswerReader {
 public:
  // Reads `answer`, `answer_match` and `answer_type`, and refuses a bad pattern.
  explicit AnswerReader(const Settings& settings);

  // `stops` are the stop strings of the cell that made the text.
  [[nodiscard]] std::optional<std::string> Read(std::string_view text, const Strings& stops) const;
  // The answer that a reference accepts.
  [[nodiscard]] std::optional<std::string> ReadReference(std::string_view reference) const;

 private:
  enum class Type : uint8_t { kText, kNumber, kExact };

  [[nodiscard]] std::string_view Locate(std::string_view text, const Strings& stops) const;
  [[nodiscard]] std::optional<std::string> Normalize(std::string_view text, bool last_number) const;

  std::optional<Pattern> pattern_;
  bool last_;
  Type type_ = Type::kText;
};

}  // namespace decodelab
