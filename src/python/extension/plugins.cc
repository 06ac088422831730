// Transforms, constraints, scorers, metrics and selectors in Python. The functions that arrive here
// are those of decodelab/_adapters.py, which have checked what the user's own returned.
#include "decodelab/base/json.h"
#include "decodelab/results/store/sample_json.h"
#include "python/extension/convert.h"

namespace decodelab {
namespace {

// The bytes of every token, as a tuple that is made once for each model of a call.
class VocabularyTuples {
 public:
  template <class Bytes>
  nb::object Get(const void* model, size_t size, Bytes bytes_of) {
    Held& tuple = tuples_[model];
    if (!tuple) {
      nb::list list;
      for (size_t token = 0; token < size; ++token) list.append(ToBytes(bytes_of(token)));
      tuple = Hold(nb::tuple(list));
    }
    return *tuple;
  }

 private:
  std::map<const void*, Held> tuples_;
};

std::vector<Token> Listed(std::span<const Token> tokens) { return {tokens.begin(), tokens.end()}; }

// The first setting switches the transform on, and the others are its parameters.
void AddTransform(Call& call, const std::vector<Setting>& settings, nb::object function,
                  bool needs_others, bool needs_prompt) {
  Transform transform(Option<bool>{}, [](auto&&...) {});
  transform.needs_others = needs_others;
  transform.reads_prompt = needs_prompt;
  transform.setting = settings.at(0);
  transform.parameters.assign(settings.begin() + 1, settings.end());
  transform.apply = [&call, needs_prompt, function = Hold(std::move(function)),
                     who = fmt::format("the transform '{}'", settings[0].name),
                     tuples = std::make_shared<VocabularyTuples>()](
                        std::span<float> logits, const Value& value, const History& history) {
    const auto bytes_of = [&](size_t token) {
      return token < history.pieces.size() ? history.pieces[token] : "";
    };
    std::optional<std::string> prompt;
    if (needs_prompt) prompt = DumpJson(PromptToJson(history.prompt));
    call.Invoke(who, [&] {
      const nb::object vocabulary = tuples->Get(history.pieces.data(), logits.size(), bytes_of);
      nb::object others = nb::none();
      if (history.others != nullptr) others = ToArrays(*history.others);
      const nb::object edited =
          (*function)(ToArray(logits), value, ToDict(*history.parameters), history.masked,
                      Listed(history.tokens), history.prompt_length, Listed(history.end_tokens),
                      vocabulary, others, prompt);
      CopyFromArray(edited, logits);
    });
  };
  call.AddPlugin().Add(std::move(transform));
}

class PythonConstraintState : public ConstraintState {
 public:
  // Needs the GIL.
  PythonConstraintState(Call& call, std::string who, size_t vocabulary, const nb::object& state)
      : call_(call),
        who_(std::move(who)),
        vocabulary_(vocabulary),
        state_(Hold(state)),
        accepts_(nb::cast<bool>(state.attr("accepts"))) {}

  [[nodiscard]] bool accepts() const override { return accepts_; }
  [[nodiscard]] TokenMask Allowed() const override {
    return call_.Invoke(who_, [&] { return ToMask(state_->attr("allowed")()); });
  }
  [[nodiscard]] TokenMask Completing(const TokenMask& among) const override {
    const std::vector<Token> tokens = among.Tokens();
    if (tokens.empty()) return among;
    return call_.Invoke(who_, [&] { return ToMask(state_->attr("completing")(tokens)); });
  }
  [[nodiscard]] Pointer After(Token token) const override {
    return call_.Invoke(who_, [&]() -> Pointer {
      const nb::object next = state_->attr("after")(token);
      if (next.is_none()) return nullptr;
      return std::make_shared<PythonConstraintState>(call_, who_, vocabulary_, next);
    });
  }

 private:
  // `flags` has a byte for each token, which is not 0 if the token is allowed.
  [[nodiscard]] TokenMask ToMask(const nb::object& flags) const {
    const auto bytes = nb::cast<nb::bytes>(flags);
    Assert(bytes.size() == vocabulary_, "a mask has the size of the vocabulary");
    const char* allowed = bytes.c_str();
    TokenMask mask(vocabulary_);
    for (size_t token = 0; token < vocabulary_; ++token) {
      if (allowed[token] != 0) mask.Add(static_cast<Token>(token));
    }
    return mask;
  }

