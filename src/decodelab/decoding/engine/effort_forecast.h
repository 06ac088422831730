// What the sets that one worker has started will come to, for the progress bar.
//
// The first sets to end are the shortest, so those that are still running must count too. Each live
// sequence is expected to go on for as many tokens as have been made for each that has ended, or
// for as long again as it is already, if that is more.
#pragma once

#include <list>

#include "decodelab/decoding/engine/running_job.h"

namespace decodelab {

class EffortForecast {
 public:
  void AddEnded(const RunningSet& set);
  // How the totals have changed since the last call.
  WorkDone TakeChange(const std::list<RunningJob>& jobs);

 private:
  WorkDone ended_;  // Of the sets that have ended.
  WorkDone taken_;
};

}  // namespace decodelab
