#include <deque>
#include <optional>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/cli/command.h"
#include "decodelab/experiment/prompt_keys.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/prompt_builder.h"
#include "decodelab/experiment/prompts/prompt_reader.h"
#include "decodelab/experiment/prompts/records.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/run/prompt_warnings.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

// Records are scored this many tokens at a time. Within that, equal prompts share their work.
constexpr size_t kTokensAtOnce = 1 << 18;

// Takes the fields to copy to the output, the prompt, and the continuation's tokens.
using Visit = std::function<void(Json, const Prompt&, std::vector<Token>)>;

// A file of prompts and continuations, which may be read more than once.
class PairFile {
 public:
  PairFile(fs::path path, const ModelSource& model, const Yaml& overrides,
           const Arguments& arguments)
      : path_(std::move(path)),
        model_(model),
        fields_(ReadFieldNames(overrides)),
        format_(ReadFormat(overrides, arguments.keys)),
        chat_source_(ChatSourceOf(model, TokenizerName(ReadOption(option::kModel, overrides),
                                                       ReadOption(option::kTokenizer, overrides)))),
        builder_(arguments.resources().memory_bytes) {}

  void Read(const Visit& visit) {
    bool has_chats = format_.chat;
    RecordNeeds needs;
    needs.Add(format_.prompt_template);
    RecordOptions options{{"prompt", "continuation"}, fields_.file};
    if (!fields_.prompt.empty()) options.expected_fields.push_back(fields_.prompt);
    needs.AddExpectedFields(options.expected_fields);
    PromptReader prompts(fields_, needs);
    ReadRecords(path_, options, [&](const Record& record) {
      const std::optional<std::string> text = record.Text("continuation");
      if (!text) {
        Refuse("{}: no continuation; each record needs prompt and continuation", record.place);
      }
      Prompt& prompt =
          waiting_.emplace_back(Pair{prompts.Read(record), *text, record.place}).prompt;
      has_chats = has_chats || format_.MakesChat(prompt);
      At(record.place, [&] { builder_.Add({&prompt, 1}, format_, chat_source_); });
      waiting_bytes_ +=
          kBytesOfRecord + text->size() + prompt.text.size() + prompt.other_fields.size();
      if (!has_chats || waiting_bytes_ >= kBytesAtOnce) Flush(visit);
      return true;
    });
    if (prompts.count() == 0) Refuse("{} holds no records", path_.string());
    prompts.Finish();
    Flush(visit);
    if (!has_chats && !format_.ChatSetting().empty()) RefuseWithoutChat(format_.ChatSetting());
  }

 private:
  struct Pair {
    Prompt prompt;
    std::string continuation;
    std::string place;
  };

  // Chats wait until there are this many bytes of records, and then share one child process.
  static constexpr size_t kBytesAtOnce = 4 << 20;
  static constexpr size_t kBytesOfRecord = 256;

