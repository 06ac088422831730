// One HTTP request, with its redirects.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace decodelab {

struct HttpRequest {
  std::string url;
  std::string token{};       // Sent to the origin of `url` alone.
  int64_t from = 0;          // The offset of the first byte wanted.
  long timeout_seconds = 0;  // For the whole request. With 0 it may last while bytes keep coming.
  // Called with each part of the body of a successful response. Without it the request is HEAD,
  // and ends at a redirect for which IsLinkedRedirect holds.
  std::function<void(long status, std::string_view bytes)> receive{};
};

struct HttpResponse {
  long status = 0;
  std::string error{};              // Set if the transfer itself failed.
  int64_t retry_after_seconds = 0;  // From Retry-After, be it a number or a date.
  std::shared_ptr<void> handle{};   // libcurl's, which holds the headers.

  // A header of the final response, by its name in any case. Empty if there is none.
  [[nodiscard]] std::string Header(const char* name) const;
  // The same, but if the final response lacks it, from the last redirect that has it.
  [[nodiscard]] std::string HeaderIncludingRedirects(const char* name) const;
};

HttpResponse Http(const HttpRequest& request);
// Whether it is a redirect that describes the file to which it leads, in X-Linked-Etag.
bool IsLinkedRedirect(const HttpResponse& response);
std::string EscapeUrlPart(const std::string& text);

}  // namespace decodelab
