// A toy model that counts what the engine keeps in its cache, and sweeps to run on it.
#pragma once

#include <deque>
#include <mutex>

#include "decodelab/experiment/cell.h"
#include "decodelab/experiment/others.h"
#include "decodelab/run/scoring/scoring.h"
#include "support.h"

namespace decodelab {

using Prompts = std::vector<std::vector<Token>>;

// Its sequences end with this chance at each token, so their lengths are very uneven.
inline ToyModel EndingWithChance(float chance, uint64_t seed) {
  return {5, [random = ToyModel::Random(5, seed, 2), chance](std::span<const Token> history) {
            std::vector<float> logits = random.Logits(history);
            logits.back() = std::log(12 * chance);
            return logits;
          }};
}

// What the runners of one model have done, all together.
struct Meter {
  std::mutex mutex;
  size_t cached = 0;  // Positions in memory now.
  size_t most_cached = 0;
  std::vector<size_t> batches;
  // How often logits were waited for, and how often no later batch had been queued by then, so that
  // a GPU would have been idle.
  size_t waits = 0;
  size_t idle_waits = 0;

  [[nodiscard]] size_t rows() const { return std::reduce(batches.begin(), batches.end()); }
};

struct MeteredPosition {
  MeteredPosition(Meter& meter, std::vector<Token> tokens)
      : meter(meter), history(std::move(tokens)), hidden(ToyModel::Hidden(history)) {
    const std::scoped_lock lock(meter.mutex);
    ++meter.cached;
    meter.most_cached = std::max(meter.most_cached, meter.cached);
  }
  MeteredPosition(const MeteredPosition&) = delete;
  MeteredPosition& operator=(const MeteredPosition&) = delete;
  ~MeteredPosition() {
    const std::scoped_lock lock(meter.mutex);
    --meter.cached;
  }

  Meter& meter;
  std::vector<Token> history;
  std::vector<float> hidden;
};

// Like a real runner, it reads the cache of every ancestor of a row.
class MeteredRunner : public ModelRunner {
 public:
  MeteredRunner(const ToyModel& toy, Meter& meter, bool can_share)
      : toy_(toy), meter_(meter), can_share_(can_share) {}

  void Compute(std::span<const Slot> slots) override {
    cache_.resize(capacity());
    for (const Slot slot : slots) {
      std::vector<Token> history;
      for (const Slot at : Path(slot)) {
        history.push_back(entry(at).token);
        if (at != slot && (!cache_[at] || cache_[at]->history != history)) {
          throw std::logic_error("an ancestor's cache is missing, or is another prefix's");
        }
      }
      cache_[slot] = std::make_shared<const MeteredPosition>(meter_, std::move(history));
    }
    const std::scoped_lock lock(meter_.mutex);
    meter_.batches.push_back(slots.size());
  }
  SharedPosition Share(Slot slot) override { return can_share_ ? cache_[slot] : nullptr; }
  void Adopt(Slot slot, const SharedPosition& position) override {
    cache_.resize(capacity());
    cache_[slot] = std::static_pointer_cast<const MeteredPosition>(position);
  }
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    auto to = out.begin();
    for (const Slot slot : slots) {
      to = std::ranges::copy(toy_.Logits(cache_[slot]->history), to).out;
    }
  }
  // The logits arrive only when they are waited for.
  [[nodiscard]] std::function<void()> StartLogits(std::span<const Slot> slots,
                                                  std::span<float> out) override {
    std::vector<float> logits(out.size());
    Logits(slots, logits);
    std::ranges::fill(out, NAN);
    const std::scoped_lock lock(meter_.mutex);
    return [&meter = meter_, logits, out, batches = meter_.batches.size(),
            has_arrived = false]() mutable {
      const std::scoped_lock waiting(meter.mutex);
      if (std::exchange(has_arrived, true)) return;
      std::ranges::copy(logits, out.begin());
      ++meter.waits;
      if (meter.batches.size() == batches) ++meter.idle_waits;
    };
  }
  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return cache_[slot]->hidden;
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot < std::ssize(cache_)) cache_[slot].reset();
  }

  const ToyModel& toy_;
  Meter& meter_;
  bool can_share_;
  std::vector<std::shared_ptr<const MeteredPosition>> cache_;
};

