// SIGINT, SIGTERM and a Caller's wish to stop, as an exception at the next safe point.
#pragma once

#include "decodelab/base/errors.h"

namespace decodelab {

// Turns the first such signal into Interrupted. The same signal again ends the process at once.
void CatchInterrupts();
void ThrowIfInterrupted();

// The signal that was caught, or 0. A wish to stop counts as SIGTERM.
int PendingSignal();

}  // namespace decodelab
