// The words that stand for identifiers in the report, its figures and its tables. A name that is
// not one of ours only loses its underscores.
#pragma once

#include <string>
#include <string_view>

namespace decodelab {

struct MetricWords {
  std::string heading;  // Short, for a table's column.
  std::string phrase;   // For a sentence or an axis.
};

MetricWords WordsForMetric(std::string_view name);
std::string WordsForSetting(std::string_view name);
std::string WordsForStrategy(std::string_view name);

}  // namespace decodelab
