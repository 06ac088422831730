// What Python can ask the library to do.
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/host.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/run/analyze/analyze.h"
#include "decodelab/run/check/report.h"
#include "decodelab/run/generator.h"
#include "decodelab/run/preview.h"
#include "decodelab/run/replies.h"
#include "decodelab/run/scoring/scoring.h"
#include "python/extension/convert.h"

namespace decodelab {
namespace {

constexpr const char* kKeywords = "the keywords";

// `flags` has been checked by decodelab/_flags.py.
Resources ReadResources(const nb::dict& flags) {
  const auto bytes = [&](const char* name) {
    const auto size = nb::cast<std::string>(flags[name]);
    return size.empty() ? 0 : At(name, [&] { return ParseBytes(size); });
  };
  return {.threads = nb::cast<int>(flags["threads"]),
          .device = nb::cast<std::string>(flags["device"]),
          .backend = nb::cast<std::string>(flags["backend"]),
          .memory_bytes = bytes("memory"),
          .batch_rows = nb::cast<int>(flags["batch_rows"]),
          .kv_cache = nb::cast<bool>(flags["kv_cache"]),
          .offline = nb::cast<bool>(flags["offline"]),
          .quiet = nb::cast<bool>(flags["quiet"]),
          .device_memory_bytes = bytes("device_memory")};
}

void MakeRequest(RunRequest* request, const fs::path& file,
                 const std::optional<std::string>& mapping, const std::string& keywords,
                 const fs::path& out, const std::optional<std::string>& shard, bool report,
                 const nb::dict& flags) {
  RunRequest made{.file = file,
                  .out = out,
                  .resources = ReadResources(flags),
                  .report = report,
                  .keywords = MappingFromJson(keywords, kKeywords),
                  .all_figures = nb::cast<bool>(flags["all_figures"])};
  if (shard) made.shard = ParseShard(*shard);
  if (mapping) made.mapping = MappingFromJson(*mapping, "the experiment");
  new (request) RunRequest(std::move(made));
}

std::vector<fs::path> PluginFilesOfRequest(const RunRequest& request) {
  const Registry registry = BuiltinRegistry();
  const Strings files = FindPluginFiles(request, Keys(registry));
  return {files.begin(), files.end()};
}

fs::path RunForPython(Call& call, const RunRequest& request) {
  return call.Work([&] {
    const Keys keys(call.registry());
    const Prepared prepared(request, keys);
    Run(prepared, request, keys);
    return prepared.folder.path();
  });
}

std::pair<std::string, std::string> PlanForPython(Call& call, const RunRequest& request,
                                                  size_t pilot) {
  return call.Work([&] {
    const Preview preview = PreviewRun(Prepared(request, Keys(call.registry())), request, pilot);
    return std::pair(preview.text, DumpJson(preview.json));
  });
}

fs::path AnalyzeForPython(Call& call, const std::vector<fs::path>& paths,
                          const std::string& keywords, const fs::path& out, bool report,
                          const nb::dict& flags) {
  const Resources resources = ReadResources(flags);
  const bool all_figures = nb::cast<bool>(flags["all_figures"]);
  return call.Work([&] {
    const Keys keys(call.registry());
    const Yaml overrides = ResolveMapping(MappingFromJson(keywords, kKeywords), keys);
    const AnalyzeRequest request{.keys = keys,
                                 .resources = ResolveResources(resources),
                                 .report = report,
                                 .all_figures = all_figures,
                                 .has_plugins = call.has_plugins()};
    return AnalyzePaths(paths, out, overrides, request).folder;
  });
}

using CheckRow = std::tuple<std::string, bool, std::string>;

std::pair<std::string, std::vector<CheckRow>> CheckForPython(Call& call,
                                                             const std::string& strategy,
                                                             const std::string& keywords) {
  const std::vector<CheckResult> results = call.Work([&] {
    return CheckWithKeys(strategy, MappingFromJson(keywords, kKeywords), Keys(call.registry()));
  });
  std::vector<CheckRow> rows;
  for (const auto& [name, passed, detail] : results) rows.emplace_back(name, passed, detail);
  return {DescribeChecks(results), rows};
}

// load(files) adds the plug-ins of those files to the call, and freeze() gives their source.
int MainForPython(Call& call, const std::vector<nb::bytes>& arguments, const nb::object& load,
                  const nb::object& freeze) {
  Strings words{"decodelab"};
  for (const nb::bytes& argument : arguments) words.emplace_back(argument.c_str(), argument.size());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  ThisHost().load_plugins = [&](const Strings& files) {
    call.Invoke("a file of plug-ins",
                [&] { load(std::vector<fs::path>(files.begin(), files.end())); });
    return call.registry();
  };
  ThisHost().freeze_plugins = [&] {
    return call.Invoke("a file of plug-ins", [&] { return nb::cast<std::string>(freeze()); });
  };
  const int status = call.Work([&] { return main(static_cast<int>(argv.size()), argv.data()); });
  ThisHost().load_plugins = nullptr;
  ThisHost().freeze_plugins = nullptr;
  return status;
}

// The C++ side of decodelab.LanguageModel.
class PythonModel {
 public:
  explicit PythonModel(std::shared_ptr<const ResidentModel> loaded)
      : hash_(loaded->source->HashWeights() + loaded->source->tokenizer().hash() +
              loaded->precisions.KeyText()),
        builtin_(std::make_shared<Generator>(std::move(loaded), BuiltinRegistry())) {}

