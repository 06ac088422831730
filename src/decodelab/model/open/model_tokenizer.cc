#include "decodelab/model/open/model_tokenizer.h"

#include <algorithm>
#include <array>
#include <optional>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/backends/transformers.h"
#include "decodelab/model/open/adapter.h"

namespace decodelab {
namespace {

// The vocabularies of the kinds of tokenizer that only transformers reads.
constexpr std::array kForeignVocabularies{
    "tokenizer.model", "spiece.model", "sentencepiece.bpe.model",
    "tekken.json",     "vocab.txt",    "emoji.json"};

Repository RepositoryOfTokenizer(const std::string& name, const Resources& resources) {
  // A tokenizer.json stands for its folder, since the files beside it are part of the tokenizer.
  const bool is_file = fs::path(name).filename() == "tokenizer.json" && fs::is_regular_file(name);
  Repository repository(is_file ? fs::absolute(name).parent_path().string() : name, resources);
  repository.Expect(kAdapterConfig);
  if (repository.Local("tokenizer.json") || !repository.ReadTokenizerFiles().empty()) {
    return repository;
  }
  if (!repository.Lists(kAdapterConfig)) return repository;
  return {BaseOfAdapter(repository), resources};
}

// The folder in which transformers finds all of a tokenizer.
fs::path FetchForeignTokenizer(const std::string& name, const TokenizerFiles& files,
                               const Resources& resources) {
  Repository repository = RepositoryOfTokenizer(name, resources);
  repository.Expect("config.json");
  for (const char* file : kForeignVocabularies) repository.Expect(file);
  repository.FindOptional("config.json");
  for (const char* file : kForeignVocabularies) repository.FindOptional(file);
  return repository
      .Require(files.contains("tokenizer.json") ? "tokenizer.json" : "tokenizer_config.json")
      .parent_path();
}

// The tokenizer of `model` itself. A user often names another because that one is missing or
// cannot be read, so that is no error here.
std::optional<Tokenizer> OwnTokenizer(const std::string& model, const Resources& resources) {
  try {
    return ParseTokenizer(ReadTokenizerFiles(model, resources), model);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

void WarnOfTokenizerSize(const Tokenizer& tokenizer, const std::string& name,
                         const std::string& model, size_t vocabulary) {
  // Models pad their rows to a round number, and Gemma 3 1B has no row for its image token.
  constexpr size_t kMostPaddedRows = 1024;
  constexpr size_t kMostTokensWithoutRows = 1;
  const size_t tokens = tokenizer.pieces().size();
  const bool too_few = tokens + kMostPaddedRows < vocabulary;
  const bool too_many = tokens > vocabulary + kMostTokensWithoutRows;
  if (!too_few && !too_many) return;
  Warn(fmt::format(
      "the tokenizer of {} has {} tokens, but {} has a vocabulary of {}, so {}; set `tokenizer` to "
      "the one that the model was trained with",
      name, tokens, model, vocabulary,
      too_few ? "some of its output has no text" : "it cannot read some text"));
}

// Refuses a tokenizer whose ids mean something else than in the model's `own`. Sizes do not show
// that: GPT-2's tokenizer is just the size for Pythia.
void RefuseOtherTokens(const Tokenizer& tokenizer, const std::string& name, const Tokenizer& own,
                       const std::string& model) {
  const auto& used_pieces = tokenizer.pieces();
  const auto& own_pieces = own.pieces();
  const size_t shared = std::min(used_pieces.size(), own_pieces.size());
  size_t differing = 0;
  for (size_t i = 0; i < shared; ++i) {
    if (used_pieces[i] != own_pieces[i]) ++differing;
  }
  // A chat model often renames a few of its base model's reserved tokens.
  if (differing <= shared / 100) return;
  Refuse(
      "the tokenizer of {} does not fit {}: {} of {} ids stand for other text than in the model's "
      "own tokenizer; leave `tokenizer` out to use that, or remove the model's own if it is the "
      "wrong one",
      name, model, differing, shared);
}

}  // namespace

bool IsScriptFile(const std::string& model) {
  return model.ends_with(".pt") && !model.starts_with(kInMemory) && !fs::is_directory(model);
}

EmbeddedFiles ReadScriptFiles(const std::string& path) {
  RefuseLfsPointer(path);
  return Torch().ReadEmbedded(path);
}

std::string TokenizerName(const std::string& model, const std::string& tokenizer) {
  return tokenizer.empty() ? model : tokenizer;
}

TokenizerFiles ReadTokenizerFiles(const std::string& name, const Resources& resources) {
  if (IsScriptFile(name)) return ReadScriptFiles(name);
  if (name.starts_with(kInMemory)) {
    return ImportTransformers(name + " is a model in memory").SaveTokenizer(name);
  }
  return RepositoryOfTokenizer(name, resources).ReadTokenizerFiles();
}

OpenedTokenizer OpenTokenizer(const std::string& name, const Resources& resources) {
  const TokenizerFiles files = ReadTokenizerFiles(name, resources);
  try {
    return {files, ParseTokenizer(files, name)};
  } catch (const Unimplemented& error) {
    if (IsScriptFile(name) || resources.backend == "tuned") {
      Refuse("{}; if another tokenizer has the same ids, name it with `tokenizer`", error.what());
    }
    const std::string cause = error.what();
    const Transformers& transformers = ImportTransformers(cause);
    const std::string place =
        name.starts_with(kInMemory) ? name : FetchForeignTokenizer(name, files, resources).string();
    return {files, Tokenizer(transformers.OpenTokenizer(place))};
  }
}

void FitTokenizer(Tokenizer& tokenizer, const std::string& name, const std::string& model,
                  size_t vocabulary, const Resources& resources) {
  tokenizer.AllowIdsBelow(vocabulary);
  WarnOfTokenizerSize(tokenizer, TokenizerName(model, name), model, vocabulary);
  if (name.empty() || name == model) return;
  if (const std::optional<Tokenizer> own = OwnTokenizer(model, resources)) {
    RefuseOtherTokens(tokenizer, name, *own, model);
  }
}

void RefuseUnlessSameTokens(const Tokenizer& a, const std::string& name_of_a, const Tokenizer& b,
                            const std::string& name_of_b) {
  const Tokenizer& longer = a.pieces().size() > b.pieces().size() ? a : b;
  const size_t shared = std::min(a.pieces().size(), b.pieces().size());
  std::vector<size_t> differing;
  for (size_t id = 0; id < longer.pieces().size(); ++id) {
    const bool is_extra = longer.pieces()[id].empty() || longer.IsMarker(static_cast<Token>(id));
    if (id < shared ? a.pieces()[id] != b.pieces()[id] : !is_extra) differing.push_back(id);
  }
  if (differing.empty()) return;
  const auto shown = [&](const Tokenizer& tokenizer) {
    if (differing[0] >= tokenizer.pieces().size()) return std::string("missing");
    return fmt::format("'{:.40}'", Printable(RepairUtf8(tokenizer.pieces()[differing[0]])));
  };
  Refuse(
      "{} and {} do not have the same tokens: {} of {} ids differ, and id {} is {} in the first "
      "and {} in the second. Use models of one family; if one has only renamed a few tokens, set "
      "`tokenizer` to the one that both are to use",
      name_of_a, name_of_b, differing.size(), longer.pieces().size(), differing[0], shown(a),
      shown(b));
}

}  // namespace decodelab
