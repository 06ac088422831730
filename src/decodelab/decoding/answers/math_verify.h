// Which mathematical answers are right, and which are equal, as the library math-verify sees it.
// It runs in child processes, so that one endless simplification can be stopped.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

// The processor time that one answer may take. Unlike a clock, it gives a busy machine the same
// marks.
constexpr int kSecondsToJudge = 5;

struct MathVerdict {
  enum Kind : uint8_t { kRight, kWrong, kUnjudged };
  Kind kind = kUnjudged;
  std::string spelling{};  // One spelling for all the answers that are equal.
};

// The distinct answers that were given to prompts with these references.
struct MathQuestion {
  Strings references;
  std::map<std::string, MathVerdict> answers{};
};

// Refuses if the library is not installed. A checkout installs it.
void RequireMathVerify();

// Fills in the verdict of every answer.
void JudgeMathematics(std::span<MathQuestion> questions, int threads, bool quiet);

}  // namespace decodelab
