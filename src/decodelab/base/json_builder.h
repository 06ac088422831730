// Builds a JSON value from the events of nlohmann's parser, so that a reader can act on them too.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "decodelab/base/json.h"

namespace decodelab {

class JsonBuilder : public nlohmann::json_sax<Json> {
 public:
  // The parser takes any depth, but copying or printing its result recurses.
  static constexpr size_t kMaxDepth = 64;

  // Gives the events of `text` to this builder. It is in json.cc.
  void Parse(std::string_view text);
  // The value that was built last.
  Json Take() { return std::move(root_); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Add(value); }
  bool string(std::string& value) override { return Add(value); }
  bool binary(Json::binary_t& value) override { return Add(value); }
  bool key(std::string& key) override {
    key_ = key;
    return true;
  }
  bool start_object(size_t /*size*/) override { return Open(Json::object()); }
  bool start_array(size_t /*size*/) override { return Open(Json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();  // Starts with an id in brackets.
    Refuse("{}: broken JSON: {:.200}", Place(), what.substr(what.find("] ") + 2));
  }

 protected:
  // Where the parser is, for messages.
  [[nodiscard]] virtual std::string Place() const = 0;
  // Called before each value is built, nested or not.
  virtual void OnValue() {}
  // Called when an outermost value is complete. Returns whether to go on parsing.
  virtual bool OnComplete() { return true; }

  // How many lists and objects are open.
  [[nodiscard]] size_t depth() const { return open_.size(); }
  [[nodiscard]] bool in_object() const { return !open_.empty() && open_.back()->is_object(); }
  [[nodiscard]] const std::string& last_key() const { return key_; }

 private:
  Json& NextSlot() {
    OnValue();
    if (open_.empty()) return root_;
    Json& parent = *open_.back();
    return parent.is_object() ? parent[key_] : parent.emplace_back();
  }
  bool Add(Json value) {
    NextSlot() = std::move(value);
    return !open_.empty() || OnComplete();
  }
  bool Open(Json empty) {
    if (open_.size() == kMaxDepth) Refuse("{}: JSON nested more than {} deep", Place(), kMaxDepth);
    Json& slot = NextSlot();
    slot = std::move(empty);
    open_.push_back(&slot);
    return true;
  }
  bool Close() {
    open_.pop_back();
    return !open_.empty() || OnComplete();
  }

  Json root_;
  std::vector<Json*> open_;
  std::string key_;
};

}  // namespace decodelab
