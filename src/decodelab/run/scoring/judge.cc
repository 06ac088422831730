#include "decodelab/run/scoring/judge.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/results/store/store.h"
#include "decodelab/run/scoring/judge_prompts.h"
#include "decodelab/run/scoring/scoring.h"

namespace decodelab {
namespace {

// This many tokens fill the batches, and are few enough that a kill loses little.
constexpr size_t kTokensJudgedAtOnce = 1 << 14;

// Raise this when a score comes to mean something else, so that no stored one is reused.
constexpr uint64_t kScoreRevision = 2;

// The samples of one prompt that have no score.
struct Unscored {
  SavedPrompt prompt;
  std::map<Hash128, Sample> samples{};  // By their keys.
};
using UnscoredByPrompt = std::map<Hash128, Unscored>;

// The tokenizer's files hold the chat template and the start token too.
std::string HashJudge(const ModelSource& source) {
  Hasher hasher;
  hasher.Field(source.HashWeights());
  for (const auto& [name, content] : source.tokenizer_files()) hasher.Field(name).Field(content);
  return hasher.Hex();
}

// Makes the keys of one judge's scores. A score is stored as a set of one sample, or of none if the
// text is too long to be scored. Where the judge's context was too short, `model_rows` holds it.
class ScoreKeys {
 public:
  // Makes the keys those of `judge`, which is from HashJudge.
  UnscoredByPrompt FindUnscored(const SetSource& source, std::string judge,
                                const StoreReader& scores) {
    judge_ = std::move(judge);
    all_.clear();
    UnscoredByPrompt unscored;
    source([&](std::span<const SavedSet> sets) {
      for (const SavedSet& set : sets) {
        const SavedPrompt prompt = SavedPromptOf(set);
        const Hash128 hash = prompt.Hash();
        has_tokens_ = set.settings != nullptr;
        hashes_[Label(set.prompt(), has_tokens_ ? *set.settings : Settings())] = hash;
        for (const Sample& sample : set.result.samples) {
          const Hash128 key = KeyAfter(hash, sample);
          if (sample.finish == Finish::kFailed) continue;
          all_.insert(key);
          if (scores.Has(key)) continue;
          unscored.try_emplace(hash, prompt).first->second.samples[key] = {
              .text = sample.text, .tokens = sample.tokens, .finish = sample.finish};
        }
      }
    });
    return unscored;
  }

  // The keys of all the samples that FindUnscored has seen.
  [[nodiscard]] const std::set<Hash128>& all() const { return all_; }
  // The key of one of those samples.
  [[nodiscard]] Hash128 Of(const Sample& sample, const PromptInfo& prompt,
                           const Settings& columns) const {
    return KeyAfter(hashes_.at(Label(prompt, columns)), sample);
  }

 private:
  // A scorer is not given a prompt's tokens, so the prompt is found by a hash of what decides them.
  [[nodiscard]] Hash128 Label(const PromptInfo& prompt, const Settings& columns) const {
    using namespace option;  // NOLINT(google-build-using-namespace)
    Hasher hasher;
    hasher.Field(prompt.text);
    if (!has_tokens_) return hasher.Short();
    for (const std::string_view name :
         {kModel.name, kTokenizer.name, kPrompts.name, kMaxNewTokens.name, kChat.name,
          kChatVariables.name, kChatDate.name}) {
      const Value* value = columns.Find(name);
      hasher.Field(value != nullptr ? ShowValue(*value) : "");
    }
    return hasher.Field(prompt.id).Field(prompt.fields).Short();
  }

  [[nodiscard]] Hash128 KeyAfter(const Hash128& prompt, const Sample& sample) const {
    Hasher hasher;
    hasher.Number(kScoreRevision).Field(judge_).Number(prompt[0]).Number(prompt[1]);
    hasher.Field(sample.text);
    if (!has_tokens_) {
      return hasher.Number(sample.finish == Finish::kLength ? 1 : 0).Short();
    }
    return hasher.Field(sample.tokens).Number(sample.finish == Finish::kEos ? 1 : 0).Short();
  }

  std::string judge_;
  bool has_tokens_ = false;            // It stays false for another engine's texts.
  std::map<Hash128, Hash128> hashes_;  // The hash of each SavedPrompt, by its Label.
  std::set<Hash128> all_;
};

// A text that was cut, or that met a stop string, has no end token. Another engine's text is
// taken as whole, unless its record says that it was cut.
std::vector<Token> TokensToJudge(const Sample& sample, const SavedPrompt& saved,
                                 const std::vector<Token>& end_tokens, const ModelSource& judge) {
  const bool is_ended =
      sample.finish == Finish::kEos || (saved.tokens.empty() && sample.finish != Finish::kLength);
  std::vector<Token> tokens;
  if (saved.tokenizer_hash == judge.tokenizer().hash()) {
    tokens = sample.tokens;
    if (is_ended && std::ranges::count(end_tokens, tokens.back()) > 0) {
      return CheckTokens(judge, tokens);
    }
    if (is_ended) tokens.pop_back();
  } else {
    tokens = judge.tokenizer().Encode(sample.text, TextKind::kContinuation);
  }
  if (is_ended) {
    if (end_tokens.empty()) {
      Refuse(
          "it has no end token, so it cannot score the end of a text; give it an eos_token_id "
          "in generation_config.json");
    }
    tokens.push_back(end_tokens[0]);
  }
  return CheckTokens(judge, std::move(tokens));
}

// Scores texts some thousands of tokens at a time, and stores the scores as it goes.
class TextJudge {
 public:
  TextJudge(const ModelSource& source, const fs::path& store, const JudgeRequest& request)
      : source_(source),
        model_(source, request.resources),
        name_(request.model),
        resources_(request.resources),
        writer_(store, "") {}