class MeteredModel : public Model {
 public:
  explicit MeteredModel(ToyModel toy, bool can_share = true, bool queues_work = false)
      : Model(InfoOf(toy, queues_work)), toy_(std::move(toy)), can_share_(can_share) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& /*pool*/) const override {
    return std::make_unique<MeteredRunner>(toy_, meter, can_share_);
  }

  mutable Meter meter;

 private:
  static ModelInfo InfoOf(const ToyModel& toy, bool queues_work) {
    ModelInfo info = toy.info();
    info.queues_work = queues_work;
    if (queues_work) info.gpu = GpuInfo{"Example"};
    return info;
  }

  ToyModel toy_;
  bool can_share_;
};

// One set of each cell after each prompt, and the score of the prompt itself if that is asked for.
class PromptSweep {
 public:
  PromptSweep(const ModelInfo& model, const std::vector<Settings>& cells, bool scores_prompts)
      : scoring_(model), scores_prompts_(scores_prompts) {
    static const Keys kKeys(Builtin());
    for (const Settings& cell : cells) {
      configs_.emplace_back(Builtin().FindStrategy(cell.Get(option::kStrategy)),
                            Builtin().transforms(), NormalizeCell(cell, kKeys), model);
    }
  }

  // Lets each cell read those of these others that it names. `edit_job` must add their prompts.
  void UseOthers(const ContextsByName& others) {
    for (GenerationConfig& config : configs_) {
      ContextsByName read;
      for (const std::string& name : OthersReadBy(config.settings, {}, Builtin())) {
        read[name] = others.at(name);
      }
      config.UseOthers(read);
    }
  }

  // The smallest cache in which every set is certain to finish.
  [[nodiscard]] size_t FewestNodes(const Prompts& prompts) const {
    return Needs(prompts).most.nodes;
  }
  [[nodiscard]] MemoryNeeds Needs(const Prompts& prompts) const {
    MemoryNeeds needs;
    for (const std::vector<Token>& prompt : prompts) {
      for (const GenerationConfig& config : configs_) needs.Include(config, prompt.size());
    }
    return needs;
  }

  // Returns [prompt][set].
  std::vector<std::vector<SetResult>> Run(const Engine& engine, const Prompts& prompts) {
    std::vector<std::vector<SetResult>> sets;
    sets.reserve(prompts.size());
    engine.Run([&]() -> std::optional<Job> {
      if (sets.size() == prompts.size()) return std::nullopt;
      const std::vector<Token>& prompt = prompts[sets.size()];
      Job job = MakeJob(prompt, sets.emplace_back());
      edit_job(job, sets.size() - 1);
      return job;
    });
    return sets;
  }

  std::function<void(Job&, size_t prompt)> edit_job = [](Job&, size_t) {};

 private:
  Job MakeJob(const std::vector<Token>& prompt, std::vector<SetResult>& results) {
    Job job{prompt};
    if (scores_prompts_) {
      job.sets.push_back(
          {&scoring_.ForPrompt(prompt.size()), 1, {}, {prompt.begin() + 1, prompt.end()}});
    }
    for (const GenerationConfig& config : configs_) {
      job.sets.push_back({&config, prompt.size(), SetNoise(0, prompt, 0, 0), {0, 1, 1, 2}});
    }
    results.resize(job.sets.size());
    for (size_t i = 0; i < results.size(); ++i) {
      job.sets[i].done = [into = &results[i]](SetResult set) { *into = std::move(set); };
    }
    return job;
  }

  std::deque<GenerationConfig> configs_;
  ScoringConfigs scoring_;
  bool scores_prompts_;
};

// Each goes on from a part of an earlier one, so some are equal, and some are the start of another.
// They come in the order of their tokens.
inline Prompts BranchingPrompts(size_t count, std::mt19937_64& random) {
  Prompts prompts;
  while (prompts.size() < count) {
    std::vector<Token> prompt;
    if (!prompts.empty()) prompt = prompts[random() % prompts.size()];
    if (random() % 2 == 0) prompt.resize(random() % (prompt.size() + 1));
    const size_t length = std::max<size_t>(1, prompt.size() + random() % 5);
    while (prompt.size() < length) prompt.push_back(static_cast<Token>(random() % 4));
    prompts.push_back(std::move(prompt));
  }
  std::ranges::sort(prompts);
  return prompts;
}

// With random numbers of threads, workers and rows.
inline Engine RandomEngine(const Model& model, size_t nodes, std::mt19937_64& random) {
  const auto threads = static_cast<int>(1 + random() % 4);
  const Budget budget{.workers = static_cast<int>(1 + random() % threads),
                      .batch_rows = 1 + random() % 20,
                      .logit_rows = 1 + random() % 20,
                      .nodes = nodes};
  return {model, {}, budget, threads};
}

constexpr size_t kAmpleNodes = 1 << 20;

}  // namespace decodelab
