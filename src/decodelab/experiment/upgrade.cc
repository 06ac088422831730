#include "decodelab/experiment/upgrade.h"

#include "decodelab/experiment/keys.h"

namespace decodelab {

void AddFormatIfMissing(Yaml& saved) {
  const std::string key(option::kFormatVersion.name);
  if (saved.Find(key) == nullptr) saved.Set(key, Yaml::Scalar("2", saved.place));
}

bool HasEarlierFormat(const Yaml& document) {
  return ReadOption(option::kFormatVersion, document) < 3;
}

Yaml WithEarlierDefaults(Yaml document) {
  if (!HasEarlierFormat(document)) return document;
  for (const auto& [key, value] : {std::pair{"answer_type", "text"},
                                   {"answer_match", "first"},
                                   {"mask_first", "false"},
                                   {"max_new_tokens", "32"}}) {
    const Yaml* given = document.Find(key);
    if (given != nullptr && given->kind != Yaml::kNull) continue;
    document.Set(key, Yaml::Scalar(value, kPlaceOfEarlierDefaults));
  }
  return document;
}

}  // namespace decodelab
