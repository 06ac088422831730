// Parses the command line, runs a command, and turns what it throws into an exit status.
#include <boost/program_options.hpp>
#include <cstdio>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/cli/command.h"
#include "decodelab/decodelab.h"
#include "decodelab/model/backends/transformers.h"

namespace decodelab {
namespace {

namespace po = boost::program_options;

bool Takes(const Command* command, const Flag& flag) {
  return flag.common || (command != nullptr && std::ranges::count(command->flags, flag.name) > 0);
}

std::string Help(const Command* command) {
  std::string text;
  if (command != nullptr) {
    text = fmt::format("Usage: decodelab {} {}\n\n{}\n", command->name, command->usage,
                       command->summary);
    text += command->examples.size() > 1 ? "\nExamples:\n" : "\nExample:\n";
    for (const std::string& example : command->examples) {
      text += fmt::format("  decodelab {} {}\n", command->name, example);
    }
  } else {
    text =
        "Usage: decodelab COMMAND [key=value...] [flags]\n\n"
        "Experiments on how language models decode. key=value says what to compute (see\n"
        "`decodelab list settings`); flags say how. Each command has its own "
        "--help.\n\nCommands:\n";
    for (const Command& each : Commands()) {
      text += fmt::format("  {:<12}{}\n", each.name, each.summary);
    }
  }
  text += "\nFlags:\n";
  for (const Flag& flag : Flags()) {
    if (command != nullptr && !Takes(command, flag)) continue;
    text += fmt::format("  --{:<20}{}\n", fmt::format("{} {}", flag.name, flag.value), flag.help);
  }
  return text;
}

// Short flags are off, so that a prompt may start with a dash.
Arguments Parse(Strings words, const Keys& keys) {
  Arguments arguments{keys};
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) arguments.passed_on.assign(dashes + 1, words.end());
  words.erase(dashes, words.end());
  if (words.size() <= 2 && !words.empty() && words.back() == "-h") words.back() = "--help";

  po::options_description known;
  Strings names;
  for (const Flag& flag : Flags()) {
    names.push_back("--" + flag.name);
    if (flag.value.empty()) {
      known.add_options()(flag.name.c_str(), "");
    } else {
      known.add_options()(flag.name.c_str(), po::value<std::string>(), "");
    }
  }
  namespace style = po::command_line_style;
  try {
    const po::parsed_options parsed =
        po::command_line_parser(words)
            .options(known)
            .style(style::allow_long | style::long_allow_adjacent | style::long_allow_next)
            .run();
    for (const po::option& option : parsed.options) {
      const std::string value = option.value.empty() ? "" : option.value[0];
      if (option.position_key >= 0) {
        arguments.operands.push_back(value);
      } else {
        arguments.flags[option.string_key] = value;
      }
    }
  } catch (const po::unknown_option& error) {
    const std::string flag = Split(error.get_option_name(), '=')[0];
    std::string key = flag.substr(std::min<size_t>(2, flag.size()));
    std::ranges::replace(key, '-', '_');
    Refuse("unknown flag {}; {}", flag,
           keys.Lookup(key) != nullptr ? fmt::format("it is a setting, so write {}=VALUE", key)
                                       : Suggest(flag, names));
  } catch (const po::error& error) {
    Refuse("{}; see --help", error.what());
  }
  return arguments;
}

Strings PluginFilesOf(const Command& command, Arguments& arguments) {
  Strings& operands = arguments.operands;
  if (command.plugins == Command::kNone || operands.empty()) return {};
  if (command.plugins == Command::kFromExperiment) {
    return FindPluginFiles(arguments.Request(), arguments.keys);
  }
  Strings overrides(operands.begin() + 1, operands.end());
  Strings files = TakePluginFiles(overrides, arguments.keys).value_or(Strings());
  operands.resize(1);
  operands.insert(operands.end(), overrides.begin(), overrides.end());
  return files;
}

int RunWithPlugins(const Command& command, Arguments arguments) {
  const Strings files = PluginFilesOf(command, arguments);
  if (files.empty()) return command.run(arguments);
  const Registry registry = LoadPlugins(files);
  const Keys keys(registry);
  return command.run(
      {keys, arguments.operands, arguments.passed_on, arguments.flags, /*has_plugins=*/true});
}

int Dispatch(const Strings& words, const Registry& registry) {
  const Keys keys(registry);
  Arguments arguments = Parse(words, keys);
  if (arguments.Has("version")) {
    Print(fmt::format("decodelab {} ({:.10})\n", Version(), Commit()));
    return 0;
  }
  if (arguments.operands.empty() || arguments.operands[0] == "help") {
    const bool asked = arguments.Has("help") || !arguments.operands.empty();
    std::fputs(Help(nullptr).c_str(), asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  const std::string name = arguments.operands[0];
  arguments.operands.erase(arguments.operands.begin());
  const auto command = std::ranges::find(Commands(), name, &Command::name);
  if (command == Commands().end()) {
    Strings names;
    for (const Command& each : Commands()) names.push_back(each.name);
    Refuse("unknown command '{}'; {}", name, Suggest(name, names));
  }
  if (arguments.Has("help")) {
    Print(Help(&*command));
    return 0;
  }
  for (const Flag& flag : Flags()) {
    if (arguments.Has(flag.name) && !Takes(&*command, flag)) {
      Refuse("`{}` does not take --{}; see decodelab {} --help", name, flag.name, name);
    }
  }
  if (arguments.Has("all-figures") && arguments.Has("no-report")) {
    Refuse("--all-figures draws more, and --no-report draws nothing; give one of the two");
  }
  if (!command->passes_on) {
    arguments.operands.insert(arguments.operands.end(), arguments.passed_on.begin(),
                              arguments.passed_on.end());
  }
  // This may start the program again, so it comes before anything is read.
  if (arguments.Text("backend") == "transformers") {
    ImportTransformers("--backend transformers was given");
  }
  return RunWithPlugins(*command, std::move(arguments));
}

int Fail(int status, std::string_view message) {
  std::fputs(fmt::format("error: {}\n", Printable(message, true)).c_str(), stderr);
  return status;
}

}  // namespace

int main(int argc, char** argv, const Registry& registry) {
  CatchInterrupts();
  try {
    return Dispatch({argv + 1, argv + argc}, registry);
  } catch (const UserError& error) {
    return Fail(2, error.what());
  } catch (const PluginFailed& error) {
    return Fail(1, error.what());
  } catch (const Interrupted&) {
    std::fputs("Interrupted. A run keeps its finished work: repeat the command to resume.\n",
               stderr);
    return 130;
  } catch (const std::bad_alloc&) {
    return Fail(1, "out of memory; lower --memory");
  } catch (const fs::filesystem_error& error) {
    const bool fixable =
        error.code() != std::errc::no_space_on_device && error.code() != std::errc::io_error;
    return Fail(fixable ? 2 : 1,
                fmt::format("{}: {}", error.path1().string(), error.code().message()));
  } catch (const std::exception& error) {
    return Fail(1, error.what());
  }
}

}  // namespace decodelab
