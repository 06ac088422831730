#include "decodelab/model/open/remote_repository.h"

#include <fmt/format.h>

#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/open/cache.h"
#include "decodelab/model/open/environment.h"

namespace decodelab {
namespace {

// The hub says in X-Error-Code whether it is the file, the revision or the repository that it
// lacks.
bool LacksOnlyTheFile(const HttpResponse& response) {
  return response.status == 404 && response.Header("x-error-code") == "EntryNotFound";
}

// A mirror may not say which.
bool LacksSomething(const HttpResponse& response) {
  return response.status == 404 && response.Header("x-error-code").empty();
}

// A proxy's sign-in page comes with status 200 too, and must not enter the cache as a file.
bool IsWebPage(const HttpResponse& response) {
  return response.status == 200 && response.Header("content-type").starts_with("text/html") &&
         response.Header("x-repo-commit").empty();
}

bool DescribesFile(const HttpResponse& response) {
  if (!response.error.empty() || IsWebPage(response)) return false;
  return response.status == 200 || IsLinkedRedirect(response);
}

}  // namespace

RemoteRepository::RemoteRepository(std::string id, std::string revision)
    : id_(std::move(id)), revision_(std::move(revision)) {}

std::string RemoteRepository::Url(const std::string& revision, const std::string& file) const {
  // The slashes of a revision are escaped, while those of a file's path are not.
  std::string url = fmt::format("{}/{}/resolve/{}", HubEndpoint(), id_, EscapeUrlPart(revision));
  for (const std::string& part : Split(file, '/')) url += '/' + EscapeUrlPart(part);
  return url;
}

HttpResponse RemoteRepository::Head(const std::string& url, bool patient) {
  const Stopwatch clock;
  for (int failures = 1;; ++failures) {
    HttpResponse response =
        client_.Send({.url = url, .timeout_seconds = patient ? 0 : HubPatienceSeconds()});
    if (!IsTransient(response)) return response;
    if (!patient) {
      const bool unreachable = !response.error.empty();
      const double next_attempt = clock.seconds() + SecondsAskedToWait(response);
      if (unreachable || next_attempt > static_cast<double>(HubPatienceSeconds())) return response;
    }
    if (!client_.WaitToRetry(failures, response)) return response;
  }
}

bool RemoteRepository::ServesCommit(const FileQuery& query) {
  if (!serves_commit_ && !query.known_file.empty()) {
    serves_commit_ = DescribesFile(Head(Url(query.commit, query.known_file), query.patient));
    if (*serves_commit_) has_answered_ = true;
  }
  return serves_commit_.value_or(false);
}

FileLookup RemoteRepository::Look(const FileQuery& query) {
  // Once the commit is known, every file comes from it, even if the branch has moved. A mirror may
  // serve only branches, so the branch is tried next.
  const std::string& wanted = query.commit.empty() ? revision_ : query.commit;
  FileLookup lookup{.url = Url(wanted, query.file)};
  HttpResponse response = Head(lookup.url, query.patient);
  const bool try_branch = wanted != revision_ && response.status == 404 &&
                          !LacksOnlyTheFile(response) && !ServesCommit(query);
  if (try_branch) {
    lookup.url = Url(revision_, query.file);
    response = Head(lookup.url, query.patient);
  }
  lookup.commit = response.HeaderIncludingRedirects("x-repo-commit");
  if (!IsHex(lookup.commit)) lookup.commit.clear();

  if (try_branch && !lookup.commit.empty() && lookup.commit != query.commit) {
    lookup.failure = {
        .cause = fmt::format("the cache holds commit {}, which the server no longer serves",
                             query.commit),
        .remedy = fmt::format("To move to the newest commit, remove {}",
                              RepositoryCache(id_).Ref(revision_).string()),
        .refused = true};
  } else if (DescribesFile(response)) {
    has_answered_ = true;
    lookup.file = DescribeRemoteFile(lookup.url, response);
  } else if (IsWebPage(response)) {
    lookup.failure = {.cause = "the server sent a web page, not the file",
                      .remedy = "If it is a proxy's, sign in there; otherwise check HF_ENDPOINT",
                      .refused = true};
  } else if (LacksOnlyTheFile(response)) {
    has_answered_ = true;
  } else if (!LacksSomething(response)) {
    lookup.failure = client_.Explain(response);
  } else if (!has_answered_ && !query.known_file.empty()) {
    // A 404 that gives no reason is believed only from a server that has the commit's other files.
    const FileLookup known =
        Look({.file = query.known_file, .commit = query.commit, .patient = query.patient});
    if (!known.file) {
      lookup.failure = known.failure.value_or(
          HubFailure{.cause = fmt::format("the server does not serve commit {}", query.commit),
                     .remedy = "Check HF_ENDPOINT",
                     .refused = true});
    }
  }
  return lookup;
}

}  // namespace decodelab
