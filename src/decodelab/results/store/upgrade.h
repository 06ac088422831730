// All that opens the folders of earlier releases, so that other code knows only today's format.
// The defaults of an old experiment file are in experiment/upgrade.h, and what the report needs is
// in analysis/upgrade.py. Each old hash stays beside the code that computes it.
//
// Format 1 has sets, their index and the manifest. Format 2 added the weights and bounds of a
// target, and other precisions than float32. Format 3 added the list of the files that an analysis
// wrote, stored scores, several models, budgets, forks, choices, and the defaults that CHANGELOG.md
// lists. An experiment.yaml with no format_version is of format 1 or 2.
#pragma once

#include <string>

#include "decodelab/api/registry.h"
#include "decodelab/experiment/yaml.h"
#include "decodelab/results/store/manifest.h"

namespace decodelab {

// Each adds the keys that today's format has, as the file is read. Neither changes a file.
void UpgradeManifest(Json& manifest, const ResultsFolder& folder);
void UpgradeIndexHead(Json& head);

// Finishes the upgrade of an index, and of the folder's experiment, once the plug-ins are known.
void UpgradeForAnalysis(SetIndex& index, Yaml& experiment, bool was_edited,
                        const Registry& registry);

// Whether the judge's scores in samples.jsonl, if it has any, leave out the end of each text.
bool HasEarlierJudgeScores(const Yaml& experiment, const Manifest& manifest);

// For a manifest that has no list of the files that the analysis wrote: those that an analysis of
// this format may have written. Their hashes are not known, and are left empty.
OwnFiles GuessOwnFiles(const ResultsFolder& folder, int format);

// Format 1 has checksums only on its sets, so these two find its damage by other signs. The second
// answers as FindDamageInSampleFiles does. It misses a changed digit, and a samples.jsonl that was
// cut between two sets while it was incomplete or swept `prompts`.
bool IsDamagedIndexOfFormat1(const SetIndex& index, const ResultsFolder& folder,
                             const Manifest& manifest);
std::string FindDamageWithoutHashes(const ResultsFolder& folder, const Manifest& manifest);

}  // namespace decodelab
