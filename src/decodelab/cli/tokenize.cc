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

std::string ReadInputFile(const fs::path& path, const std::string& encoding) {
  if (encoding.empty()) {
    // Plain UTF-8 is tokenised as it is, even with a NUL, which no other text file may have.
    std::string bytes = ReadFile(path, kMaxRecordFileBytes);
    if (IsUtf8(bytes) && !bytes.starts_with("\uFEFF")) return bytes;
    if (fs::is_other(path)) return DecodeTextFile(std::move(bytes), path);  // A pipe has one pass.
  }
  return ReadTextFile(path, encoding, kMaxRecordFileBytes);
}

int Tokenize(const Arguments& arguments) {
  Strings allowed{"model", "tokenizer"};
  size_t used = 0;
  std::string input;
  if (arguments.Has("file")) {
    allowed.emplace_back(option::kEncoding.name);
  } else {
    input = arguments.First("the text, or --file,");
    // Ids to decode may come as one operand or as many.
    for (used = 1; arguments.Has("decode") && used < arguments.operands.size() &&
                   ParseNumber(arguments.operands[used]);
         ++used) {
      input += ' ' + arguments.operands[used];
    }
  }
  if (!arguments.Has("decode")) allowed = WithPromptKeys(allowed, arguments.keys);
  const Yaml overrides = arguments.Overrides(used, allowed);
  if (arguments.Has("file")) {
    input = ReadInputFile(arguments.Text("file"), ReadOption(option::kEncoding, overrides));
  }
  const PromptFormat format = ReadFormat(overrides, arguments.keys);
  const Resources resources = arguments.resources();
  const std::string name = TokenizerName(ReadOption(option::kModel, overrides),
                                         ReadOption(option::kTokenizer, overrides));
  const auto [files, tokenizer] = OpenTokenizer(name, resources);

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
