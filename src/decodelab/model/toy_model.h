// A model given by a function of the whole history, small enough to enumerate.
#pragma once

#include <functional>

#include "decodelab/model/model.h"

namespace decodelab {

// Its last token is end-of-text. Its hidden vectors are arbitrary but fixed by the history, and
// its one extra output, "position", is the position's index.
class ToyModel : public Model {
 public:
  using LogitFunction = std::function<std::vector<float>(std::span<const Token> history)>;

  ToyModel(size_t vocabulary, LogitFunction logits);
  // Logits spread evenly over [0, spread], and different after every history.
  static ToyModel Random(size_t vocabulary, uint64_t seed, float spread = 3);

  [[nodiscard]] std::vector<float> Logits(std::span<const Token> history) const {
    return logits_(history);
  }
  [[nodiscard]] static std::vector<float> Hidden(std::span<const Token> history);
  // The text of each token: "a", "b", and so on.
  [[nodiscard]] std::vector<std::string> Pieces() const;
  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override;

 private:
  LogitFunction logits_;
};

}  // namespace decodelab
