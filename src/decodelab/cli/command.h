// What a command declares, and what it is given. Each command is one file, but for the two of
// paper.cc.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "decodelab/run/run.h"

namespace decodelab {

struct Arguments {
  const Keys& keys;
  Strings operands{};
  Strings passed_on{};  // After "--", for a command that takes them.
  std::map<std::string, std::string> flags{};
  bool has_plugins = false;  // Whether `keys` has those of Python files.

  [[nodiscard]] bool Has(const std::string& flag) const { return flags.contains(flag); }
  [[nodiscard]] std::string Text(const std::string& flag) const {
    return Has(flag) ? flags.at(flag) : "";
  }
  // 0 if the flag is absent; otherwise from 1 to `most`.
  [[nodiscard]] int Positive(const std::string& flag, int most) const;
  [[nodiscard]] Resources resources() const;

  // The first operand; `what` names it if it is missing.
  [[nodiscard]] const std::string& First(std::string_view what) const;
  // The key=value operands from `first` on. If `allowed` is not empty, other keys are refused.
  [[nodiscard]] Yaml Overrides(size_t first, const Strings& allowed = {}) const;
  [[nodiscard]] RunRequest Request() const;
};

struct Command {
  // Where it learns of Python plug-ins. A command never sees the argument plugins=FILES, unless
  // that is one of an experiment's keys.
  enum Plugins : uint8_t { kNone, kFromArgument, kFromExperiment };

  std::string name;
  std::string usage;
  std::string summary;
  Strings examples;  // Each is what follows the command's name.
  Strings flags{};   // Beside those that every command takes.
  int (*run)(const Arguments&);
  bool passes_on = false;
  Plugins plugins = kNone;
};

struct Flag {
  std::string name;
  std::string value;  // Empty for a switch.
  std::string help;
  bool common = false;
};

const std::vector<Flag>& Flags();
const std::vector<Command>& Commands();

// To stdout; a failure to write is an error.
void Print(std::string_view text);
// The keys that OpenModel reads.
Strings ModelKeys();
std::unique_ptr<ModelSource> OpenModel(const Yaml& overrides, const Resources& resources,
                                       ModelUse use = ModelUse::kRun);

Command RunCommand();
Command PlanCommand();
Command GenerateCommand();
Command ScoreCommand();
Command PerplexityCommand();
Command TokenizeCommand();
Command AnalyzeCommand();
Command PlotCommand();
Command TableCommand();
Command ListCommand();
Command CheckCommand();
Command ExportCommand();
Command SubmitCommand();
Command InitCommand();
Command CompleteCommand();

}  // namespace decodelab
