#include "decodelab/base/system/caller.h"

#include <utility>

namespace decodelab {
namespace {

thread_local Caller* current_caller = nullptr;

}  // namespace

Caller* CurrentCaller() { return current_caller; }

CallerScope::CallerScope(Caller* caller) : outer_(std::exchange(current_caller, caller)) {}

CallerScope::~CallerScope() { current_caller = outer_; }

}  // namespace decodelab
