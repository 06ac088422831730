#include "decodelab/results/store/earlier_defaults.h"

#include "decodelab/api/options.h"

namespace decodelab {
namespace {

void SetIfMissing(Settings& settings, const Setting& key, Value value, const Keys& keys) {
  if (!settings.Has(key.name) && !keys.Displaced(key)) settings.Set(key.name, std::move(value));
}

}  // namespace

void AddFormatIfMissing(Yaml& saved) {
  const std::string key(option::kFormatVersion.name);
  if (saved.Find(key) == nullptr) saved.Set(key, Yaml::Scalar("2", saved.place));
}

bool HasEarlierDefaults(const Yaml& document, const Keys& keys) {
  return keys.Read(option::kFormatVersion, document) < 3;
}

void AddEarlierAnswerKeys(Settings& answer_keys, const Keys& keys) {
  SetIfMissing(answer_keys, option::kAnswerType, std::string("text"), keys);
  SetIfMissing(answer_keys, option::kAnswerMatch, std::string("first"), keys);
}

void AddEarlierCellSettings(Settings& cell, const Keys& keys) {
  SetIfMissing(cell, option::kMaskFirst, false, keys);
}

}  // namespace decodelab
