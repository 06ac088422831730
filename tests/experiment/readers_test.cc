// Seeded property tests: a reader gives back what was written, and on damaged input it either
// reads or refuses.
#include <boost/algorithm/string/replace.hpp>

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompt_source.h"
#include "decodelab/run/request.h"
#include "support.h"

namespace decodelab {
namespace {

std::string AwkwardText(std::mt19937_64& random) {
  const Strings parts{"a",      "007", "true", "null", "1e3",  "\"", "'",    ",",      ";",
                      "\t",     "\n",  " ",    "=",    "-",    "#",  ": ",   "é",      "\u00A0",
                      "\u0085", "😀",  "\\",   "{",    "\x1b", "~",  "\x7f", "\uFFFF", "\u2028"};
  std::string text;
  while (Trim(text).empty() || random() % 3 > 0) text += parts[random() % parts.size()];
  return text;
}

std::string Quoted(const std::string& field) {
  return '"' + boost::algorithm::replace_all_copy(field, "\"", "\"\"") + '"';
}

TEST(PromptFiles, GiveBackAnyTextFromCsvJsonlAndTheSavedExperiment) {
  const TempFolder folder;
  const Keys keys(Builtin());
  auto random = Seeded(4);
  for (int trial = 0; trial < 3; ++trial) {
    std::vector<Prompt> prompts;
    std::string csv = "id,prompt\n";
    std::string jsonl;
    for (int i = 0; i < 300; ++i) {
      prompts.push_back({"0" + std::to_string(i), AwkwardText(random)});
      csv += prompts.back().id + "," + Quoted(prompts.back().text) + "\n";
      jsonl += prompts.back().ToJsonLine() + "\n";
    }
    ASSERT_EQ(PromptLoader().Read(Yaml::Scalar(folder.Write("p.csv", csv))), prompts) << csv;
    ASSERT_EQ(PromptLoader().Read(Yaml::Scalar(folder.Write("p.jsonl", jsonl))), prompts);
    const std::string saved =
        LoadExperiment({folder.Write("e.yaml", "prompts: p.csv")}, keys).saved_yaml;
    ASSERT_EQ(LoadExperiment({folder.Write("s.yaml", saved)}, keys).prompt_sets.at("list"), prompts)
        << saved;
  }
}

// tests/experiment/prompts/test_child_readers.py does the same for the formats that Python reads.
TEST(PromptFiles, AreReadOrRefusedWhenDamaged) {
  const TempFolder folder;
  auto random = Seeded(5);
  testing::internal::CaptureStderr();
  for (const auto& [name, text] :
       std::map<std::string, std::string>{{"p.jsonl", "{\"id\": 1.50, \"text\": \"a\"}\n\"b\"\n"},
                                          {"p.txt", std::string("\xFF\xFE"
                                                                "a\0\r\0\n\0b\0",
                                                                10)}}) {
    for (int trial = 0; trial < 1000; ++trial) {
      try {
        EXPECT_FALSE(
            PromptLoader().Read(Yaml::Scalar(folder.Write(name, Mutate(text, random)))).empty());
      } catch (const UserError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr(name));
      }
    }
  }
  testing::internal::GetCapturedStderr();
}

TEST(ExperimentFiles, AreRefusedOrReadAndSavedAlike) {
  const std::string text =
      "prompts: [a, {id: x, prompt: b}]\nstop: ['.', \"\\n\"]\nevents: {e: 'a+'}\nsweep:\n"
      "  - &g {strategy: [beam, ancestral], top_p: {from: 0.5, to: 1, step: 0.25}}\n"
      "  - {<<: *g, zip: {samples: [1, 2], seed: [3, 4]}, exclude: [{seed: 4, top_p: 1}]}\n"
      "baseline: {strategy: beam}\n";
  const TempFolder folder;
  const Keys keys(Builtin());
  auto random = Seeded(6);
  int read = 0;
  testing::internal::CaptureStderr();
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string damaged = Mutate(text, random);
    std::optional<Experiment> experiment;
    try {
      experiment = LoadExperiment({folder.Write("e.yaml", damaged)}, keys);
    } catch (const UserError&) {
      continue;
    }
    ++read;
    const Experiment again = LoadExperiment({folder.Write("s.yaml", experiment->saved_yaml)}, keys);
    EXPECT_EQ(again.cells, experiment->cells) << damaged;
    EXPECT_EQ(again.prompt_sets, experiment->prompt_sets) << damaged;
  }
  testing::internal::GetCapturedStderr();
  EXPECT_GT(read, 100);
}

}  // namespace
}  // namespace decodelab
