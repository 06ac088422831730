// Makes one results folder from several, so that an analysis compares their cells.
#pragma once

#include <span>

#include "decodelab/experiment/keys.h"
#include "decodelab/results/store/folder.h"

namespace decodelab {

// In the experiment of a joined folder, this key names its parts.
constexpr const char* kFolders = "folders";

// The sources are only read, and need no store. `out` gets their samples, as a folder that was
// shared without its store has them. It must be new, or have been joined before.
void JoinFolders(std::span<const fs::path> sources, const ResultsFolder& out, const Keys& keys,
                 int threads);

}  // namespace decodelab
