#include "decodelab/cli/command.h"

namespace decodelab {
namespace {

// The words typed so far follow "--"; the last is the one to complete.
int Complete(const Arguments& arguments) {
  const Strings& words = arguments.passed_on;
  const std::string typed = words.empty() ? "" : words.back();
  const auto offer = [&](const std::string& word) {
    if (word.starts_with(typed)) Print(word + '\n');
  };
  if (words.size() <= 1) {
    for (const Command& command : Commands()) offer(command.name);
    return 0;
  }
  const auto command = std::ranges::find(Commands(), words[0], &Command::name);
  if (command == Commands().end()) return 0;
  if (typed.starts_with('-')) {
    for (const Flag& flag : Flags()) {
      if (flag.common || std::ranges::count(command->flags, flag.name) > 0) offer("--" + flag.name);
    }
  } else if (words.size() == 2) {  // Where nothing is offered, the shell offers files.
    if (command->name == "list") {
      std::ranges::for_each(Strings{"strategies", "settings", "metrics", "selectors", "schema"},
                            offer);
    }
    if (command->name == "check") {
      std::ranges::for_each(arguments.keys.Find("strategy").setting.choices, offer);
    }
  } else if (!words[words.size() - 2].starts_with("--")) {
    for (const Key& key : arguments.keys.all()) {
      const std::string start = key.setting.name + '=';
      if (!typed.starts_with(start)) {
        offer(start);
        continue;
      }
      const std::string before = typed.substr(0, typed.find_last_of("=,") + 1);
      for (const std::string& choice : key.setting.choices) offer(before + choice);
    }
  }
  return 0;
}

}  // namespace

Command CompleteCommand() {
  return {.name = "complete",
          .usage = "-- WORD...",
          .summary = "Prints completions of the last word, for shells.",
          .examples = {"-- run experiments/facts.yaml temp"},
          .run = Complete,
          .passes_on = true};
}

}  // namespace decodelab
