// The coroutine type of strategies. A Task starts when awaited, and gives its value or exception.
// Implemented here.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace decodelab {

// NOLINTBEGIN(readability-identifier-naming): the language fixes these names.
template <class T>
class [[nodiscard]] Task {
 public:
  struct promise_type {
    std::optional<T> value{};
    std::exception_ptr error{};
    std::coroutine_handle<> caller = std::noop_coroutine();

    struct ReturnToCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ReturnToCaller final_suspend() noexcept { return {}; }
    void return_value(T result) { value = std::move(result); }
    void unhandled_exception() { error = std::current_exception(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool await_ready() const { return handle_.done(); }
  // A task that ends without waiting returns as a function does. Handing control to it and back
  // would grow the stack with every such task, in a build that makes no tail calls.
  bool await_suspend(std::coroutine_handle<> caller) {
    handle_.resume();
    handle_.promise().caller = caller;
    return !handle_.done();
  }
  T await_resume() {
    promise_type& promise = handle_.promise();
    if (!promise.value) std::rethrow_exception(promise.error);
    return std::move(*promise.value);
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace decodelab