  // use(generator, settings), with the call's plug-ins. Without any, masks stay cached.
  template <class F>
  auto With(Call& call, const std::string& keywords, F use) const {
    return call.Work([&] {
      const std::shared_ptr<const Generator> generator =
          call.has_plugins() ? std::make_shared<Generator>(builtin_->loaded(), call.registry())
                             : builtin_;
      const Keys keys(generator->registry());
      Settings settings;
      for (const Yaml& entry : MappingFromJson(keywords, kKeywords).items) {
        const Key& key = keys.Find(entry);
        if (entry.kind == Yaml::kNull) continue;
        // The generator refuses a key such as `others` by its name, whatever its value is.
        settings.Set(entry.key,
                     key.scope == Key::kStructure ? key.setting.fallback : keys.Read(key, entry));
      }
      return use(*generator, settings);
    });
  }
  [[nodiscard]] const Generator& builtin() const { return *builtin_; }
  [[nodiscard]] const ModelInfo& info() const { return builtin_->loaded()->model.info(); }
  // Of the files as they were when they were loaded.
  [[nodiscard]] const std::string& hash() const { return hash_; }

 private:
  std::string hash_;
  std::shared_ptr<const Generator> builtin_;
};

PythonModel LoadForPython(Call& call, const std::string& name, const std::string& tokenizer,
                          const std::string& precision, const std::string& kv_precision,
                          const nb::dict& flags) {
  const Resources resources = ReadResources(flags);
  return call.Work([&] {
    return PythonModel(std::make_shared<ResidentModel>(name, tokenizer, resources,
                                                       Precisions{precision, kv_precision}));
  });
}

// The lines that samples.jsonl would have, as a JSON list.
std::string GenerateForPython(Call& call, const PythonModel& model, const std::string& prompt,
                              const std::string& keywords) {
  return model.With(call, keywords, [&](const Generator& generator, const Settings& settings) {
    GeneratedSet generated = generator.Generate(prompt, settings, {});
    const Design design = DescribeCells({generated.cell}, {}, Keys(generator.registry()));
    const SavedSet set{.prompt_id = "1", .result = std::move(generated.result)};
    Json records = Json::array();
    for (size_t i = 0; i < set.result.samples.size(); ++i) {
      records.push_back(SampleRecord(design, set, i));
    }
    return DumpJson(records);
  });
}

std::string ScoreForPython(Call& call, const PythonModel& model, const std::string& prompt,
                           const Strings& continuations, const std::string& keywords) {
  return model.With(call, keywords, [&](const Generator& generator, const Settings& format) {
    Json records = Json::array();
    for (const Sample& sample : generator.Score(prompt, continuations, format)) {
      AddSampleFields(sample, records.emplace_back());
    }
    return DumpJson(records);
  });
}

std::vector<Token> TokenizeForPython(Call& call, const PythonModel& model, const std::string& text,
                                     const std::string& keywords) {
  return model.With(call, keywords, [&](const Generator& generator, const Settings& format) {
    return generator.Tokenize(text, format);
  });
}

using Tokens = std::vector<Token>;

// Each prompt is its text and its tokens.
std::vector<std::vector<Tokens>> RepliesForPython(Call& call, const PythonModel& model,
                                                  std::vector<std::pair<std::string, Tokens>> given,
                                                  size_t count, const std::string& keywords) {
  return model.With(call, keywords, [&](const Generator& generator, const Settings& settings) {
    std::vector<Prompt> prompts;
    prompts.reserve(given.size());
    for (auto& [text, tokens] : given) {
      prompts.push_back({std::to_string(prompts.size() + 1), std::move(text), std::move(tokens)});
    }
    return Replies(generator, prompts, count, settings);
  });
}

bool IsRandomForPython(Call& call, const PythonModel& model, const std::string& keywords) {
  return model.With(call, keywords, [](const Generator& generator, const Settings& settings) {
    const Strategy& strategy = generator.registry().FindStrategy(settings.Get(option::kStrategy));
    return strategy.guarantee != Guarantee::kDeterministic;
  });
}

// For each prompt and its continuation: the log-probability, and whether greedy decoding gives it.
// The two must fit in the context, but for the last token.
std::vector<std::pair<double, bool>> ScoreTokensForPython(
    Call& call, const PythonModel& model, std::vector<std::pair<Tokens, Tokens>> pairs) {
  return call.Work([&] {
    const ResidentModel& loaded = *model.builtin().loaded();
    std::vector<ScoreRequest> requests;
    requests.reserve(pairs.size());
    for (auto& [prompt, continuation] : pairs) {
      const size_t length = prompt.size() + continuation.size();
      Assert(!prompt.empty() && length <= model.info().context + 1, "the pair fits");
      requests.push_back({CheckTokens(*loaded.source, std::move(prompt)),
                          CheckTokens(*loaded.source, std::move(continuation))});
    }
    std::vector<std::pair<double, bool>> scores;
    for (const Sample& sample : ScoreAll(loaded.model, requests)) {
      scores.emplace_back(sample.model_logprob, IsGreedy(sample));
    }
    return scores;
  });
}

nb::dict DefaultsOfCell() {
  const Registry registry = BuiltinRegistry();
  const Keys keys(registry);
  Settings defaults;
  for (const Key& key : keys.all()) {
    if (key.scope == Key::kCell) defaults.Set(key.setting.name, key.setting.fallback);
  }
  return ToDict(defaults);
}

}  // namespace

void BindCommands(nb::module_& module, nb::class_<Call>& call) {
  nb::class_<RunRequest>(module, "Request")
      .def("__init__", MakeRequest, nb::arg("file"), nb::arg("mapping").none(), nb::arg("keywords"),
           nb::arg("out"), nb::arg("shard").none(), nb::arg("report"), nb::arg("flags"))
      .def("plugin_files", PluginFilesOfRequest);
  nb::class_<PythonModel>(module, "Model")
      .def("hash", &PythonModel::hash)
      .def("context", [](const PythonModel& model) { return model.info().context; })
      .def("end_tokens", [](const PythonModel& model) { return model.info().end_tokens; })
      .def("detokenize", [](const PythonModel& model, const std::vector<Token>& tokens) {
        return RepairUtf8(model.builtin().Detokenize(tokens));
      });
  module.def("defaults", DefaultsOfCell);
  call.def("check_names", [](Call& self) { const Keys checked(self.registry()); })
      .def("run", RunForPython)
      .def("plan", PlanForPython)
      .def("analyze", AnalyzeForPython)
      .def("check", CheckForPython)
      .def("main", MainForPython)
      .def("load_model", LoadForPython)
      .def("generate", GenerateForPython)
      .def("replies", RepliesForPython)
      .def("is_random", IsRandomForPython)
      .def("score", ScoreForPython)
      .def("score_tokens", ScoreTokensForPython)
      .def("tokenize", TokenizeForPython);
}

}  // namespace decodelab
