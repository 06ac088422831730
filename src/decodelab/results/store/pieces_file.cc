#include "decodelab/results/store/pieces_file.h"

#include <boost/algorithm/hex.hpp>
#include <iterator>

#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

fs::path PiecesPath(const ResultsFolder& folder, const ModelEntry& model) {
  return folder.tokenizers() / (model.tokenizer_hash + ".txt");
}

bool HasWholePieces(const ResultsFolder& folder, const ModelEntry& model) {
  const fs::path path = PiecesPath(folder, model);
  // A folder may come from anyone, so its hash must not lead out of it.
  return path.parent_path() == folder.tokenizers() && fs::exists(path) &&
         Hasher().File(path).Hex() == model.pieces_hash;
}

}  // namespace

std::string PiecesText(std::span<const std::string> pieces) {
  std::string text;
  for (const std::string& piece : pieces) {
    boost::algorithm::hex_lower(piece, std::back_inserter(text));
    text += '\n';
  }
  return text;
}

void SavePieces(const ResultsFolder& folder, const ModelEntry& model,
                std::span<const std::string> pieces) {
  if (!HasWholePieces(folder, model)) WriteFile(PiecesPath(folder, model), PiecesText(pieces));
}

void CopyPieces(const ResultsFolder& from, std::span<const ModelEntry> models,
                const ResultsFolder& to) {
  for (const ModelEntry& model : models) {
    if (HasWholePieces(from, model)) CopyFile(PiecesPath(from, model), PiecesPath(to, model));
  }
}

void DiscardDamagedPieces(const ResultsFolder& folder, const SetIndex& index) {
  for (const ModelEntry& model : index.models) {
    if (model.pieces_hash.empty() || HasWholePieces(folder, model)) continue;
    Notify(fmt::format(
        "{} is missing or damaged, so the report cannot show single tokens; running the experiment "
        "writes it anew",
        PiecesPath(folder, model).string()));
    fs::remove(PiecesPath(folder, model));
  }
}

}  // namespace decodelab
