// chrF (Popović 2015), equal to sacreBLEU's sentence score at its defaults, over 100.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace decodelab {

// The chrF of every text against every text: [hypothesis][reference]. The texts are valid UTF-8.
std::vector<std::vector<double>> PairwiseChrf(std::span<const std::string_view> texts);

}  // namespace decodelab
