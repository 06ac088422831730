#include "decodelab/decoding/constraints/byte_automaton.h"

#include <algorithm>

namespace decodelab {
namespace {

constexpr char32_t kReplacementCharacter = U'\uFFFD';
constexpr size_t kLongestCharacter = 4;

// The characters of `among` whose code starts with these bits, if `missing_bytes` bytes are to
// come.
CodePointRange Narrow(const CodePointRange& among, char32_t bits, int missing_bytes) {
  const int shift = 6 * missing_bytes;
  return {std::max<char32_t>(among.begin, bits << shift),
          std::min<char32_t>(among.end, (bits + 1) << shift)};
}

// Table 3-7 of the Unicode standard: no overlong forms, no surrogates, and nothing past U+10FFFF.
std::optional<ByteAutomaton::Position> AfterLeadByte(Dfa::State state, uint8_t byte) {
  if (byte < 0xC2 || byte > 0xF4) return std::nullopt;
  if (byte < 0xE0) return {{state, Narrow({0x80, 0x800}, byte & 0x1F, 1), 1}};
  if (byte == 0xED) return {{state, {0xD000, 0xD800}, 2}};
  if (byte < 0xF0) return {{state, Narrow({0x800, 0x10000}, byte & 0x0F, 2), 2}};
  return {{state, Narrow({0x10000, kCodePointCount}, byte & 0x07, 3), 3}};
}

}  // namespace

std::optional<ByteAutomaton::Position> ByteAutomaton::StepBeyondAscii(const Position& from,
                                                                      uint8_t byte) const {
  if (from.missing_bytes == 0) {
    const std::optional<Position> begun = AfterLeadByte(from.state, byte);
    return begun ? begun : AfterCharacter(from.state, kReplacementCharacter);
  }
  const char32_t bits_so_far = from.unfinished.begin >> (6 * from.missing_bytes);
  const uint8_t missing = from.missing_bytes - 1;
  const CodePointRange range = Narrow(from.unfinished, bits_so_far << 6 | (byte & 0x3F), missing);
  const bool continues = (byte & 0xC0) == 0x80 && range.begin < range.end;
  if (continues && missing > 0) return Position{from.state, range, missing};
  if (continues) return AfterCharacter(from.state, range.begin);

  const std::optional<Position> replaced = AfterCharacter(from.state, kReplacementCharacter);
  return replaced ? Step(*replaced, byte) : std::nullopt;
}

std::optional<ByteAutomaton::Position> ByteAutomaton::Read(Position from,
                                                           std::string_view bytes) const {
  for (const char byte : bytes) {
    const std::optional<Position> next = Step(from, static_cast<uint8_t>(byte));
    if (!next) return std::nullopt;
    from = *next;
  }
  if (!CanGrow(from)) return std::nullopt;
  return from;
}

bool ByteAutomaton::CanGrow(const Position& position) const {
  if (position.missing_bytes == 0) return true;
  if (AfterCharacter(position.state, kReplacementCharacter)) return true;
  return std::ranges::any_of(dfa_.alphabet.ClassesIn(position.unfinished), [&](uint32_t each) {
    return dfa_.Next(position.state, each) != Dfa::kDead;
  });
}

bool ByteAutomaton::Accepts(const Position& position) const {
  if (position.missing_bytes == 0) return dfa_.accepting[position.state];
  const std::optional<Position> replaced = AfterCharacter(position.state, kReplacementCharacter);
  return replaced && dfa_.accepting[replaced->state];
}

size_t ByteAutomaton::BytesToGo(const Position& position) const {
  const size_t bytes = dfa_.bytes_to_go[position.state];
  return position.missing_bytes == 0 ? bytes : bytes - std::min(bytes, kLongestCharacter);
}

size_t ByteAutomaton::SureBytesToGo(const Position& position) const {
  if (position.missing_bytes == 0) return dfa_.bytes_to_go[position.state];
  size_t least = SIZE_MAX;
  if (const std::optional<Position> replaced =
          AfterCharacter(position.state, kReplacementCharacter)) {
    least = dfa_.bytes_to_go[replaced->state];
  }
  for (const uint32_t each : dfa_.alphabet.ClassesIn(position.unfinished)) {
    const Dfa::State next = dfa_.Next(position.state, each);
    if (next != Dfa::kDead) {
      least = std::min<size_t>(least, position.missing_bytes + dfa_.bytes_to_go[next]);
    }
  }
  return least;
}

size_t ByteAutomaton::MostBytesToGo() const { return std::ranges::max(dfa_.bytes_to_go); }

bool ByteAutomaton::CanHold(std::string_view text) const {
  for (Dfa::State state = Dfa::kStart; state < dfa_.size(); ++state) {
    if (Read({state}, text)) return true;
  }
  return false;
}

}  // namespace decodelab
