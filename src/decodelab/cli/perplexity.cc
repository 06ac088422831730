#include <algorithm>
#include <cmath>
#include <numbers>

#include "decodelab/base/arithmetic.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/cli/command.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/records.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

// How much of the text its first token stands for. A start token stands for none of it, and nor
// does a space that the tokenizer puts first.
size_t BytesInText(std::string_view first_token, std::string_view text) {
  if (first_token.starts_with(' ') && !text.starts_with(first_token)) first_token.remove_prefix(1);
  return text.starts_with(first_token) ? first_token.size() : 0;
}

// A model that expects start tokens predicts badly without them. They take the place of a window's
// first tokens, which it does not score.
void PutStartTokens(const std::vector<Token>& start, std::vector<ScoreRequest>& windows) {
  for (ScoreRequest& window : windows) {
    std::copy_n(start.begin(), std::min(start.size(), window.prompt.size()), window.prompt.begin());
  }
}

int Perplexity(const Arguments& arguments) {
  const std::string& path = arguments.First("the text file");
  const Resources resources = arguments.resources();
  Strings allowed = ModelKeys();
  allowed.emplace_back(option::kEncoding.name);
  const Yaml overrides = arguments.Overrides(1, allowed);
  const std::string text =
      ReadTextFile(path, ReadOption(option::kEncoding, overrides), kMaxRecordFileBytes);
  const auto source = OpenModel(overrides, resources);
  const size_t context = source->info().context;
  const size_t length =
      arguments.Has("window") ? arguments.Positive("window", static_cast<int>(context)) : context;
  const size_t stride = arguments.Has("stride")
                            ? arguments.Positive("stride", static_cast<int>(length))
                            : CeilDiv(length, 2);
  const std::vector<Token> tokens = EncodeFor(*source, text, TextKind::kPrompt);
  if (tokens.size() < 2) {
    Refuse("{} has {}; two are needed, as the first is not scored", path,
           Count(tokens.size(), "token"));
  }

  const LoadedModel model(*source, resources);
  constexpr size_t kWindowsAtOnce = 1024;
  double logprob = 0;
  size_t scored = 0;
  for (size_t first = 0; scored + 1 < tokens.size(); first += kWindowsAtOnce) {
    auto windows = SlidingWindows(tokens, length, stride, first, kWindowsAtOnce);
    PutStartTokens(source->tokenizer().start_tokens(), windows);
    for (const Sample& window : ScoreAll(model, windows)) {
      logprob += window.model_logprob;
      scored += window.tokens.size();
    }
  }
  const double perplexity = std::exp(-logprob / static_cast<double>(scored));
  const size_t bytes = text.size() - BytesInText(source->tokenizer().pieces()[tokens[0]], text);
  const double bits = -logprob / std::numbers::ln2 / static_cast<double>(bytes);
  if (arguments.Has("json")) {
    Print(DumpJson({{"tokens_scored", scored},
                    {"logprob", logprob},
                    {"perplexity", perplexity},
                    {"bits_per_byte", bits}}) +
          '\n');
  } else {
    Print(fmt::format("perplexity {:.4f}, {:.4f} bits a byte, over {} (windows of {}, stride {})\n",
                      perplexity, bits, Count(scored, "token"), length, stride));
  }
  return 0;
}

}  // namespace

Command PerplexityCommand() {
  return {.name = "perplexity",
          .usage = "FILE [--window N] [--stride N] [key=value...]",
          .summary = "Scores a text in sliding windows.",
          .examples = {"configs/prompts/openings.txt --window 64"},
          .flags = {"window", "stride", "json"},
          .run = Perplexity};
}

}  // namespace decodelab
