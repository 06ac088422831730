// Settings are declared once, as an Option. Parsing, `list` and the JSON Schema all read that.
// Implemented here.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace decodelab {

using Strings = std::vector<std::string>;
using Value = std::variant<bool, int64_t, double, std::string, Strings>;

struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool open_min = false;  // Whether `min` itself is refused.
  bool open_max = false;

  bool operator==(const Range&) const = default;
};

// An Option without its static type. The type is that of `fallback`.
struct Setting {
  std::string name;
  Value fallback;
  std::string help;
  Range range{};
  Strings choices{};       // For text: the values allowed, if not all are.
  bool free_text = false;  // On the command line, a comma is part of the value and sweeps nothing.

  bool operator==(const Setting&) const = default;
};

// T is one of the types in Value.
template <class T>
struct Option {
  std::string_view name;
  T fallback;
  std::string_view help;
  Range range{};
  Strings choices{};
  bool free_text = false;

  // NOLINTNEXTLINE(google-explicit-constructor): lets options of several types share one list.
  operator Setting() const {
    return {std::string(name), Value(fallback), std::string(help), range, choices, free_text};
  }
};

// Values by name. One that is absent has its default.
class Settings {
 public:
  using Map = std::map<std::string, Value, std::less<>>;

  template <class T>
  Settings& Set(const Option<T>& option, std::type_identity_t<T> value) {
    return Set(option.name, Value(std::move(value)));
  }
  Settings& Set(std::string_view name, Value value) {
    values_.insert_or_assign(std::string(name), std::move(value));
    return *this;
  }
  void Erase(std::string_view name) { values_.erase(std::string(name)); }

  template <class T>
  [[nodiscard]] T Get(const Option<T>& option) const {
    const Value* value = Find(option.name);
    return value != nullptr ? std::get<T>(*value) : option.fallback;
  }
  [[nodiscard]] const Value* Find(std::string_view name) const {
    const auto it = values_.find(name);
    return it == values_.end() ? nullptr : &it->second;
  }
  [[nodiscard]] bool Has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] const Map& values() const { return values_; }

  bool operator==(const Settings&) const = default;

 private:
  Map values_;
};

}  // namespace decodelab
