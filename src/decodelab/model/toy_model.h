// A model given by a function of the whole history, small enough to enumerate.
#pragma once

#include <functional>

#include "decodelab/model/model.h"

namespace decodelab {

// Its hidden vectors are arbitrary but fixed by the history, and its one extra output, "position",
// is the position's index.
class ToyModel : public Model {
 public:
  using LogitFunction = std::function<std::vector<float>(std::span<const Token> history)>;

  // The last `end_tokens` tokens of the vocabulary each end a text.
  ToyModel(size_t vocabulary, LogitFunction logits, size_t end_tokens = 1);
  // Logits spread evenly over [0, spread], and different after every history.
  static ToyModel Random(size_t vocabulary, uint64_t seed, float spread = 3);
  [[nodiscard]] ToyModel WithEndTokens(size_t count) const;
  // The same with an output layer in int16, which mixes the logits of each history.
  [[nodiscard]] ToyModel InInt16() const;

  [[nodiscard]] std::vector<float> Logits(std::span<const Token> history) const;
  // Fills out[histories][vocabulary], as one batch.
  void Logits(ThreadPool& thread_pool, std::span<const std::span<const Token>> histories,
              std::span<float> out) const;
  [[nodiscard]] static std::vector<float> Hidden(std::span<const Token> history);
  // The text of each token: "a", "b", and so on.
  [[nodiscard]] std::vector<std::string> Pieces() const;
  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override;

 private:
  struct Int16Layer;

  LogitFunction logits_;
  std::shared_ptr<const Int16Layer> output_layer_;  // Null if there is none.
};

}  // namespace decodelab
