// The probability that has been seen for each answer, and whether that settles the likeliest one.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace decodelab {

class AnswerTally {
 public:
  // Each distinct sequence is added once. One with no answer casts no vote, but its probability
  // can no longer go to any answer either.
  void Add(const std::optional<std::string>& answer, double probability);

  // Whether the leader would stay ahead even if all the unseen probability went to one rival.
  [[nodiscard]] bool certified() const;
  [[nodiscard]] const std::map<std::string, double>& masses() const { return masses_; }

 private:
  std::map<std::string, double> masses_;
  double unseen_ = 1;
  std::string leader_;
  double leading_mass_ = 0;
  double second_mass_ = 0;
};

}  // namespace decodelab
