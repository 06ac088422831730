// A Dfa that is fed bytes, since a token may hold part of a character. It reads them as the saved
// text does: bytes that are not UTF-8 are U+FFFD, and so is an unfinished last character.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

#include "decodelab/decoding/constraints/dfa.h"

namespace decodelab {

class ByteAutomaton {
 public:
  struct Position {
    Dfa::State state = Dfa::kStart;  // After the last whole character.
    // The characters that the bytes since then can still become.
    CodePointRange unfinished{0, 0};
    uint8_t missing_bytes = 0;

    auto operator<=>(const Position&) const = default;
  };

  explicit ByteAutomaton(Dfa dfa) : dfa_(std::move(dfa)) {}

  // Empty if no allowed text starts so. In the middle of a character it may let a dead end through,
  // which CanGrow then detects.
  [[nodiscard]] std::optional<Position> Step(const Position& from, uint8_t byte) const {
    if (from.missing_bytes > 0 || byte >= 0x80) return StepBeyondAscii(from, byte);
    return AfterCharacter(from.state, byte);
  }
  // Empty if no allowed text starts so.
  [[nodiscard]] std::optional<Position> Read(Position from, std::string_view bytes) const;
  // Whether the bytes that Step has let through can grow into an allowed text.
  [[nodiscard]] bool CanGrow(const Position& position) const;
  [[nodiscard]] bool Accepts(const Position& position) const;

  // No fewer bytes than this lead to an allowed text.
  [[nodiscard]] size_t BytesToGo(const Position& position) const;
  // Some text is this many bytes away. The position must be one that can grow.
  [[nodiscard]] size_t SureBytesToGo(const Position& position) const;
  [[nodiscard]] size_t MostBytesToGo() const;
  // Whether some allowed text contains `text`.
  [[nodiscard]] bool CanHold(std::string_view text) const;

 private:
  [[nodiscard]] std::optional<Position> AfterCharacter(Dfa::State state, char32_t code) const {
    const Dfa::State next = dfa_.Next(state, dfa_.alphabet.ClassOf(code));
    if (next == Dfa::kDead) return std::nullopt;
    return Position{next};
  }
  [[nodiscard]] std::optional<Position> StepBeyondAscii(const Position& from, uint8_t byte) const;

  Dfa dfa_;
};

}  // namespace decodelab
