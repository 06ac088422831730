// The objects of `Json`. nlohmann's own ordered_map searches from the start for every key, so it
// takes quadratic time to build a record with many fields.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace decodelab {

// A map from strings that iterates in order of insertion. It has the part of std::map's interface
// that nlohmann::basic_json uses. As with a vector, an insertion invalidates references.
template <class Key, class T, class... Unused>
class InsertionOrderedMap {
 public:
  using key_type = Key;
  using mapped_type = T;
  using value_type = std::pair<Key, T>;
  using key_compare = std::less<>;
  using size_type = size_t;
  using iterator = typename std::vector<value_type>::iterator;
  using const_iterator = typename std::vector<value_type>::const_iterator;

  InsertionOrderedMap() = default;
  template <class Iterator>
  InsertionOrderedMap(Iterator first, Iterator last) {
    insert(first, last);
  }

  iterator begin() { return entries_.begin(); }
  iterator end() { return entries_.end(); }
  [[nodiscard]] const_iterator begin() const { return entries_.begin(); }
  [[nodiscard]] const_iterator end() const { return entries_.end(); }
  [[nodiscard]] const_iterator cbegin() const { return entries_.begin(); }
  [[nodiscard]] const_iterator cend() const { return entries_.end(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] size_t max_size() const { return entries_.max_size(); }

  iterator find(std::string_view key) { return begin() + Position(key); }
  [[nodiscard]] const_iterator find(std::string_view key) const { return begin() + Position(key); }
  [[nodiscard]] size_t count(std::string_view key) const { return find(key) == end() ? 0 : 1; }
  T& operator[](std::string_view key) { return emplace(key, T()).first->second; }

  template <class Mapped>
  std::pair<iterator, bool> emplace(std::string_view key, Mapped&& value) {
    if (const auto found = find(key); found != end()) return {found, false};
    entries_.emplace_back(key, std::forward<Mapped>(value));
    ExtendIndex();
    return {end() - 1, true};
  }
  std::pair<iterator, bool> insert(const value_type& entry) {
    return emplace(entry.first, entry.second);
  }
  template <class Iterator>
  void insert(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace(first->first, first->second);
  }

  // Erasing takes time in proportion to the size of the map.
  iterator erase(iterator first, iterator last) {
    const auto next = entries_.erase(first, last);
    index_.clear();
    ExtendIndex();
    return next;
  }
  iterator erase(iterator position) { return erase(position, position + 1); }
  void clear() { erase(begin(), end()); }

  bool operator==(const InsertionOrderedMap& other) const { return entries_ == other.entries_; }
  auto operator<=>(const InsertionOrderedMap& other) const { return entries_ <=> other.entries_; }

 private:
  // Up to this size, a plain search is quicker than an index.
  static constexpr size_t kMostWithoutIndex = 48;

  // The size of the map if `key` is absent.
  [[nodiscard]] size_t Position(std::string_view key) const {
    if (!index_.empty()) {
      const auto found = index_.find(key);
      return found == index_.end() ? size() : found->second;
    }
    size_t position = 0;
    while (position < size() && entries_[position].first != key) ++position;
    return position;
  }

  void ExtendIndex() {
    if (size() <= kMostWithoutIndex) return;
    for (size_t i = index_.size(); i < size(); ++i) index_.emplace(entries_[i].first, i);
  }

  std::vector<value_type> entries_;
  std::map<Key, size_t, std::less<>> index_;
};

}  // namespace decodelab
