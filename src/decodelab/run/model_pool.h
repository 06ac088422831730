// The models that a plan has opened. Each is opened and hashed once, whoever names it.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

class ModelPool {
 public:
  // `resources` has been resolved.
  ModelPool(Resources resources, ModelUse use) : resources_(std::move(resources)), use_(use) {}

  // The model, tokenizer and precisions that these settings name.
  const ModelSource& Open(const Settings& settings);
  // Refuses two models whose ids stand for different tokens. It reads only their tokenizers.
  void CheckSameTokens(const Settings& own, const Settings& other,
                       const std::string& name_of_other);

  [[nodiscard]] const std::vector<const ModelSource*>& models() const { return in_order_; }

  // These take a model that Open has returned. An entry lacks the hashes until Hash fills them in.
  [[nodiscard]] ChatSource ChatSourceFor(const ModelSource& model) const;
  [[nodiscard]] ModelEntry EntryOf(const ModelSource& model) const;
  void Hash(const ModelSource& model, ModelEntry& entry);

  // Lets go of weights that were loaded while opening, unless `models` will need them next.
  void DropWeightsExcept(std::span<const ModelSource* const> models) const;

 private:
  struct Name {
    std::string model;
    std::string tokenizer;
    Precisions precisions;

    auto operator<=>(const Name&) const = default;
  };
  using Files = std::pair<std::string, std::string>;

  Resources resources_;
  ModelUse use_;
  std::map<Name, std::unique_ptr<ModelSource>> sources_;
  std::vector<const ModelSource*> in_order_;
  std::map<const ModelSource*, Name> names_;
  std::map<Files, std::string> weights_hashes_;  // By model and tokenizer.
  std::set<Files> same_tokens_;                  // The pairs of tokenizers that have been checked.
};

}  // namespace decodelab
