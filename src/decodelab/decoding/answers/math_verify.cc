#include "decodelab/decoding/answers/math_verify.h"

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>

#include "decodelab/base/errors.h"
#include "decodelab/base/json.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/python_child.h"
#include "decodelab/base/system/thread_pool.h"

namespace decodelab {
namespace {

// A child takes about a second to start, which is the time of a hundred answers.
constexpr size_t kFewestAnswersForChild = 200;
constexpr size_t kMostAnswersForChild = 2000;

constexpr const char* kPurposeOfChild = "mark mathematics";

// Asks one child about the answers of the questions, but for those in `given_up`. Returns the
// answer on which it ran out of time, if any, and takes the questions before that one off
// `questions`.
const std::string* AskChild(std::span<MathQuestion>& questions,
                            const std::set<const std::string*>& given_up) {
  std::string requests;
  for (const MathQuestion& question : questions) {
    Json answers = Json::array();
    for (const auto& [answer, verdict] : question.answers) {
      if (!given_up.contains(&answer)) answers.push_back(answer);
    }
    const Json request{
        {"references", question.references}, {"answers", answers}, {"seconds", kSecondsToJudge}};
    requests += DumpJson(request) + '\n';
  }
  PythonChild child("mathematics", requests, kPurposeOfChild);
  for (; !questions.empty(); questions = questions.subspan(1)) {
    for (auto& [answer, verdict] : questions[0].answers) {
      if (given_up.contains(&answer)) continue;
      Json reply;
      try {
        reply = ParseOwnJson(child.NextLine().value_or(""));
      } catch (const UserError&) {
        if (child.status() == 128 + SIGPROF) return &answer;
        throw;
      }
      verdict.spelling = reply.at("spelling");
      const Json& is_right = reply.at("is_right");
      if (!is_right.is_null()) verdict.kind = is_right ? MathVerdict::kRight : MathVerdict::kWrong;
    }
  }
  return nullptr;
}

void JudgeBatch(std::span<MathQuestion> questions) {
  std::set<const std::string*> given_up;
  while (const std::string* answer = AskChild(questions, given_up)) {
    given_up.insert(answer);
    questions[0].answers.at(*answer) = {MathVerdict::kUnjudged, *answer};
  }
}

size_t CountAnswers(std::span<const MathQuestion> questions) {
  size_t count = 0;
  for (const MathQuestion& question : questions) count += question.answers.size();
  return count;
}

}  // namespace

void RequireMathVerify() {
  InstallExtra("math");
  PythonChild("mathematics", "", kPurposeOfChild).NextLine();
}

void JudgeMathematics(std::span<MathQuestion> questions, int threads, bool quiet) {
  const size_t total = CountAnswers(questions);
  const size_t wanted =
      std::clamp(total / threads + 1, kFewestAnswersForChild, kMostAnswersForChild);
  std::vector<std::span<MathQuestion>> batches;
  while (!questions.empty()) {
    size_t count = 0;
    for (size_t answers = 0; answers < wanted && count < questions.size(); ++count) {
      answers += questions[count].answers.size();
    }
    batches.push_back(questions.first(count));
    questions = questions.subspan(count);
  }

  Progress progress("marking", "answers", static_cast<double>(total), quiet);
  progress.Update(0);
  std::mutex mutex;
  size_t done = 0;
  ParallelFor(threads, batches.size(), [&](size_t i) {
    JudgeBatch(batches[i]);
    const std::scoped_lock lock(mutex);
    done += CountAnswers(batches[i]);
    progress.Update(static_cast<double>(done));
  });
}

}  // namespace decodelab
