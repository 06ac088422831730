// The variables that configure huggingface_hub, read as it reads them. An empty one is unset.
#pragma once

#include <filesystem>
#include <string>

namespace decodelab {

struct HubToken {
  std::string secret{};  // Empty if there is no token to send.
  std::string origin{};  // For messages: the variable or the file that it came from.
};

std::filesystem::path HubCacheFolder();
// With no slash at its end.
std::string HubEndpoint();
HubToken ReadHubToken();
bool HubIsOffline();
bool HubTokenIsDisabled();
bool HubSymlinksAreDisabled();
// How long to wait for the hub when the model in the cache can run without it.
long HubPatienceSeconds();

}  // namespace decodelab
