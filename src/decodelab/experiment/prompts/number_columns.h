// The columns of a file of texts that are a number in every record, such as a reward.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

class NumberColumns {
 public:
  // `candidates` are top-level keys, as the first record spells them.
  explicit NumberColumns(const Strings& candidates);

  void Add(const Record& record);
  // Each column's values, in the order of the records. Warns of one that is a number in most.
  std::map<std::string, std::vector<double>> Finish();

 private:
  struct Column {
    std::string key;
    std::vector<double> values{};  // Dropped once there is a gap.
    size_t numbers = 0;
    std::string first_gap{};  // The place of the first record in which it is no number.
  };

  std::vector<Column> columns_;
  size_t records_ = 0;
};

}  // namespace decodelab