  Call& call_;
  std::string who_;
  size_t vocabulary_;
  Held state_;
  bool accepts_;
};

void AddConstraint(Call& call, const std::vector<Setting>& settings, const Strings& fields,
                   nb::object function) {
  // The tuples are looked up by the vocabulary's address. `seen` keeps each vocabulary alive, so
  // that no other can get the same address.
  const auto seen = std::make_shared<std::set<std::shared_ptr<const Vocabulary>>>();
  const auto start = [&call, function = Hold(std::move(function)), seen,
                      who = fmt::format("the constraint '{}'", settings.at(0).name),
                      tuples = std::make_shared<VocabularyTuples>()](
                         const ConstraintContext& context) -> ConstraintState::Pointer {
    const Vocabulary& vocabulary = *context.vocabulary;
    const auto bytes_of = [&](size_t token) { return vocabulary.Bytes(static_cast<Token>(token)); };
    return call.Invoke(who, [&] {
      seen->insert(context.vocabulary);
      const nb::object tuple = tuples->Get(&vocabulary, vocabulary.size(), bytes_of);
      const nb::object state = (*function)(ToDict(context.settings), tuple, context.fields);
      return std::make_shared<PythonConstraintState>(call, who, vocabulary.size(), state);
    });
  };
  call.AddPlugin().AddConstraint({.settings = settings,
                                  .start = start,
                                  .fields = [fields](const Settings&) { return fields; },
                                  .first_is_switch = true});
}

Json SamplesToJson(std::span<const Sample> samples, const PromptInfo& prompt,
                   const Settings& settings) {
  Json json{{"prompt", PromptToJson(prompt)},
            {"settings", SettingsToJson(settings)},
            {"samples", Json::array()}};
  for (const Sample& sample : samples) AddSampleFields(sample, json["samples"].emplace_back());
  return json;
}

Json SetToJson(const SampleSet& set) {
  Json json = SamplesToJson(set.samples, set.prompt, set.settings);
  for (size_t i = 0; i < set.samples.size(); ++i) {
    Json& sample = json["samples"][i];
    sample["model_rows"] = set.model_rows;
    for (const auto& [name, values] : set.columns) sample[name] = values[i];
    if (!set.answers.empty()) sample["answer"] = set.answers[i] ? Json(*set.answers[i]) : Json();
  }
  json["weights"] = set.weights;
  json["select_by"] = set.select_by;
  return json;
}

// A function from a set, as JSON, to a number or None.
template <class Number>
class AnalysisFunction {
 public:
  AnalysisFunction(Call& call, std::string_view kind, const std::string& name, nb::object function)
      : call_(&call),
        who_(fmt::format("the {} '{}'", kind, name)),
        function_(Hold(std::move(function))) {}

  std::optional<Number> operator()(const SampleSet& set) const {
    const std::string text = DumpJson(SetToJson(set));
    return call_->Invoke(fmt::format("{}, on prompt '{}'", who_, set.prompt.id), [&] {
      call_->EndDecoding();
      return nb::cast<std::optional<Number>>((*function_)(text));
    });
  }

 private:
  Call* call_;
  std::string who_;
  Held function_;
};

using Bounds = std::pair<double, double>;

// `scorer` is a decodelab._scoring.Scorer.
void AddScorer(Call& call, const std::string& name, const std::string& summary, Bounds range,
               nb::object scorer, bool parallel) {
  const auto score_all = [&call, scorer = Hold(std::move(scorer)), parallel,
                          who = fmt::format("the scorer '{}'", name)](
                             std::span<const ScoreQuery> queries, int threads,
                             const ScoreSink& sink) {
    const auto query = [&](size_t i) {
      return DumpJson(
          SamplesToJson({queries[i].sample, 1}, queries[i].prompt, *queries[i].settings));
    };
    const auto report = [&](size_t i, std::optional<double> score, bool is_of_text) {
      call.SaveReads();
      sink(i, score, is_of_text);
    };
    if (parallel) {
      call.Invoke(who, [&] {
        scorer->attr("score_in_processes")(
            queries.size(), threads, nb::cpp_function(query),
            nb::cpp_function(report, nb::arg(), nb::arg().none(), nb::arg()),
            nb::cpp_function([] { return PendingSignal() != 0; }));
      });
      ThrowIfInterrupted();
      return;
    }
    for (size_t i = 0; i < queries.size(); ++i) {
      const std::string place = fmt::format("{}, on prompt '{}'", who, queries[i].prompt.id);
      const auto [score, is_of_text] = call.Invoke(place, [&] {
        return nb::cast<std::pair<std::optional<double>, bool>>(scorer->attr("score")(query(i)));
      });
      report(i, score, is_of_text);
    }
  };
  call.AddPlugin().AddScorer({.name = name,
                              .summary = summary,
                              .range = {range.first, range.second},
                              .score_all = score_all});
}

void AddMetric(Call& call, const std::string& name, const std::string& summary, Bounds range,
               bool depends_on_size, nb::object function) {
  const AnalysisFunction<double> compute(call, "metric", name, std::move(function));
  call.AddPlugin().Add(Metric{.name = name,
                              .summary = summary,
                              .compute = compute,
                              .range = {range.first, range.second},
                              .depends_on_size = depends_on_size});
}

void AddSelector(Call& call, const std::string& name, const std::string& summary,
                 nb::object function) {
  const AnalysisFunction<size_t> choose(call, "selector", name, std::move(function));
  call.AddPlugin().AddSelector({name, summary, choose});
}

void MakeSetting(Setting* setting, const std::string& name, const Value& fallback,
                 const std::string& help, Bounds range, bool free_text) {
  new (setting) Setting{.name = name,
                        .fallback = fallback,
                        .help = help,
                        .range = {range.first, range.second},
                        .free_text = free_text};
}

}  // namespace

void BindPlugins(nb::module_& module, nb::class_<Call>& call) {
  nb::class_<Setting>(module, "Setting").def("__init__", MakeSetting);
  call.def("add_transform", AddTransform)
      .def("add_constraint", AddConstraint)
      .def("add_scorer", AddScorer)
      .def("add_metric", AddMetric)
      .def("add_selector", AddSelector);
}

}  // namespace decodelab
