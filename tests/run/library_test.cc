#include "tiny_checkpoint.h"

namespace decodelab {
namespace {

const LanguageModel& Gpt2() {
  static const LanguageModel kModel("openai-community/gpt2", {.quiet = true});
  return kModel;
}

TEST(Library, GeneratesUntilThePredicateHoldsAndScoresAlike) {
  const auto at_capital = [](std::span<const Token>, std::string_view text) {
    return text.ends_with("capital");
  };
  const Sample sample =
      Gpt2().Generate("The capital of France is", CellSettings("greedy", 1, 8), at_capital).at(0);
  EXPECT_EQ(sample.text, " the capital");
  EXPECT_EQ(sample.finish, Finish::kStop);
  EXPECT_EQ(Gpt2().Detokenize(sample.tokens), sample.text);
  EXPECT_EQ(Gpt2().Tokenize(sample.text), sample.tokens);
  const std::vector<Sample> scored = Gpt2().Score("The capital of France is", {"", sample.text});
  EXPECT_EQ(scored.at(0).model_logprob, 0);
  EXPECT_EQ(scored.at(1).token_model_logprobs, sample.token_model_logprobs);
}

TEST(Library, PluginsSeeThePrompt) {
  const TinyCheckpoint checkpoint;
  Strings seen;
  Registry registry = Builtin();
  registry.Add(Strategy{.name = "reader", .run = [&](Search& search) {
                          seen.emplace_back(search.prompt().text);
                          return search.Unroll(1,
                                               [](size_t, const Prefix&, const Distribution& next) {
                                                 return next.Best();
                                               });
                        }});
  const Option<bool> watch{"watch", false, ""};
  registry.Add(Transform(watch, [&](std::span<float>, bool, const History& history) {
    seen.emplace_back(history.prompt.text);
  }));
  const LanguageModel model(checkpoint.path(), {.threads = 1, .quiet = true}, registry);
  EXPECT_EQ(
      model
          .Generate(
              "a",
              CellSettings("reader", 1, 1).Set(watch, true).Set(option::kTemplate, "b{prompt}"))
          .size(),
      1);
  EXPECT_THAT(seen, testing::ElementsAre("ba", "ba"));
}

TEST(Library, ScoringCountsItsResultsAgainstTheLimitOnMemory) {
  const TinyCheckpoint checkpoint;
  const LanguageModel model(checkpoint.path(),
                            {.threads = 1, .memory_bytes = 134 << 20, .quiet = true});
  EXPECT_EQ(model.Score("a", Strings(100, "b")).size(), 100);
  EXPECT_THAT([&] { return model.Score("a", Strings(130'000, "b")); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("for the texts being scored")));
}

TEST(Library, AModelKeepsThePrecisionThatItWasLoadedIn) {
  const TinyCheckpoint checkpoint;
  const LanguageModel exact(checkpoint.path());
  const LanguageModel narrow(checkpoint.path(), {}, BuiltinRegistry(), "", "int16");
  const double error =
      narrow.Score("a", {"bcd"})[0].model_logprob - exact.Score("a", {"bcd"})[0].model_logprob;
  EXPECT_THAT(std::abs(error), testing::AllOf(testing::Gt(0), testing::Lt(0.01)));
  const Settings in_int16 = Settings().Set(option::kPrecision, "int16");
  EXPECT_EQ(narrow.Generate("a", in_int16), narrow.Generate("a"));
  EXPECT_THAT(
      [&] { return exact.Generate("a", in_int16); },
      testing::ThrowsMessage<UserError>(testing::HasSubstr("loaded with precision=float32")));
}

TEST(Library, RecordsThePromptsLogprobs) {
  const Settings settings = CellSettings("greedy", 1, 1).Set(option::kRecord, {"prompt_logprobs"});
  EXPECT_EQ(Gpt2().Generate("The sea is", settings).at(0).token_records.at("prompt_logprobs"),
            Gpt2().Score("The", {" sea is"}).at(0).token_model_logprobs);
}

// A binding to another language takes these addresses, so a new parameter or overload breaks it.
TEST(Library, KeepsTheSignaturesOfTheFirstRelease) {
  const auto tokenize = &LanguageModel::Tokenize;
  const auto score = &LanguageModel::Score;
  const std::vector<Token> tokens = (Gpt2().*tokenize)(" sea is");
  EXPECT_EQ((Gpt2().*score)("The", {" sea is"}).at(0).tokens, tokens);
}

TEST(Library, ShapesThePromptAlikeInEveryMethod) {
  const TinyCheckpoint checkpoint;
  WriteFile(fs::path(checkpoint.path()) / "chat_template.jinja",
            "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ tail }}");
  const LanguageModel model(checkpoint.path(), {.threads = 1, .quiet = true});
  const auto shaped = [](Settings settings) {
    return settings.Set(option::kTemplate, "<{prompt}>")
        .Set(option::kChat, true)
        .Set(option::kSystem, "s")
        .Set(option::kChatVariables, R"({"tail": "!"})");
  };
  const std::string written_out = "system:s;user:<a>;!";
  EXPECT_EQ(model.Detokenize(model.TokenizeWithFormat("a", shaped({}))), written_out);
  EXPECT_EQ(model.ScoreWithFormat("a", {"bc"}, shaped({})).at(0).token_model_logprobs,
            model.Score(written_out, {"bc"}).at(0).token_model_logprobs);
  const Settings cell = CellSettings("ancestral", 1, 8);
  EXPECT_EQ(model.Generate("a", shaped(cell)).at(0).token_model_logprobs,
            model.Generate(written_out, cell).at(0).token_model_logprobs);

  for (const Settings& bad :
       {Settings().Set(option::kSystem, "no chat"), Settings().Set(option::kTopK, 2),
        shaped({}).Set(option::kChatVariables, "[]"), shaped({}).Set(option::kChatDate, "today")}) {
    EXPECT_THROW(static_cast<void>(model.TokenizeWithFormat("a", bad)), UserError);
  }
}

TEST(Library, RefusesBadSettings) {
  for (const Settings& bad : {Settings().Set(option::kTopP, 0), Settings().Set("temprature", 1.0),
                              Settings().Set("top_k", "x")}) {
    EXPECT_THROW(static_cast<void>(Gpt2().Generate("a", bad)), UserError);
  }
}

TEST(Library, RunsAnExperimentWithTheSamplesOfGenerate) {
  const TempFolder folder;
  const fs::path out = RunExperiment(
      folder.Write("e.yaml", "prompts: [Hello]\nsamples: 1"),
      {.overrides = {"max_new_tokens=3"}, .out = folder.path / "out", .report = false});
  const std::vector<Token> tokens =
      Gpt2().Generate("Hello", CellSettings("ancestral", 1, 3))[0].tokens;
  EXPECT_THAT(
      ReadFile(out / "samples.jsonl"),
      testing::HasSubstr("[" + std::to_string(tokens[0]) + "," + std::to_string(tokens[1]) + ","));
}

}  // namespace
}  // namespace decodelab
