#include "decodelab/model/config.h"

#include <cmath>

namespace decodelab {
namespace {

// Up to here, float32 holds every position exactly.
constexpr int kMaxSize = 1 << 24;

std::string Shortened(const Json& value) {
  constexpr size_t kLongest = 100;
  std::string text = DumpJson(value);
  if (text.size() <= kLongest) return text;
  return value.is_object() ? "{...}" : "...";
}

}  // namespace

void RefuseUnimplemented(const std::string& key, const Json& value,
                         const std::string& implemented) {
  throw Unimplemented(fmt::format("{}: {} is not implemented in our own backends, only {}", key,
                                  Shortened(value), implemented));
}

ModelConfig::ModelConfig(Json json) : json_(std::move(json)) {
  if (!json_.is_object()) Refuse("not a configuration");
}

ModelConfig ModelConfig::WithDefaults(const Json& defaults) const {
  return ModelConfig(defaults).With(json_);
}

ModelConfig ModelConfig::With(const Json& values) const {
  Json merged = json_;
  for (const auto& [key, value] : values.items()) merged[key] = value;
  return ModelConfig(std::move(merged));
}

const Json& ModelConfig::operator[](const std::string& key) const {
  static const Json kNull;
  const auto found = json_.find(key);
  return found == json_.end() ? kNull : *found;
}

size_t ModelConfig::Size(const std::string& key) const {
  const Json& value = (*this)[key];
  if (!value.is_number_integer() || value < 1 || value > kMaxSize) {
    RefuseValue(key, fmt::format("a positive integer up to {}", kMaxSize));
  }
  return value;
}

size_t ModelConfig::Size(const std::string& key, size_t fallback) const {
  return Has(key) ? Size(key) : fallback;
}

size_t ModelConfig::Count(const std::string& key) const {
  const Json& value = (*this)[key];
  if (!value.is_number_integer() || value < 0) RefuseValue(key, "an integer from 0");
  return value;
}

double ModelConfig::Number(const std::string& key) const {
  const Json& value = (*this)[key];
  if (!value.is_number() || value <= 0 || !std::isnormal(value.get<float>())) {
    RefuseValue(key, "a positive number within the range of float32");
  }
  return value;
}

double ModelConfig::Number(const std::string& key, double fallback) const {
  return Has(key) ? Number(key) : fallback;
}

bool ModelConfig::Flag(const std::string& key) const {
  if (!Has(key)) return false;
  if (!(*this)[key].is_boolean()) RefuseValue(key, "true or false");
  return (*this)[key];
}

std::string ModelConfig::Text(const std::string& key, const std::string& fallback) const {
  if (!Has(key)) return fallback;
  if (!(*this)[key].is_string()) RefuseValue(key, "a string");
  return (*this)[key];
}

std::vector<Json> ModelConfig::List(const std::string& key, size_t length) const {
  const Json& value = (*this)[key];
  if (!value.is_array() || value.size() < length) {
    RefuseValue(key, fmt::format("a list of {} items", length));
  }
  return {value.begin(), value.begin() + static_cast<ptrdiff_t>(length)};
}

ModelConfig ModelConfig::Section(const std::string& key) const {
  if (!Has(key)) return ModelConfig(Json::object());
  if (!(*this)[key].is_object()) RefuseValue(key, "a mapping");
  return ModelConfig((*this)[key]);
}

void ModelConfig::Require(const std::string& key, const Json& value) const {
  if (Has(key) && (*this)[key] != value) RefuseUnimplemented(key, (*this)[key], DumpJson(value));
}

void ModelConfig::RefuseValue(const std::string& key, const std::string& wanted) const {
  if (!json_.contains(key)) Refuse("{} is missing, and must be {}", key, wanted);
  Refuse("{} must be {}, not {}", key, wanted, Shortened((*this)[key]));
}

}  // namespace decodelab
