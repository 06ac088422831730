#include "decodelab/run/scoring/scorers.h"

#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "decodelab/base/json.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/store.h"

namespace decodelab {
namespace {

double FiniteOrNan(std::optional<double> score) {
  return score && std::isfinite(*score) ? *score : NAN;
}

void CallScorer(const SampleScorer& scorer, std::span<const ScoreQuery> queries, int threads,
                const ScoreSink& sink) {
  if (queries.empty()) return;
  if (scorer.score_all) {
    scorer.score_all(queries, threads, sink);
    return;
  }
  ParallelFor(threads, queries.size(), [&](size_t i) {
    ThrowIfInterrupted();
    const auto& [sample, prompt, settings] = queries[i];
    sink(i, scorer.score(*sample, prompt, *settings), scorer.reads_only_text);
  });
}

// Ctrl-C also ends a scorer's child processes, and the scorer may take that for a failed test. Such
// a score must not be stored, but it can arrive just before the interruption does. So every score
// waits a moment before it is written.
class ScoreWriter {
 public:
  explicit ScoreWriter(const fs::path& store) : writer_(store, "") {}

  void Add(const Hash128& key, double score) {
    constexpr double kSecondsToWait = 0.5;
    waiting_.push_back({key, score, clock_.seconds()});
    if (PendingSignal() == 0) WriteUpTo(clock_.seconds() - kSecondsToWait);
  }

  void Finish() {
    if (PendingSignal() == 0) WriteUpTo(INFINITY);
    writer_.Flush();
  }

 private:
  struct Waiting {
    Hash128 key;
    double score;
    double time;
  };

  // In the store, a score is a set of one sample, or of none if it is undefined.
  void WriteUpTo(double time) {
    for (; !waiting_.empty() && waiting_.front().time <= time; waiting_.pop_front()) {
      const Waiting& next = waiting_.front();
      SetResult set;
      if (!std::isnan(next.score)) set.samples.push_back({.model_logprob = next.score});
      writer_.Add(next.key, set);
    }
  }

  StoreWriter writer_;
  Stopwatch clock_;
  std::deque<Waiting> waiting_;
};

// A score is kept under the key of its text if it depends on nothing else of the sample, and
// otherwise under that of the whole sample.
class ScoreCache {
 public:
  // Without a fingerprint nothing is stored, and scores are shared only within this analysis.
  ScoreCache(const SampleScorer& scorer, std::string fingerprint, const StoreReader& stored,
             ScoreWriter& writer)
      : scorer_(scorer), fingerprint_(std::move(fingerprint)), stored_(stored), writer_(writer) {}

  // Only the scorer's answer shows whether it read more than the text. So one sample of each text
  // is asked about first, and then those that still have no score.
  std::vector<double> Score(std::span<const ScoreQuery> queries, int threads) {
    std::vector<Keys> keys(queries.size());
    ParallelFor(threads, queries.size(), [&](size_t i) { keys[i].text = KeyOfText(queries[i]); });
    std::vector<std::optional<double>> scores(queries.size());
    for (const auto key_of_round : {&Keys::text, &Keys::sample}) {
      LookUp(queries, keys, scores, threads);
      std::set<Hash128> seen;
      std::vector<size_t> asked;
      for (size_t i = 0; i < queries.size(); ++i) {
        if (!scores[i] && seen.insert((keys[i].*key_of_round).value()).second) asked.push_back(i);
      }
      Ask(queries, keys, asked, threads);
    }
    LookUp(queries, keys, scores, threads);
    std::vector<double> values;
    for (const std::optional<double>& score : scores) values.push_back(score.value());
    return values;
  }

 private:
  struct Keys {
    std::optional<Hash128> text;
    std::optional<Hash128> sample;  // Made only if the text has no score.
  };

  [[nodiscard]] Hash128 KeyOfText(const ScoreQuery& query) const {
    const PromptInfo& prompt = query.prompt;
    Hasher hasher;
    hasher.Field(scorer_.name).Field(fingerprint_).Field(prompt.id).Field(prompt.text);
    hasher.Field(prompt.fields).Number(prompt.references.size());
    for (const std::string& reference : prompt.references) hasher.Field(reference);
    return hasher.Field(query.sample->text).Short();
  }

  static Hash128 KeyOfSample(const ScoreQuery& query, const Hash128& of_text) {
    Json fields{{"settings", SettingsToJson(*query.settings)}};
    AddSampleFields(*query.sample, fields);
    return Hasher().Number(of_text[0]).Number(of_text[1]).Field(DumpJson(fields)).Short();
  }

