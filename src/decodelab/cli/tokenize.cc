#include <fmt/ranges.h>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/base/values.h"
#include "decodelab/cli/command.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/prompt_builder.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {
namespace {

std::vector<Token> ParseTokenIds(const std::string& input, const Tokenizer& tokenizer) {
  const Setting id{
      "a token id", int64_t{0}, "", {0, static_cast<double>(tokenizer.pieces().size() - 1)}};
  const std::string ids = DecodeTextFile(input, "the ids");
  std::vector<Token> tokens;
  for (const std::string_view word : Words(ids)) {
    tokens.push_back(static_cast<Token>(std::get<int64_t>(ParseValue(id, word))));
  }
  return tokens;
}

int Tokenize(const Arguments& arguments) {
  // Ids to decode may come as one operand or as many.
  size_t used = 0;
  std::string input;
  if (arguments.Has("file")) {
    input = ReadFile(arguments.Text("file"), kMaxRecordFileBytes);
  } else {
    input = arguments.First("the text, or --file,");
    for (used = 1; arguments.Has("decode") && used < arguments.operands.size() &&
                   ParseNumber(arguments.operands[used]);
         ++used) {
      input += ' ' + arguments.operands[used];
    }
  }
  Strings allowed{"model", "tokenizer"};
  if (!arguments.Has("decode")) allowed = WithPromptKeys(allowed, arguments.keys);
  const Yaml overrides = arguments.Overrides(used, allowed);
  const PromptFormat format = ReadFormat(overrides, arguments.keys);
  const Resources resources = arguments.resources();
  const std::string name = TokenizerName(ReadOption(option::kModel, overrides),
                                         ReadOption(option::kTokenizer, overrides));
  const TokenizerFiles files = OpenTokenizerFiles(name, "", resources);
  const Tokenizer tokenizer = ParseTokenizer(files, name);

  if (arguments.Has("decode")) {
    Print(tokenizer.Decode(ParseTokenIds(input, tokenizer), TextKind::kPrompt));
    return 0;
  }
  const Prompt prompt =
      BuildPrompt(std::move(input), format, {files, tokenizer, name}, resources.memory_bytes);
  Print(fmt::format("{}\n", fmt::join(EncodePrompt(tokenizer, prompt), " ")));
  return 0;
}

}  // namespace

Command TokenizeCommand() {
  return {.name = "tokenize",
          .usage = "TEXT|--file F [--decode] [key=value...]",
          .summary = "Prints a prompt's token ids, or turns ids back into text.",
          .examples = {"\"The sea was\"", "--decode \"464 5417 373\""},
          .flags = {"file", "decode"},
          .run = Tokenize};
}

}  // namespace decodelab
