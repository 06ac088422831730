// Saves the bytes of each token in store/tokenizers, so that the report can show single tokens.
#pragma once

#include <span>
#include <string>

#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// A line for each token, in hexadecimal.
std::string PiecesText(std::span<const std::string> pieces);

// All of these need the folder's lock.
void SavePieces(const ResultsFolder& folder, const ModelEntry& model,
                std::span<const std::string> pieces);
// Copies those files of these models that are whole.
void CopyPieces(const ResultsFolder& from, std::span<const ModelEntry> models,
                const ResultsFolder& to);
// Warns of each model's file that is missing or damaged, and removes it so that nothing shows it.
void DiscardDamagedPieces(const ResultsFolder& folder, const SetIndex& index);

}  // namespace decodelab
