#include "decodelab/scoring/judge.h"

#include <map>
#include <memory>
#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/prompts/fitting.h"
#include "decodelab/scoring/scoring.h"
#include "decodelab/store/store.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// Enough for full batches, and few enough that a kill loses little.
constexpr size_t kTokensJudgedAtOnce = 1 << 14;

using TextsByPrompt = std::map<std::string, std::set<std::string>>;

// `judge` is the hash of the model's weights and tokenizer. A score is stored as a set of one
// sample, or of none if the text is too long to be scored.
Hash128 ScoreKey(const std::string& judge, std::string_view prompt, std::string_view text) {
  return Hasher().Field(judge).Field(prompt).Field(text).Short();
}

TextsByPrompt FindUnscored(const SetSource& source, const std::string& judge,
                           const StoreReader& scores) {
  TextsByPrompt unscored;
  source([&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      for (const Sample& sample : set.result.samples) {
        if (scores.Has(ScoreKey(judge, set.prompt_text, sample.text))) continue;
        unscored[std::string(set.prompt_text)].insert(sample.text);
      }
    }
  });
  return unscored;
}

// Scores texts some thousands of tokens at a time, and stores the scores as it goes.
class TextJudge {
 public:
  TextJudge(const ModelSource& source, std::string judge, const fs::path& store,
            Resources resources)
      : source_(source),
        model_(source.Load()),
        judge_(std::move(judge)),
        resources_(std::move(resources)),
        writer_(store, "") {}

  void ScoreTexts(const TextsByPrompt& texts_by_prompt) {
    size_t total = 0;
    for (const auto& [prompt, texts] : texts_by_prompt) total += texts.size();
    // This takes the place of each batch's own progress.
    Progress progress("judging", "texts", static_cast<double>(total), resources_.quiet);
    resources_.quiet = true;
    double done = 0;
    for (const auto& [text_of_prompt, texts] : texts_by_prompt) {
      const Prompt prompt{.text = text_of_prompt};
      const std::vector<Token> whole = EncodePrompt(source_.tokenizer(), prompt);
      for (const std::string& text : texts) {
        Add(prompt, whole, text);
        ++done;
        if (tokens_ < kTokensJudgedAtOnce) continue;
        ScoreBatch();
        progress.Update(done);
      }
    }
    ScoreBatch();
    WarnOfLongTexts();
  }

 private:
  void Add(Prompt prompt, const std::vector<Token>& whole, const std::string& text) {
    const Hash128 key = ScoreKey(judge_, prompt.text, text);
    std::vector<Token> continuation = EncodeFor(source_, text, TextKind::kContinuation);
    const size_t least_prompt = source_.tokenizer().start_tokens().size() + 1;
    if (least_prompt + continuation.size() > source_.info().context) {
      ++too_long_;
      writer_.Add(key, {});
      return;
    }
    prompt.tokens = whole;
    std::vector<Token> kept = FitPrompt(source_, prompt, continuation.size(), /*truncate=*/true);
    if (kept.size() < whole.size()) ++truncated_;
    const bool shares_prompt = !requests_.empty() && requests_.back().prompt == kept;
    tokens_ += continuation.size() + (shares_prompt ? 1 : kept.size());
    keys_.push_back(key);
    requests_.push_back({std::move(kept), std::move(continuation)});
  }

  void ScoreBatch() {
    if (!requests_.empty()) {
      const std::vector<Sample> scored = ScoreAll(source_, *model_, resources_, requests_);
      for (size_t i = 0; i < scored.size(); ++i) {
        writer_.Add(keys_[i], {.samples = {{.model_logprob = scored[i].model_logprob}}});
      }
    }
    writer_.Flush();
    keys_.clear();
    requests_.clear();
    tokens_ = 0;
  }

  void WarnOfLongTexts() const {
    const size_t context = source_.info().context;
    if (truncated_ > 0) {
      Warn(
          fmt::format("for {}, the start of the prompt is dropped to fit the judge's context of {}",
                      Count(truncated_, "text"), context));
    }
    if (too_long_ > 0) {
      Warn(fmt::format("judge_logprob is null for {} too long for the judge's context of {}",
                       Count(too_long_, "text"), context));
    }
  }

  const ModelSource& source_;
  std::shared_ptr<const Model> model_;
  std::string judge_;
  Resources resources_;
  StoreWriter writer_;
  size_t truncated_ = 0;
  size_t too_long_ = 0;

  // The batch.
  std::vector<Hash128> keys_;
  std::vector<ScoreRequest> requests_;
  size_t tokens_ = 0;
};

// Makes sure that every text has a score, and returns the hash of the judge.
std::string ScoreNewTexts(const fs::path& store, const SetSource& sets,
                          const JudgeRequest& request) {
  const StoreReader scores(store);
  scores.WarnOfDamage();
  // It holds the hash that the model of this name last had.
  const fs::path hash_file = store / (Hasher().Field(request.model).Hex() + ".judge");
  if (!request.check_files && fs::exists(hash_file)) {
    std::string judge = ReadFile(hash_file);
    if (FindUnscored(sets, judge, scores).empty()) return judge;
  }

  const std::unique_ptr<ModelSource> source = OpenModel(request.model, "", request.resources);
  std::string judge = Hasher().Field(source->HashWeights()).Field(source->tokenizer().hash()).Hex();
  const TextsByPrompt unscored = FindUnscored(sets, judge, scores);
  fs::create_directories(store);
  WriteFile(hash_file, judge);
  if (!unscored.empty()) TextJudge(*source, judge, store, request.resources).ScoreTexts(unscored);
  scores.MarkDamageRepaired();
  return judge;
}

}  // namespace

SampleScorer JudgeColumn() {
  return {.name = kJudgeColumn,
          .summary = "The judge's log-probability of the text, after its prompt.",
          .range = {.max = 0}};
}

SampleScorer JudgeSets(const ResultsFolder& folder, const SetSource& sets,
                       const JudgeRequest& request) {
  const std::string judge =
      At("judge", [&] { return ScoreNewTexts(folder.judged(), sets, request); });
  const auto scores = std::make_shared<const StoreReader>(folder.judged());
  SampleScorer scorer = JudgeColumn();
  scorer.score = [judge, scores](const Sample& sample, const PromptInfo& prompt,
                                 const Settings& /*settings*/) -> std::optional<double> {
    const SetResult stored = scores->Read(ScoreKey(judge, prompt.text, sample.text));
    if (stored.samples.empty()) return std::nullopt;
    return stored.samples[0].model_logprob;
  };
  return scorer;
}

}  // namespace decodelab
