// One HTTP request, with its redirects.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace decodelab {

struct HttpRequest {
  std::string url;
  std::string token{};  // Sent to the origin of `url` alone.
  int64_t from = 0;     // The first byte wanted.
  // Gets the body of a successful answer. Without it the request is HEAD.
  std::function<void(long status, std::string_view bytes)> receive{};
};

struct HttpResponse {
  long status = 0;
  std::string error{};                           // Set if the transfer itself failed.
  std::map<std::string, std::string> headers{};  // By lower-case name; the last value seen.

  [[nodiscard]] std::string Header(const std::string& name) const {
    const auto it = headers.find(name);
    return it == headers.end() ? "" : it->second;
  }
};

HttpResponse Http(const HttpRequest& request);
std::string EscapeUrlPart(const std::string& text);

}  // namespace decodelab
