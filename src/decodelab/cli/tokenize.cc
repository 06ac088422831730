#include <fmt/ranges.h>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/cli/command.h"
#include "decodelab/prompts/records.h"
#include "decodelab/system/text_file.h"

namespace decodelab {
namespace {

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
  const Yaml overrides = arguments.Overrides(used, {"model", "tokenizer"});
  const Tokenizer tokenizer =
      OpenTokenizer(ReadOption(option::kModel, overrides),
                    ReadOption(option::kTokenizer, overrides), arguments.resources());
  if (!arguments.Has("decode")) {
    Print(fmt::format("{}\n", fmt::join(tokenizer.Encode(input), " ")));
    return 0;
  }
  const Setting id{
      "a token id", int64_t{0}, "", {0, static_cast<double>(tokenizer.pieces().size() - 1)}};
  const std::string ids = DecodeTextFile(input, "the ids");
  std::vector<Token> tokens;
  for (const std::string_view word : Words(ids)) {
    tokens.push_back(static_cast<Token>(std::get<int64_t>(ParseValue(id, word))));
  }
  Print(tokenizer.Decode(tokens));
  return 0;
}

}  // namespace

Command TokenizeCommand() {
  return {"tokenize",
          "TEXT|--file F [--decode] [key=value...]",
          "Prints token ids, or turns them back into text.",
          {"file", "decode"},
          Tokenize};
}

}  // namespace decodelab
