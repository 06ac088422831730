// Means and intervals as people read them.
#pragma once

#include <string>

#include "decodelab/results/stats/inference.h"

namespace decodelab {

// An interval is left out if its ends are undefined, or have no width between them.
inline bool IsWorthShowing(const Interval& interval) { return interval.low < interval.high; }

// Such as "0.47", with as many significant digits as its interval calls for.
std::string ShowMean(const Interval& interval);
// Such as "[0.39, 0.55]", or nothing.
std::string ShowEnds(const Interval& interval);
// Such as "0.47 [0.39, 0.55]", or only the mean.
std::string ShowInterval(const Interval& interval);

}  // namespace decodelab
