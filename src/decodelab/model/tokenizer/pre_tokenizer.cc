#include "decodelab/model/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <optional>

#include "decodelab/model/tokenizer/pieces.h"

namespace decodelab {
namespace {

constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Calls `visit(begin, end, is_match)` for each match and for the text between matches, in order.
template <class Visit>
void ForEachSpan(const Pattern& pattern, std::string_view text, Visit visit) {
  std::optional<size_t> last_end;
  for (size_t from = 0; from < text.size();) {
    const std::optional<Pattern::Match> match = pattern.Find(text, from);
    if (!match) break;
    if (match->end == last_end) {  // An empty match where the last one ended does not count.
      from += FirstCharacter(text.substr(from)).size();
      continue;
    }
    if (match->begin > last_end.value_or(0)) visit(last_end.value_or(0), match->begin, false);
    visit(match->begin, match->end, true);
    last_end = match->end;
    from = match->end;
  }
  if (last_end.value_or(0) < text.size()) visit(last_end.value_or(0), text.size(), false);
}

// Applies a step to one stretch of valid UTF-8, and hands the results to the later steps.
struct StepRunner {
  std::span<const PreTokenizerStep> later;
  std::string_view text;
  StretchStart start;
  const WordSink& sink;

  void Pass(std::string_view result, StretchStart result_start) const {
    if (result.empty()) return;
    if (later.empty()) {
      sink(result);
    } else {
      std::visit(StepRunner{later.subspan(1), result, result_start, sink}, later.front());
    }
  }

  void operator()(const SplitStep& step) const {
    const auto pass = [&](size_t begin, size_t end) {
      Pass(text.substr(begin, end - begin), begin == 0 ? start : StretchStart::kCut);
    };
    size_t held = 0;  // Under kMergedWithPrevious, the start of the word that is not yet passed on.
    bool after_delimiter = false;
    ForEachSpan(step.pattern, text, [&](size_t begin, size_t end, bool is_match) {
      const bool delimiter = is_match != step.invert;
      if (step.behavior == SplitStep::kMergedWithPrevious) {
        if (!delimiter || after_delimiter) {
          pass(held, begin);
          held = begin;
        }
        after_delimiter = delimiter;
      } else if (step.behavior == SplitStep::kIsolated || !delimiter) {
        pass(begin, end);
      }
    });
    if (step.behavior == SplitStep::kMergedWithPrevious) pass(held, text.size());
  }

  void operator()(const PrefixSpaceStep& /*step*/) const {
    if (start == StretchStart::kJoined || text.starts_with(' ')) {
      Pass(text, start);
    } else {
      Pass(" " + std::string(text), start);
    }
  }

  void operator()(const SpellBytesStep& /*step*/) const { Pass(SpellBytes(text), start); }

  void operator()(const MetaspaceStep& step) const {
    std::string result = ReplaceAll(text, " ", step.replacement);
    const bool always = step.prepend == MetaspaceStep::kAlways && start != StretchStart::kJoined;
    const bool first = step.prepend == MetaspaceStep::kFirst && start == StretchStart::kText;
    if ((always || first) && !result.starts_with(step.replacement)) {
      result.insert(0, step.replacement);
    }
    Pass(result, start);
  }
};

}  // namespace

std::vector<PreTokenizerStep> ByteLevelSteps(bool add_prefix_space, bool use_regex) {
  std::vector<PreTokenizerStep> steps;
  if (add_prefix_space) steps.emplace_back(PrefixSpaceStep{});
  if (use_regex) steps.emplace_back(SplitStep(PcreFromOniguruma(kGpt2Words)));
  steps.emplace_back(SpellBytesStep{});
  return steps;
}

bool IsByteLevel(std::span<const PreTokenizerStep> steps) {
  return std::ranges::any_of(steps, [](const PreTokenizerStep& step) {
    return std::holds_alternative<SpellBytesStep>(step);
  });
}

void ForEachWord(std::span<const PreTokenizerStep> steps, std::string_view text, StretchStart start,
                 const WordSink& sink) {
  const auto on_valid = [&](std::string_view valid) {
    StepRunner{steps, valid, start, sink}.Pass(valid, start);
  };
  const auto on_invalid = [&](std::string_view byte) {
    sink(IsByteLevel(steps) ? SpellBytes(byte) : std::string(byte));
    start = StretchStart::kJoined;
  };
  ForEachUtf8Run(text, on_valid, on_invalid);
}

}  // namespace decodelab
