#include "decodelab/experiment/earlier_defaults.h"

#include "decodelab/api/options.h"

namespace decodelab {
namespace {

void SetIfMissing(Settings& settings, const Setting& key, Value value) {
  if (!settings.Has(key.name)) settings.Set(key.name, std::move(value));
}

}  // namespace

void AddFormatIfMissing(Yaml& saved) {
  const std::string key(option::kFormatVersion.name);
  if (saved.Find(key) == nullptr) saved.Set(key, Yaml::Scalar("2", saved.place));
}

bool HasEarlierDefaults(const Yaml& document) {
  return ReadOption(option::kFormatVersion, document) < 3;
}

void AddEarlierAnswerKeys(Settings& answer_keys) {
  SetIfMissing(answer_keys, option::kAnswerType, std::string("text"));
  SetIfMissing(answer_keys, option::kAnswerMatch, std::string("first"));
}

void AddEarlierCellSettings(Settings& cell) { SetIfMissing(cell, option::kMaskFirst, false); }

}  // namespace decodelab
