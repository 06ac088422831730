#include "decodelab/api/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr uint32_t kMatchLimit = 10'000'000;

std::string Describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct Pattern::Compiled {
  // Whether there is a match, which is then in `found`.
  bool Search(std::string_view text, size_t from, pcre2_match_data* found) const;

  std::string name;
  std::shared_ptr<pcre2_code> code;
  std::shared_ptr<pcre2_match_context> limits;
};

Pattern::Pattern(const std::string& source, const std::string& owner) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  // \C matches one byte, so it could end a match inside a character.
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.c_str()), source.size(),
                                   kOptions, &error, &offset, nullptr);
  Compiled compiled;
  compiled.code.reset(code, pcre2_code_free);
  compiled.limits.reset(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  compiled.name = fmt::format("{}: the pattern '{}'", owner, Shortened(source));
  if (!compiled.code) {
    const size_t character = CountCharacters(std::string_view(source).substr(0, offset));
    Refuse("{} is wrong at character {}: {}", compiled.name, character, Describe(error));
  }
  pcre2_jit_compile(compiled.code.get(), PCRE2_JIT_COMPLETE);  // If this fails, PCRE2 interprets.
  pcre2_set_match_limit(compiled.limits.get(), kMatchLimit);
  compiled_ = std::make_shared<const Compiled>(std::move(compiled));
}

bool Pattern::Compiled::Search(std::string_view text, size_t from, pcre2_match_data* found) const {
  // An empty view may hold a null pointer, which older versions of PCRE2 refuse.
  const auto subject = reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
  const auto match = [&](uint32_t options) {
    // Checking UTF-8 on every call would make tokenising quadratic.
    return pcre2_match(code.get(), subject, text.size(), from, PCRE2_NO_UTF_CHECK | options, found,
                       limits.get());
  };
  int status = match(0);
  // Compiled code has a small stack. The interpreter uses the heap, and can go deeper.
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return false;
  if (status < 0) {
    Refuse("{} was stopped: {}. Rewrite it without nested repeats such as (a+)+", name,
           Describe(status));
  }
  return true;
}

std::optional<Pattern::Match> Pattern::Find(std::string_view text, size_t from) const {
  thread_local const std::shared_ptr<pcre2_match_data> kMatch(pcre2_match_data_create(1, nullptr),
                                                              pcre2_match_data_free);
  if (!compiled_->Search(text, from, kMatch.get())) return std::nullopt;
  const PCRE2_SIZE* start_and_end = pcre2_get_ovector_pointer(kMatch.get());
  return Match{start_and_end[0], start_and_end[1]};
}

std::optional<Pattern::Capture> Pattern::FindCapture(std::string_view text, size_t from) const {
  const std::shared_ptr<pcre2_match_data> found(
      pcre2_match_data_create_from_pattern(compiled_->code.get(), nullptr), pcre2_match_data_free);
  if (!compiled_->Search(text, from, found.get())) return std::nullopt;
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(found.get());  // A pair for each group.
  const Match whole{ends[0], ends[1]};
  for (size_t group = 1; group < pcre2_get_ovector_count(found.get()); ++group) {
    if (ends[2 * group] == PCRE2_UNSET) continue;
    return Capture{whole, {ends[2 * group], ends[2 * group + 1]}};
  }
  const bool has_groups = pcre2_get_ovector_count(found.get()) > 1;
  return Capture{whole, has_groups ? Match{whole.end, whole.end} : whole};
}

std::optional<size_t> Pattern::MatchEnd(std::string_view text, size_t from) const {
  const std::optional<Match> match = Find(text, from);
  if (!match) return std::nullopt;
  return match->end;
}

}  // namespace decodelab
