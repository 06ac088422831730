#include "decodelab/hub/http.h"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "decodelab/base/errors.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/machine.h"

namespace decodelab {
namespace {

// An exception must not pass through libcurl, which is C. OnBody catches it and leaves it here,
// and Http throws it again.
struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  std::exception_ptr error{};
};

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
  Transfer transfer{curl, request};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "decodelab");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (request.from > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.from).c_str());
  }
  if (!request.token.empty()) {
    // libcurl drops credentials when a redirect changes the scheme, host or port.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  // conda's libcurl trusts only its own bundle unless told otherwise. The last one set wins.
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (!Env(name).empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, Env(name).c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.error) std::rethrow_exception(transfer.error);
  ThrowIfInterrupted();
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  if (code != CURLE_OK) response.error = curl_easy_strerror(code);
  return response;
}

std::string EscapeUrlPart(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped.get();
}

}  // namespace decodelab
