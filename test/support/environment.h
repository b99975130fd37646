// Sets an environment variable for part of a test.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace sylvite::test {

class ScopedVariable {
public:
  /// A null value unsets it.
  ScopedVariable(const char *name, const char *value) : name_(name) {
    if (const char *old = std::getenv(name)) {
      old_ = old;
    }
    assign(value);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() { assign(old_ ? old_->c_str() : nullptr); }

private:
  void assign(const char *value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

  const char *name_;
  std::optional<std::string> old_;
};

} // namespace sylvite::test
