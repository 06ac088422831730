// Requests to the hub: the token, waiting and trying again, and what to say when they fail.
#pragma once

#include <optional>
#include <string>

#include "decodelab/model/open/environment.h"
#include "decodelab/model/open/http.h"

namespace decodelab {

struct HubFailure {
  std::string cause;
  std::string remedy;
  bool refused = false;  // Trying again will not help, so it is a UserError.

  [[noreturn]] void Throw(const std::string& url) const;
};

// Whether the same request may succeed later.
bool IsTransient(const HttpResponse& response);
// 0 if the server does not say.
double SecondsAskedToWait(const HttpResponse& response);

// The token goes only to the origin of a request's URL, never to one that a redirect names.
class HubClient {
 public:
  // One attempt. If the hub rejects the token, this and all later requests go without it.
  HttpResponse Send(HttpRequest request);
  // Waits as long as the server asks, or else twice as long after each failure. Returns false,
  // without waiting, if it is time to give up.
  [[nodiscard]] bool WaitToRetry(int failures, const HttpResponse& response) const;
  [[nodiscard]] HubFailure Explain(const HttpResponse& response) const;

 private:
  [[nodiscard]] bool sends_token() const { return !token_.secret.empty() && !rejection_; }
  [[nodiscard]] std::string DescribeAnswer(const HttpResponse& response) const;
  [[nodiscard]] std::string DescribeToken() const;

  HubToken token_ = ReadHubToken();
  std::optional<std::string> rejection_;  // The hub's answer, once it has rejected the token.
  bool warned_of_rejection_ = false;
};

}  // namespace decodelab
