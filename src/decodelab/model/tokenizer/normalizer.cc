#include "decodelab/model/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

int CombiningClass(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

CodePoints Decompose(std::string_view text) {
  CodePoints codes;
  while (!text.empty()) {
    const auto code = static_cast<utf8proc_int32_t>(PopCodePoint(text));
    std::array<utf8proc_int32_t, 4> parts{};
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    Assert(count >= 0 && count <= std::ssize(parts), "a character has at most four parts");
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

// utf8proc_map would do this too, but in a time that is quadratic in a run of marks.
void SortMarks(CodePoints& codes) {
  const auto is_starter = [](utf8proc_int32_t code) { return CombiningClass(code) == 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if_not(end, codes.end(), is_starter);
    end = std::find_if(begin, codes.end(), is_starter);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, CombiningClass);
  }
}

void AppendNfc(std::string_view text, std::string& result) {
  CodePoints codes = Decompose(text);
  SortMarks(codes);
  constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kCompose));
  for (const utf8proc_int32_t code : codes) AppendCodePoint(code, result);
}

std::string Nfc(std::string_view bytes) {
  std::string result;
  ForEachUtf8Run(
      bytes, [&](std::string_view text) { AppendNfc(text, result); },
      [&](std::string_view byte) { result += byte; });
  return result;
}

}  // namespace

std::string NormalizeText(std::span<const NormalizerStep> steps, std::string_view text,
                          StretchStart start) {
  std::string result(text);
  for (const NormalizerStep& step : steps) {
    switch (step.kind) {
      case NormalizerStep::kNfc:
        result = Nfc(result);
        break;
      case NormalizerStep::kPrepend:
        if (!result.empty() && start != StretchStart::kJoined) result.insert(0, step.content);
        break;
      case NormalizerStep::kReplace:
        result = ReplaceAll(result, step.literal, step.content);
        break;
    }
  }
  return result;
}

}  // namespace decodelab
