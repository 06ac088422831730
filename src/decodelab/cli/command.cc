#include "decodelab/cli/command.h"

#include <cstdio>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"

namespace decodelab {

const std::vector<Flag>& Flags() {
  static const std::vector<Flag> kFlags{
      {"out", "PATH", "The results folder, by default results/<name>; or the file of a figure."},
      {"shard", "I/N", "Only every Nth prompt, from the Ith, counting from 0."},
      {"pilot", "N", "Run N prompts, and forecast the lengths, the time and the memory."},
      {"no-report", "", "Write the samples and tables, and no report."},
      {"all-figures", "", "Write a figure of every metric, and not only the main ones."},
      {"x", "NAME",
       "On the x axis: a setting, a metric, a field of `by`, cell; or K, rows or tokens."},
      {"colour", "NAME", "The setting that colours show, or none."},
      {"panels", "NAMES", "The settings that panels show, or none."},
      {"width", "W", "column (the default), page, or a number of inches."},
      {"markdown", "", "Print Markdown, and not LaTeX."},
      {"json", "", "Print JSON."},
      {"window", "N", "Tokens in a window; by default the model's context."},
      {"stride", "N", "Tokens between windows; by default half a window."},
      {"file", "F", "Read the input from a file."},
      {"decode", "", "Turn token ids back into bytes."},
      {"shards", "N", "The size of the job array."},
      {"wait", "", "Block until the jobs end, then print the findings."},
      {"dry-run", "", "Print the scripts, and submit nothing."},
      {"threads", "N", "By default as many as the process may use.", true},
      {"device", "D", "cpu, cuda, cuda:N, or auto for transformers on all GPUs.", true},
      {"backend", "B", "tuned, portable or transformers; by default the model decides.", true},
      {"memory", "SIZE", "Such as 4G; by default half of what is allowed.", true},
      {"device-memory", "SIZE", "Of the GPU; by default nine tenths of what is free.", true},
      {"batch-rows", "N", "The most positions in a pass; by default 256, or 1024 on a GPU.", true},
      {"no-kv-cache", "", "Recompute each prefix in full, as a check.", true},
      {"offline", "", "Download nothing.", true},
      {"quiet", "", "Show no progress.", true},
      {"help", "", "Show this help.", true},
      {"version", "", "Show the version.", true}};
  return kFlags;
}

const std::vector<Command>& Commands() {
  static const std::vector<Command> kCommands{
      RunCommand(),      PlanCommand(),    GenerateCommand(), ScoreCommand(), PerplexityCommand(),
      TokenizeCommand(), AnalyzeCommand(), PlotCommand(),     TableCommand(), ListCommand(),
      CheckCommand(),    ExportCommand(),  SubmitCommand(),   InitCommand(),  CompleteCommand()};
  return kCommands;
}

int Arguments::Positive(const std::string& flag, int most) const {
  if (!Has(flag)) return 0;
  const Setting setting{"--" + flag, int64_t{0}, "", {1, static_cast<double>(most)}};
  return static_cast<int>(std::get<int64_t>(ParseValue(setting, Text(flag))));
}

Resources Arguments::resources() const {
  const auto bytes = [&](const std::string& flag) {
    return Has(flag) ? At("--" + flag, [&] { return ParseBytes(Text(flag)); }) : 0;
  };
  return ResolveResources({.threads = Positive("threads", 1024),
                           .device = Has("device") ? Text("device") : "cpu",
                           .backend = Text("backend"),
                           .memory_bytes = bytes("memory"),
                           .batch_rows = Positive("batch-rows", 65536),
                           .kv_cache = !Has("no-kv-cache"),
                           .offline = Has("offline"),
                           .quiet = Has("quiet"),
                           .device_memory_bytes = bytes("device-memory")});
}

const std::string& Arguments::First(std::string_view what) const {
  if (operands.empty()) Refuse("{} is missing; see --help", what);
  return operands[0];
}

Yaml Arguments::Overrides(size_t first, const Strings& allowed) const {
  const auto skipped = static_cast<ptrdiff_t>(std::min(first, operands.size()));
  Yaml overrides = ParseOverrides({operands.begin() + skipped, operands.end()}, keys);
  if (!allowed.empty()) RefuseOtherKeys(overrides, allowed, keys);
  return overrides;
}

RunRequest Arguments::Request() const {
  RunRequest request{First("the experiment file"),
                     {operands.begin() + 1, operands.end()},
                     Text("out"),
                     {},
                     resources(),
                     !Has("no-report")};
  if (Has("shard")) request.shard = ParseShard(Text("shard"));
  request.all_figures = Has("all-figures");
  return request;
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to stdout");
  }
}

Strings ModelKeys() {
  return {std::string(option::kModel.name), std::string(option::kTokenizer.name),
          std::string(option::kPrecision.name), std::string(option::kKvPrecision.name)};
}

std::unique_ptr<ModelSource> OpenModel(const Yaml& overrides, const Resources& resources,
                                       ModelUse use) {
  return OpenModel(
      ReadOption(option::kModel, overrides), ReadOption(option::kTokenizer, overrides), resources,
      {ReadOption(option::kPrecision, overrides), ReadOption(option::kKvPrecision, overrides)},
      use);
}

}  // namespace decodelab
