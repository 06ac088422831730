#include "decodelab/model/open/http.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "decodelab/base/errors.h"
#include "decodelab/base/system/host.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/machine.h"

namespace decodelab {
namespace {

// An exception must not pass through libcurl, which is C. OnBody catches it and leaves it here,
// and Http throws it again.
struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse& response;
  std::exception_ptr error{};
  bool stopped_at_redirect = false;
};

// Storage often refuses HEAD, since the address that the hub gives is signed for GET.
size_t OnHeaderOfHead(char* data, size_t /*one*/, size_t size, void* user) {
  auto& transfer = *static_cast<Transfer*>(user);
  const std::string_view line(data, size);
  if (line != "\r\n" && line != "\n") return size;
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  transfer.stopped_at_redirect = IsLinkedRedirect(transfer.response);
  return transfer.stopped_at_redirect ? 0 : size;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, void* user) {
  auto& transfer = *static_cast<Transfer*>(user);
  long status = 0;
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
  try {
    if (status == 200 || status == 206) transfer.request.receive(status, {data, size});
    return size;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

int OnProgress(void* /*user*/, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
               curl_off_t /*sent*/) {
  try {
    ThrowIfInterrupted();
    return 0;
  } catch (const Interrupted&) {
    return 1;
  }
}

}  // namespace

std::string HttpResponse::Header(const char* name) const {
  constexpr int kLastRequest = -1;
  if (!handle) return "";
  curl_header* header = nullptr;
  const CURLHcode code =
      curl_easy_header(handle.get(), name, 0, CURLH_HEADER, kLastRequest, &header);
  return code == CURLHE_OK ? header->value : "";
}

std::string HttpResponse::HeaderIncludingRedirects(const char* name) const {
  std::string value;
  for (int request = 0;; ++request) {
    curl_header* header = nullptr;
    const CURLHcode code = curl_easy_header(handle.get(), name, 0, CURLH_HEADER, request, &header);
    if (code == CURLHE_OK) {
      value = header->value;
    } else if (code != CURLHE_MISSING) {
      return value;  // There are no more requests.
    }
  }
}

HttpResponse Http(const HttpRequest& request) {
  HttpResponse response{.handle = {curl_easy_init(), curl_easy_cleanup}};
  CURL* curl = response.handle.get();
  Assert(curl != nullptr, "libcurl starts");
  Transfer transfer{curl, request, response};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "decodelab");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, request.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!request.receive) {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeaderOfHead);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  }
  if (request.from > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.from).c_str());
  }
  if (!request.token.empty()) {
    // libcurl drops credentials when a redirect changes the scheme, host or port.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  // conda's libcurl trusts only its own bundle unless told otherwise. The last one set wins.
  const std::string& of_host = ThisHost().certificates;
  if (!of_host.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, of_host.c_str());
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (!Env(name).empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, Env(name).c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.error) std::rethrow_exception(transfer.error);
  ThrowIfInterrupted();
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  response.retry_after_seconds = retry_after;
  if (code != CURLE_OK && !transfer.stopped_at_redirect) response.error = curl_easy_strerror(code);
  return response;
}

bool IsLinkedRedirect(const HttpResponse& response) {
  return response.status / 100 == 3 && !response.Header("x-linked-etag").empty();
}

std::string EscapeUrlPart(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped.get();
}

}  // namespace decodelab
