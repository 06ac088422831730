#include "decodelab/model/open/client.h"

#include <algorithm>
#include <thread>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

constexpr int kAttempts = 6;
constexpr double kLongestWaitSeconds = 900;
constexpr const char* kHowToLogIn = "set HF_TOKEN or run `hf auth login`";

void SleepUnlessInterrupted(double seconds) {
  const Stopwatch clock;
  while (clock.seconds() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    ThrowIfInterrupted();
  }
}

}  // namespace

void HubFailure::Throw(const std::string& url) const {
  const std::string message = fmt::format("cannot download {}: {}. {}", url, cause, remedy);
  if (refused) throw UserError(message);
  throw std::runtime_error(message);
}

bool IsTransient(const HttpResponse& response) {
  return !response.error.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

// `RateLimit: "resolvers";r=0;t=13` says that no requests remain for 13 seconds. It comes with
// other answers too, and wins over Retry-After only when the limit is what stopped the request.
double SecondsAskedToWait(const HttpResponse& response) {
  static const Pattern kReset(R"(;\s*r\s*=\s*0\s*;\s*t\s*=\s*\K[0-9]+)", "RateLimit");
  const std::string limit = RepairUtf8(response.Header("ratelimit"));
  if (const auto match = kReset.Find(limit); match && response.status == 429) {
    return ParseNumber(limit.substr(match->begin, match->end - match->begin)).value_or(0);
  }
  return static_cast<double>(response.retry_after_seconds);
}

HttpResponse HubClient::Send(HttpRequest request) {
  if (sends_token()) {
    request.token = token_.secret;
    HttpResponse response = Http(request);
    if (response.status != 401) return response;
    // The hub answers so to a token that has expired, even for a public model.
    rejection_ = DescribeAnswer(response);
    request.token.clear();
  }
  HttpResponse response = Http(request);
  const bool served = response.error.empty() && response.status < 400;
  if (rejection_ && served && !warned_of_rejection_) {
    warned_of_rejection_ = true;
    Notify(fmt::format("{}. The model needs none, so the download goes on. To renew it, {}",
                       DescribeToken(), kHowToLogIn));
  }
  return response;
}

bool HubClient::WaitToRetry(int failures, const HttpResponse& response) const {
  const double asked = SecondsAskedToWait(response);
  if (failures >= kAttempts || asked > kLongestWaitSeconds) return false;
  const double seconds = std::max(asked, 0.125 * (1 << failures));
  if (asked > 0) {
    Notify(fmt::format("{}; waiting {:.0f} s, as it asks", DescribeAnswer(response), seconds));
  }
  SleepUnlessInterrupted(seconds);
  return true;
}

HubFailure HubClient::Explain(const HttpResponse& response) const {
  const std::string answer = DescribeAnswer(response);
  const std::string code = response.Header("x-error-code");
  if (code == "GatedRepo") {
    return {.cause = answer,
            .remedy = fmt::format("{}. The model is gated: ask for access on its page on the hub, "
                                  "and once that is granted, {} with a token of the same account "
                                  "that may read gated repositories",
                                  DescribeToken(), kHowToLogIn),
            .refused = true};
  }
  if (code == "RevisionNotFound") {
    return {.cause = answer, .remedy = "Check the revision after the @", .refused = true};
  }
  if (response.status == 401 || response.status == 403 || code == "RepoNotFound") {
    return {.cause = answer,
            .remedy = fmt::format("{}. Check the model's name; if it is private, {} with a token "
                                  "that may read it",
                                  DescribeToken(), kHowToLogIn),
            .refused = true};
  }
  std::string when;
  if (const double asked = SecondsAskedToWait(response); asked > 0) {
    when = " in " + FormatDuration(std::min(asked, 1e9));
  }
  std::string remedy =
      fmt::format("Run the command again{} to resume, or name a local folder as `model`", when);
  if (response.status == 429 && !sends_token()) {
    remedy += fmt::format(". The hub allows more requests with a token: {}", kHowToLogIn);
  }
  return {.cause = answer, .remedy = remedy};
}

std::string HubClient::DescribeAnswer(const HttpResponse& response) const {
  if (!response.error.empty()) return response.error;
  std::string message = RepairUtf8(response.Header("x-error-message"));
  if (message.empty()) return fmt::format("the server answered {}", response.status);
  // A server may quote the request's own header.
  if (!token_.secret.empty()) message = ReplaceAll(message, token_.secret, "(the token)");
  return fmt::format("the server answered {}, \"{:.500}\"", response.status, Printable(message));
}

std::string HubClient::DescribeToken() const {
  if (rejection_) {
    return fmt::format("The token from {} was rejected ({})", token_.origin, *rejection_);
  }
  if (sends_token()) return fmt::format("The token came from {}", token_.origin);
  if (HubTokenIsDisabled()) return "No token was sent, as HF_HUB_DISABLE_IMPLICIT_TOKEN is set";
  return "No token was found";
}

}  // namespace decodelab
