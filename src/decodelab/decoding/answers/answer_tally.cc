#include "decodelab/decoding/answers/answer_tally.h"

#include <algorithm>

namespace decodelab {

void AnswerTally::Add(const std::optional<std::string>& answer, double probability) {
  unseen_ -= probability;
  if (!answer) return;
  double& mass = masses_[*answer];
  mass += probability;
  if (*answer == leader_) {
    leading_mass_ = mass;
  } else if (mass > leading_mass_) {
    second_mass_ = leading_mass_;
    leading_mass_ = mass;
    leader_ = *answer;
  } else {
    second_mass_ = std::max(second_mass_, mass);
  }
}

bool AnswerTally::certified() const {
  // Rounding in the softmax must not decide between answers that are level.
  constexpr double kLeastLead = 1e-6;
  return leading_mass_ - second_mass_ > std::max(unseen_, 0.0) + kLeastLead;
}

}  // namespace decodelab