  void Flush(const Visit& visit) {
    builder_.Finish();
    for (const Pair& pair : waiting_) {
      At(pair.place, [&] {
        visit({{"prompt_id", pair.prompt.id}}, pair.prompt,
              EncodeFor(model_, pair.continuation, TextKind::kContinuation));
      });
    }
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  fs::path path_;
  const ModelSource& model_;
  FieldNames fields_;
  PromptFormat format_;
  ChatSource chat_source_;
  PromptBuilder builder_;
  std::deque<Pair> waiting_;
  size_t waiting_bytes_ = 0;
};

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

// The value of `key` that is named, or else the one in which a folder's samples were made.
std::string PrecisionFor(const Option<std::string>& key, std::string Precisions::* part,
                         const ResultsFolder& folder, const Manifest& manifest,
                         const Yaml& overrides) {
  if (overrides.Find(key.name) != nullptr) return ReadOption(key, overrides);
  const std::string& first = manifest.models[0].precisions.*part;
  for (const ModelEntry& model : manifest.models) {
    if (model.precisions.*part == first) continue;
    Refuse("{} was made in several precisions; name one to score in, such as {}=float32",
           folder.path().string(), key.name);
  }
  return first;
}

// The model that made a folder's samples, at the same revision and with the same tokenizer.
std::unique_ptr<ModelSource> OpenOriginalModel(const ResultsFolder& folder,
                                               const Manifest& manifest, const Yaml& overrides,
                                               const Resources& resources) {
  const auto is_another = [&](const ModelEntry& model) {
    const ModelEntry& first = manifest.models[0];
    return model.name != first.name || model.tokenizer_hash != first.tokenizer_hash;
  };
  if (manifest.models.empty() || std::ranges::any_of(manifest.models, is_another)) {
    Refuse("{} was not made by one model; name the judge with model=", folder.path().string());
  }
  const ModelEntry& original = manifest.models[0];
  std::string name = original.name;
  if (!original.revision.empty()) name = Split(name, '@')[0] + '@' + original.revision;
  std::string tokenizer = ReadOption(option::kTokenizer, overrides);
  if (tokenizer.empty()) {
    tokenizer = ResolvedPath(folder, manifest.design.cells.at(0).columns.Get(option::kTokenizer));
  }

  const Precisions precisions{
      PrecisionFor(option::kPrecision, &Precisions::products, folder, manifest, overrides),
      PrecisionFor(option::kKvPrecision, &Precisions::cache, folder, manifest, overrides)};
  std::unique_ptr<ModelSource> model = OpenModel(name, tokenizer, resources, precisions);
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
  if (manifest.models.empty() && !fs::exists(folder.samples())) {
    Refuse(
        "{} holds the analysis of another engine's texts, and no tokens; score a file of prompts "
        "and continuations instead",
        folder.path().string());
  }
  const std::string damage = FindDamageInSampleFiles(folder, manifest);
  if (!damage.empty()) Refuse("{}; `analyze` writes it anew from the store", damage);
  const bool named = overrides.Find(option::kModel.name) != nullptr;
  std::unique_ptr<ModelSource> judge =
      named ? OpenModel(overrides, resources)
            : OpenOriginalModel(folder, manifest, overrides, resources);
  for (const ModelEntry& original : manifest.models) {
    if (original.tokenizer_hash == judge->tokenizer().hash()) continue;
    Refuse(
        "the samples of {} have another tokenizer's tokens; score them with a model that shares "
        "it. If their ids mean the same to this model, as to a fine-tune with added tokens, name "
        "their tokenizer with tokenizer=",
        original.name);
  }
  return judge;
}

int Score(const Arguments& arguments) {
  const fs::path path = arguments.First("the file or results folder to score");
  const bool is_folder = fs::is_directory(path);
  Strings allowed = ModelKeys();
  allowed.insert(allowed.end(),
                 {"truncate", "prompt_field", "id_field", "encoding", "columns", "records_field"});
  // A folder has the tokens of its prompts already.
  if (!is_folder) allowed = WithPromptKeys(allowed, arguments.keys);
  const Yaml overrides = arguments.Overrides(1, allowed);
  const Resources resources = arguments.resources();
  std::unique_ptr<ModelSource> source;
  std::optional<PairFile> pairs;
  std::function<void(const Visit&)> read;
  if (is_folder) {
    RefuseFileKeys(ReadFieldNames(overrides).file, "a results folder");
    for (const char* key : {"prompt_field", "id_field"}) {
      if (overrides.Find(key) == nullptr) continue;
      Warn(fmt::format("{} has no effect on a results folder, which has its prompts already", key));
    }
    const ResultsFolder folder(path);
    const Manifest manifest = ReadManifest(folder);
    source = OpenJudge(folder, manifest, overrides, resources);
    read = [&, folder, manifest](const Visit& visit) {
      ReadResults(folder, manifest, *source, resources.threads, visit);
    };
  } else {
    source = OpenModel(overrides, resources);
    pairs.emplace(path, *source, overrides, arguments);
    read = [&](const Visit& visit) { pairs->Read(visit); };
  }

  // A first pass refuses bad input before anything is printed.
  const bool truncate = ReadOption(option::kTruncate, overrides) == "left";
  PromptWarnings warnings;
  read([&](const Json&, const Prompt& prompt, const std::vector<Token>& tokens) {
    const size_t kept = FitPrompt(*source, prompt, tokens.size(), truncate).size();
    warnings.CheckFit(prompt, *source, kept, tokens.size());
    warnings.Check(prompt, *source);
  });
  warnings.Report();

  const LoadedModel model(*source, resources);
  std::vector<Json> lines;
  std::vector<ScoreRequest> requests;
  size_t held = 0;
  const auto flush = [&] {
    const std::vector<Sample> scored = ScoreAll(model, requests);
    for (size_t i = 0; i < scored.size(); ++i) {
      lines[i].update({{"tokens", scored[i].tokens},
                       {"model_logprob", scored[i].model_logprob},
                       {"token_model_logprobs", scored[i].token_model_logprobs},
                       {"greedy", IsGreedy(scored[i])}});
      Print(DumpJson(std::exchange(lines[i], {})) + '\n');
    }
    lines.clear();
    requests.clear();
    held = 0;
  };
  read([&](Json line, const Prompt& prompt, std::vector<Token> tokens) {
    lines.push_back(std::move(line));
    requests.push_back({FitPrompt(*source, prompt, tokens.size(), truncate), std::move(tokens)});
    // Memory is counted in scored tokens. A token of the prompt takes less, since it has no scores.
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
  return {.name = "score",
          .usage = "FILE|FOLDER [key=value...]",
          .summary = "Scores continuations, or the samples of a results folder.",
          .examples = {"results/quickstart model=distilbert/distilgpt2"},
          .flags = {"json"},
          .run = Score};
}

}  // namespace decodelab
