// The exceptions that Sylvite throws. Ahead-of-time functions return the codes of runtime/abi.h instead.
#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)

namespace sylvite {

/// The base of every exception that Sylvite throws.
class Error : public std::runtime_error {
public:
  explicit Error(const std::string &message) : std::runtime_error(message) {}
};

/// The algorithm or its schedule is invalid.
class CompileError : public Error {
public:
  explicit CompileError(const std::string &message) : Error(message) {}
};

/// Running a pipeline or using a buffer failed.
class RuntimeError : public Error {
public:
  explicit RuntimeError(const std::string &message, int code = -1) : Error(message), code_(code) {}

  /// A sylvite_error_code_t.
  int code() const { return code_; }

private:
  int code_;
};

/// A bug in Sylvite itself.
class InternalError : public Error {
public:
  explicit InternalError(const std::string &message) : Error(message) {}
};

/// Hears of each warning in place of stderr, and of each CompileError before it is thrown.
class CompileTimeErrorReporter {
public:
  virtual ~CompileTimeErrorReporter() = default;
  virtual void warning(const char *message) = 0;
  /// It may throw an exception of its own, or end the program.
  virtual void error(const char *message) = 0;
};

/// For the whole process. Null restores the default.
void set_custom_compile_time_error_reporter(CompileTimeErrorReporter *reporter);

} // namespace sylvite

#pragma GCC visibility pop