  void ScoreTexts(const UnscoredByPrompt& unscored) {
    size_t total = 0;
    std::vector<const SavedPrompt*> saved;
    for (const auto& [hash, each] : unscored) {
      total += each.samples.size();
      saved.push_back(&each.prompt);
    }
    const std::vector<JudgePrompt> prompts =
        BuildJudgePrompts(saved, source_, name_, resources_.memory_bytes);
    // One bar covers all the batches, so their own bars are turned off.
    Progress progress("judging", "texts", static_cast<double>(total), resources_.quiet);
    resources_.quiet = true;
    double done = 0;
    for (auto prompt = prompts.begin(); const auto& [hash, each] : unscored) {
      const auto& [built, end_tokens] = *prompt++;
      for (const auto& [key, sample] : each.samples) {
        Add(key, built, TokensToJudge(sample, each.prompt, end_tokens, source_));
        ++done;
        if (tokens_ < kTokensJudgedAtOnce) continue;
        ScoreBatch();
        progress.Update(done);
      }
    }
    ScoreBatch();
  }

 private:
  void Add(const Hash128& key, const Prompt& prompt, std::vector<Token> continuation) {
    const size_t least_prompt = source_.tokenizer().start_tokens().size() + 1;
    const auto context = static_cast<int64_t>(source_.info().context);
    if (std::cmp_greater(least_prompt + continuation.size(), context)) {
      writer_.Add(key, {.model_rows = context});
      return;
    }
    std::vector<Token> kept = FitPrompt(source_, prompt, continuation.size(), /*truncate=*/true);
    short_contexts_.push_back(kept.size() < prompt.tokens.value().size() ? context : 0);
    const bool shares_prompt = !requests_.empty() && requests_.back().prompt == kept;
    tokens_ += continuation.size() + (shares_prompt ? 1 : kept.size());
    keys_.push_back(key);
    requests_.push_back({std::move(kept), std::move(continuation)});
  }

  void ScoreBatch() {
    if (!requests_.empty()) {
      const std::vector<Sample> scored = ScoreAll(model_, requests_);
      for (size_t i = 0; i < scored.size(); ++i) {
        writer_.Add(keys_[i], {.samples = {{.model_logprob = scored[i].model_logprob}},
                               .model_rows = short_contexts_[i]});
      }
    }
    writer_.Flush();
    keys_.clear();
    short_contexts_.clear();
    requests_.clear();
    tokens_ = 0;
  }

  const ModelSource& source_;
  LoadedModel model_;
  std::string name_;
  Resources resources_;
  StoreWriter writer_;

  // The batch.
  std::vector<Hash128> keys_;
  std::vector<int64_t> short_contexts_;
  std::vector<ScoreRequest> requests_;
  size_t tokens_ = 0;
};

// Makes sure that every text has a score.
void ScoreNewTexts(const fs::path& store, const SetSource& sets, const JudgeRequest& request,
                   ScoreKeys& keys) {
  const StoreReader scores(store);
  scores.WarnOfDamage();
  // This file holds the hash that the judge of this name last had, so the judge need not be at
  // hand.
  const fs::path hash_file = store / (Hasher().Field(request.model).Hex() + ".judge");
  if (!request.check_files && fs::exists(hash_file) &&
      keys.FindUnscored(sets, ReadFile(hash_file), scores).empty()) {
    return;
  }

  const std::unique_ptr<ModelSource> source = OpenModel(request.model, "", request.resources);
  const std::string judge = HashJudge(*source);
  const UnscoredByPrompt unscored = keys.FindUnscored(sets, judge, scores);
  fs::create_directories(store);
  WriteFile(hash_file, judge);
  if (!unscored.empty()) TextJudge(*source, store, request).ScoreTexts(unscored);
  scores.MarkDamageRepaired();
}

// The counts come from the stored scores, so that every analysis has the same findings.
void WarnOfLongTexts(const std::set<Hash128>& keys, const StoreReader& scores) {
  size_t truncated = 0;
  size_t too_long = 0;
  int64_t context = 0;
  for (const Hash128& key : keys) {
    const SetResult stored = scores.Read(key);
    if (stored.model_rows == 0) continue;
    context = stored.model_rows;
    ++(stored.samples.empty() ? too_long : truncated);
  }
  if (truncated > 0) {
    Warn(fmt::format("for {}, the start of the prompt is dropped to fit the judge's context of {}",
                     Count(truncated, "text"), context));
  }
  if (too_long > 0) {
    Warn(fmt::format("judge_logprob is null for {} too long for the judge's context of {}",
                     Count(too_long, "text"), context));
  }
}

}  // namespace

SampleScorer JudgeSets(const ResultsFolder& folder, const SetSource& sets,
                       const JudgeRequest& request) {
  const auto keys = std::make_shared<ScoreKeys>();
  At("judge", [&] { ScoreNewTexts(folder.judged(), sets, request, *keys); });
  const auto scores = std::make_shared<const StoreReader>(folder.judged());
  WarnOfLongTexts(keys->all(), *scores);
  SampleScorer scorer = JudgeColumn();
  scorer.score = [keys, scores](const Sample& sample, const PromptInfo& prompt,
                                const Settings& columns) -> std::optional<double> {
    const SetResult stored = scores->Read(keys->Of(sample, prompt, columns));
    if (stored.samples.empty()) return std::nullopt;
    return stored.samples[0].model_logprob;
  };
  return scorer;
}

}  // namespace decodelab
