#include "decodelab/base/system/interrupts.h"

#include <atomic>
#include <csignal>

#include "decodelab/base/system/caller.h"

namespace decodelab {
namespace {

std::atomic<int> pending_signal{0};

}  // namespace

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { pending_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails the write, like a full disk.
}

void ThrowIfInterrupted() {
  if (PendingSignal() != 0) throw Interrupted();
}

int PendingSignal() {
  const Caller* caller = CurrentCaller();
  return caller != nullptr && caller->wants_to_stop() ? SIGTERM : pending_signal.load();
}

}  // namespace decodelab
