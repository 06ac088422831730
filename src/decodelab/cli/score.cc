#include "decodelab/base/strings.h"
#include "decodelab/cli/command.h"
#include "decodelab/prompts/continuations.h"
#include "decodelab/run/inputs.h"
#include "decodelab/run/prompt_warnings.h"
#include "decodelab/run/scoring.h"
#include "decodelab/store/samples_reader.h"

namespace decodelab {
namespace {

// Records are scored this many tokens at a time. Within that, equal prompts share their work.
constexpr size_t kTokensAtOnce = 1 << 18;

// visit(the fields to copy, the prompt, the continuation)
using Visit = std::function<void(Json, const Prompt&, std::vector<Token>)>;

void ReadPairs(const fs::path& path, const ModelSource& model, const FieldNames& fields,
               const Visit& visit) {
  ReadContinuations(path, fields, [&](const Continuation& pair) {
    At(pair.place,
       [&] { visit({{"prompt_id", pair.prompt.id}}, pair.prompt, EncodeFor(model, pair.text)); });
  });
}

void ReadResults(const ResultsFolder& folder, const Manifest& manifest, const ModelSource& model,
                 int threads, const Visit& visit) {
  ReadSampleFiles(folder, manifest, threads, [&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      const Prompt prompt{
          .id = set.prompt_id,
          .tokens = std::vector(set.prompt_tokens.begin(), set.prompt_tokens.end())};
      for (size_t i = 0; i < set.result.samples.size(); ++i) {
        Json fields{{"cell", manifest.design.cells[set.cell].label},
                    {"prompt_id", set.prompt_id},
                    {"repeat", set.repeat},
                    {"index", i}};
        visit(std::move(fields), prompt, CheckTokens(model, set.result.samples[i].tokens));
      }
    }
  });
}

// The model that made a folder's samples, at the same revision and with the same tokenizer.
std::unique_ptr<ModelSource> OpenOriginalModel(const ResultsFolder& folder,
                                               const Manifest& manifest, const Yaml& overrides,
                                               const Resources& resources) {
  if (manifest.models.size() != 1) {
    Refuse("{} was not made by one model; name the judge with model=", folder.path().string());
  }
  const ModelEntry& original = manifest.models[0];
  std::string name = original.name;
  if (!original.revision.empty()) name = Split(name, '@')[0] + '@' + original.revision;
  std::string tokenizer = ReadOption(option::kTokenizer, overrides);
  if (tokenizer.empty()) tokenizer = manifest.design.cells.at(0).columns.Get(option::kTokenizer);

  std::unique_ptr<ModelSource> model = OpenModel(name, tokenizer, resources);
  if (model->HashWeights() != original.weights_hash) {
    Refuse(
        "the weights of {} have changed since they made the samples of {}; name the original model "
        "with model=, or this one to score with it all the same",
        original.name, folder.path().string());
  }
  return model;
}

std::unique_ptr<ModelSource> OpenJudge(const ResultsFolder& folder, const Manifest& manifest,
                                       const Yaml& overrides, const Resources& resources) {
  const std::string damage = FindDamageInSampleFiles(folder, manifest);
  if (!damage.empty()) Refuse("{}; `analyze` writes it anew from the store", damage);
  const bool named = overrides.Find(option::kModel.name) != nullptr;
  std::unique_ptr<ModelSource> judge =
      named ? OpenModel(overrides, resources)
            : OpenOriginalModel(folder, manifest, overrides, resources);
  for (const ModelEntry& original : manifest.models) {
    if (original.tokenizer_hash == judge->tokenizer().hash()) continue;
    Refuse(
        "the samples of {} have another tokenizer's tokens; score them with a model that shares it",
        original.name);
  }
  return judge;
}

int Score(const Arguments& arguments) {
  const fs::path path = arguments.First("the file or results folder to score");
  const Yaml overrides =
      arguments.Overrides(1, {"model", "tokenizer", "truncate", "prompt_field", "id_field"});
  const Resources resources = arguments.resources();
  std::unique_ptr<ModelSource> source;
  std::function<void(const Visit&)> read;
  if (fs::is_directory(path)) {
    const ResultsFolder folder(path);
    const Manifest manifest = ReadManifest(folder);
    source = OpenJudge(folder, manifest, overrides, resources);
    read = [&, folder, manifest](const Visit& visit) {
      ReadResults(folder, manifest, *source, resources.threads, visit);
    };
  } else {
    source = OpenModel(overrides, resources);
    read = [&](const Visit& visit) {
      ReadPairs(path, *source, arguments.keys.ReadFieldNames(overrides), visit);
    };
  }

  // A first pass refuses bad input before anything is printed.
  const bool truncate = ReadOption(option::kTruncate, overrides) == "left";
  PromptWarnings warnings;
  read([&](const Json&, const Prompt& prompt, const std::vector<Token>& tokens) {
    FitPrompt(*source, prompt, tokens.size(), truncate);
    warnings.Check(prompt, *source);
  });
  warnings.Report();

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
    // In units of one scored token. A prompt's token is only an id, and a record has other fields.
    constexpr size_t kCostOfRecord = 32;
    constexpr size_t kPromptTokensForOne = 8;
    const ScoreRequest& request = requests.back();
    held +=
        kCostOfRecord + request.continuation.size() + request.prompt.size() / kPromptTokensForOne;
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
