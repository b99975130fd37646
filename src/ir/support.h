// Small utilities that the whole compiler uses: messages, errors and callbacks.
#pragma once

#include <sstream>
#include <string>
#include <type_traits>
#include <utility>

namespace sylvite::ir {

/// Prints its arguments one after another.
template <class... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return std::move(text).str();
}

/// Prints the items of a range with a separator between them.
template <class Range>
std::string join(const Range &items, const char *separator = ", ") {
  std::ostringstream text;
  const char *before = "";
  for (const auto &item : items) {
    text << std::exchange(before, separator) << item;
  }
  return std::move(text).str();
}

[[noreturn]] void throw_compile_error(const std::string &message);
[[noreturn]] void throw_internal_error(const std::string &message);
/// Tells the user of something that does not stop the compile.
void report_warning(const std::string &message);

/// Refuses the user's program. Name the Func, the one rule that it broke, and something that would work.
template <class... Parts>
[[noreturn]] void user_error(const Parts &...parts) {
  throw_compile_error(concat(parts...));
}

/// Reports a fault in the compiler itself.
template <class... Parts>
[[noreturn]] void internal_error(const Parts &...parts) {
  throw_internal_error(concat(parts...));
}

template <class... Parts>
void internal_check(bool holds, const Parts &...parts) {
  if (!holds) {
    internal_error(parts...);
  }
}

template <class Signature>
class Callback;

/// A borrowed callable, for parameters only. Unlike std::function it never allocates.
template <class Result, class... Args>
class Callback<Result(Args...)> {
public:
  template <class Callable>
    requires(!std::is_same_v<Callable, Callback> && std::is_invocable_r_v<Result, const Callable &, Args...>)
  Callback(const Callable &callable)
      : callable_(&callable), call_([](const void *target, Args... args) -> Result {
          return (*static_cast<const Callable *>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

private:
  const void *callable_;
  Result (*call_)(const void *, Args...);
};

/// Runs `work` on a stack deep enough for recursion over the longest programs, and passes on what it throws.
/// Every compile runs inside it, so passes may recurse. Code outside a compile uses the loops of ir/traverse.h.
void run_on_large_stack(Callback<void()> work);

} // namespace sylvite::ir
