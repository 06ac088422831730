#include "decodelab/decoding/transforms/context_rows.h"

#include <algorithm>

namespace decodelab {

const Softmax& ContextRows::Of(size_t context, size_t size) {
  std::shared_ptr<const Softmax>& made = made_[{context, size}];
  if (made) return *made;
  const std::span<const float> row = logits_[context];
  if (size <= row.size()) {
    made = std::make_shared<const Softmax>(row.first(size));
  } else {
    std::vector<float> padded(size, kRemoved);
    std::ranges::copy(row, padded.begin());
    made = Softmax::Owning(std::move(padded));
  }
  return *made;
}

OtherRows ContextRows::ForPlugins(const ContextsByName& others) {
  OtherRows rows;
  for (const auto& [name, context] : others) {
    std::vector<float>& row = rows[name];
    row.resize(vocabulary(0));
    AddLogprobs(Of(context, row.size()).normalized(), 1, kRemoved, row);
  }
  return rows;
}

}  // namespace decodelab
