// The keys of a model's config.json. A value of the wrong kind is a UserError that names its key.
#pragma once

#include <string>
#include <vector>

#include "decodelab/base/json.h"

namespace decodelab {

// Throws Unimplemented for a key's value. `implemented` says what can be run instead.
[[noreturn]] void RefuseUnimplemented(const std::string& key, const Json& value,
                                      const std::string& implemented);

class ModelConfig {
 public:
  explicit ModelConfig(Json json);

  // Fills in the keys that are absent. One that is null stays so, since null often means "off".
  [[nodiscard]] ModelConfig WithDefaults(const Json& defaults) const;
  // Replaces keys, or adds them.
  [[nodiscard]] ModelConfig With(const Json& values) const;

  // Null if the key is absent.
  [[nodiscard]] const Json& operator[](const std::string& key) const;
  [[nodiscard]] bool Has(const std::string& key) const { return !(*this)[key].is_null(); }

  // A fallback stands for a key that is absent or null. Without one, the key is required.
  // A positive integer.
  [[nodiscard]] size_t Size(const std::string& key) const;
  [[nodiscard]] size_t Size(const std::string& key, size_t fallback) const;
  // An integer from 0.
  [[nodiscard]] size_t Count(const std::string& key) const;
  // A positive number.
  [[nodiscard]] double Number(const std::string& key) const;
  [[nodiscard]] double Number(const std::string& key, double fallback) const;
  // False if the key is absent or null.
  [[nodiscard]] bool Flag(const std::string& key) const;
  [[nodiscard]] std::string Text(const std::string& key, const std::string& fallback = "") const;
  // The first `length` items of a list that has at least so many.
  [[nodiscard]] std::vector<Json> List(const std::string& key, size_t length) const;
  // A mapping; empty if the key is absent or null.
  [[nodiscard]] ModelConfig Section(const std::string& key) const;

  // Refuses the key unless it is absent, null or `value`.
  void Require(const std::string& key, const Json& value) const;

  [[nodiscard]] const Json& json() const { return json_; }

 private:
  [[noreturn]] void RefuseValue(const std::string& key, const std::string& wanted) const;

  Json json_;
};

}  // namespace decodelab
