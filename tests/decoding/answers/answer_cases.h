// For tests that list texts with their answers.
#pragma once

#include "decodelab/decoding/answers/answer_reader.h"
#include "support.h"

namespace decodelab {

constexpr std::string_view kNone = "<none>";

inline Settings OfType(const std::string& type, const std::string& match = "auto") {
  return Settings().Set(option::kAnswerType, type).Set(option::kAnswerMatch, match);
}

// How the replies came about.
struct Situation {
  Strings stops{};
  bool is_cut = false;
  bool is_chat = false;
  std::string prompt{};
};

// Each case is a text and its answer.
inline void ExpectAnswers(const Settings& keys,
                          const std::vector<std::pair<std::string_view, std::string_view>>& cases,
                          const Situation& situation = {}) {
  const AnswerReader reader(keys);
  const ReplyContext context =
      reader.ContextOf(situation.prompt, {}, situation.stops, situation.is_chat);
  for (const auto& [text, answer] : cases) {
    EXPECT_EQ(reader.Read(text, situation.is_cut, context).value_or(std::string(kNone)), answer)
        << text;
  }
}

inline void ExpectAllAre(const std::string& type, std::string_view answer,
                         const std::vector<std::string_view>& texts) {
  for (const std::string_view text : texts) ExpectAnswers(OfType(type), {{text, answer}});
}

}  // namespace decodelab