  [[nodiscard]] std::optional<double> Find(const Hash128& key) const {
    if (const auto fresh = fresh_.find(key); fresh != fresh_.end()) return fresh->second;
    if (!stored_.Has(key)) return std::nullopt;
    const SetResult set = stored_.Read(key);
    return set.samples.empty() ? NAN : set.samples[0].model_logprob;
  }

  void LookUp(std::span<const ScoreQuery> queries, std::vector<Keys>& keys,
              std::vector<std::optional<double>>& scores, int threads) const {
    ParallelFor(threads, queries.size(), [&](size_t i) {
      auto& [text, sample] = keys[i];
      if (!scores[i]) scores[i] = Find(text.value());
      if (scores[i]) return;
      if (!sample) sample = KeyOfSample(queries[i], *text);
      scores[i] = Find(*sample);
    });
  }

  void Ask(std::span<const ScoreQuery> queries, const std::vector<Keys>& keys,
           const std::vector<size_t>& asked, int threads) {
    std::vector<ScoreQuery> chosen;
    for (const size_t i : asked) chosen.push_back(queries[i]);
    std::mutex mutex;
    CallScorer(
        scorer_, chosen, threads, [&](size_t j, std::optional<double> score, bool is_of_text) {
          const Hash128 key = (is_of_text ? keys[asked[j]].text : keys[asked[j]].sample).value();
          const double value = FiniteOrNan(score);
          const std::scoped_lock lock(mutex);
          fresh_.emplace(key, value);
          if (!fingerprint_.empty()) writer_.Add(key, value);
        });
  }

  const SampleScorer& scorer_;
  std::string fingerprint_;
  const StoreReader& stored_;
  ScoreWriter& writer_;
  std::map<Hash128, double> fresh_;
};

// Makes a query for each sample that did not fail.
std::vector<ScoreQuery> QueriesOf(std::span<const SavedSet> sets, const Design& design) {
  std::vector<ScoreQuery> queries;
  for (const SavedSet& set : sets) {
    for (const Sample& sample : set.result.samples) {
      if (sample.finish == Finish::kFailed) continue;
      queries.push_back({&sample, set.prompt(), &design.cells[set.cell].columns});
    }
  }
  return queries;
}

// The score of every sample that did not fail, in their order.
std::vector<double> ScoreWith(const SampleScorer& scorer, const SetSource& source,
                              const Design& design, const fs::path& store, int threads) {
  const std::string& fingerprint = scorer.fingerprint;
  const bool is_cached = !fingerprint.empty() || scorer.reads_only_text || scorer.score_all;
  const StoreReader stored(store);
  ScoreWriter writer(store);
  if (!fingerprint.empty()) fs::create_directories(store);
  ScoreCache cache(scorer, fingerprint, stored, writer);

  std::vector<double> all;
  try {
    source([&](std::span<const SavedSet> sets) {
      const std::vector<ScoreQuery> queries = QueriesOf(sets, design);
      std::vector<double> scores(queries.size());
      if (is_cached) {
        scores = cache.Score(queries, threads);
      } else {
        CallScorer(scorer, queries, threads, [&](size_t i, std::optional<double> score, bool) {
          scores[i] = FiniteOrNan(score);
        });
      }
      all.insert(all.end(), scores.begin(), scores.end());
    });
  } catch (...) {
    writer.Finish();
    throw;
  }
  writer.Finish();
  return all;
}

}  // namespace

SetSource ScoreSets(const SetSource& source, const Design& design,
                    std::vector<SampleScorer> scorers, const ResultsFolder& folder,
                    const Resources& resources) {
  if (scorers.empty()) return source;
  // All fingerprints are taken first, since one scorer may change a value that another has
  // captured.
  if (Caller* caller = CurrentCaller()) {
    caller->KeepReadsIn(folder.store());
    for (SampleScorer& scorer : scorers) {
      if (scorer.score_all) scorer.fingerprint = caller->FingerprintOfScorer(scorer.name);
    }
  }
  const auto columns = std::make_shared<std::map<std::string, std::vector<double>>>();
  for (const SampleScorer& scorer : scorers) {
    (*columns)[scorer.name] = ScoreWith(scorer, source, design, folder.scores(), resources.threads);
  }
  return [source, columns](const SetVisitor& visit) {
    std::map<std::string, size_t> positions;
    source([&](std::span<SavedSet> sets) {
      for (const auto& [name, scores] : *columns) {
        size_t& position = positions[name];
        for (SavedSet& set : sets) {
          std::vector<double>& column = set.marks.columns[name];
          column.clear();
          for (const Sample& sample : set.result.samples) {
            column.push_back(sample.finish == Finish::kFailed ? NAN : scores[position++]);
          }
        }
      }
      visit(sets);
    });
  };
}

}  // namespace decodelab
