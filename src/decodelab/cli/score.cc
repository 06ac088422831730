#include "decodelab/cli/command.h"
#include "decodelab/prompts/continuations.h"
#include "decodelab/run/inputs.h"
#include "decodelab/run/scoring.h"
#include "decodelab/store/samples_file.h"

namespace decodelab {
namespace {

// Records are scored this many tokens at a time. Within that, equal prompts share their work.
constexpr size_t kTokensAtOnce = 1 << 20;

// visit(the fields to copy, the prompt, the continuation)
using Visit = std::function<void(Json, const Prompt&, std::vector<Token>)>;

void ReadPairs(const fs::path& path, const ModelSource& model, const FieldNames& fields,
               const Visit& visit) {
  ReadContinuations(path, fields, [&](const Continuation& pair) {
    At(pair.place,
       [&] { visit({{"prompt_id", pair.prompt.id}}, pair.prompt, EncodeFor(model, pair.text)); });
  });
}

void ReadResults(const ResultsFolder& folder, const ModelSource& model, int threads,
                 const Visit& visit) {
  const Json manifest = folder.ReadManifest();
  const Design design = ReadingJson((folder / "manifest.json").string(), [&] {
    for (const Json& made_by : manifest.at("models")) {
      if (made_by.at("tokenizer_hash") == model.tokenizer().hash()) continue;
      Refuse(
          "the samples of {} have another tokenizer's tokens; score them with a model that shares "
          "it",
          made_by.at("model").get<std::string>());
    }
    return DesignFromJson(manifest);
  });
  const SavedPrompts prompts(folder / "prompts.jsonl", design.columns, true);
  ReadSamples(folder / "samples.jsonl", design, threads, [&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      const Cell& cell = design.cells[set.cell];
      const Prompt prompt{.id = set.prompt_id, .tokens = prompts.Find(set.prompt_id, cell).tokens};
      for (size_t i = 0; i < set.result.samples.size(); ++i) {
        visit({{"cell", cell.label},
               {"prompt_id", set.prompt_id},
               {"repeat", set.repeat},
               {"index", i}},
              prompt, CheckTokens(model, set.result.samples[i].tokens));
      }
    }
  });
}

int Score(const Arguments& arguments) {
  const fs::path path = arguments.First("the file or results folder to score");
  Yaml overrides = arguments.Overrides(1, {"model", "tokenizer", "truncate", "prompt_field"});
  const Resources resources = arguments.resources();
  if (fs::is_directory(path) && overrides.Find("model") == nullptr) {
    const Json models = ResultsFolder(path).ReadManifest().value("models", Json::array());
    if (models.size() != 1) {
      Refuse("{} was not made by one model; name the judge with model=", path.string());
    }
    overrides.Set("model", Yaml::Scalar(models[0].value("model", "")));
  }
  const std::unique_ptr<ModelSource> source = OpenModel(overrides, resources);
  const bool truncate = ReadOption(option::kTruncate, overrides) == "left";
  const auto read = [&](const Visit& visit) {
    if (fs::is_directory(path)) {
      return ReadResults(ResultsFolder(path), *source, resources.threads, visit);
    }
    ReadPairs(path, *source, arguments.keys.ReadFieldNames(overrides), visit);
  };
  // A first pass refuses bad input before anything is printed.
  read([&](const Json&, const Prompt& prompt, const std::vector<Token>& tokens) {
    FitPrompt(*source, prompt, tokens.size(), truncate);
  });

  const std::shared_ptr<const Model> model = source->Load();
  std::vector<Json> lines;
  std::vector<ScoreRequest> requests;
  size_t held = 0;
  const auto flush = [&] {
    const std::vector<Sample> scored = ScoreAll(*source, *model, resources, requests);
    for (size_t i = 0; i < scored.size(); ++i) {
      const std::vector<double>& ranks = scored[i].token_records.at("rank");
      lines[i].update({{"tokens", scored[i].tokens},
                       {"model_logprob", scored[i].model_logprob},
                       {"token_model_logprobs", scored[i].token_model_logprobs},
                       {"greedy", std::ranges::count(ranks, 1) == std::ssize(ranks)}});
      Print(DumpJson(std::exchange(lines[i], {})) + '\n');
    }
    lines.clear();
    requests.clear();
    held = 0;
  };
  read([&](Json line, const Prompt& prompt, std::vector<Token> tokens) {
    lines.push_back(std::move(line));
    requests.push_back({FitPrompt(*source, prompt, tokens.size(), truncate), std::move(tokens)});
    held += 32 + requests.back().continuation.size() + requests.back().prompt.size() / 8;
    if (held >= kTokensAtOnce) flush();
  });
  flush();
  return 0;
}

}  // namespace

Command ScoreCommand() {
  return {"score",
          "FILE|FOLDER [key=value...]",
          "Scores continuations, or the samples of a results folder.",
          {"json"},
          Score};
}

}  // namespace decodelab
