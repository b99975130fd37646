// A Schedule as plain data: a list of calls of directives, which name what they act on by labels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sylvite::ir {

struct Term {
  enum class Kind : uint8_t {
    Number,
    Text,
    /// A label, or an enumerator such as `Register`.
    Name,
    Function,
    /// Its first operand is what it is called on.
    Method,
  };

  Term(int64_t value = 0) : number(value) {}
  Term(Kind kind, std::string text, std::vector<Term> operands = {})
      : kind(kind), text(std::move(text)), operands(std::move(operands)) {}

  static Term name(std::string label) { return {Kind::Name, std::move(label)}; }
  static Term quoted(std::string text) { return {Kind::Text, std::move(text)}; }
  static Term call(std::string function, std::vector<Term> operands = {}) {
    return {Kind::Function, std::move(function), std::move(operands)};
  }

  bool is_call(const char *function) const { return kind == Kind::Function && text == function; }
  bool operator==(const Term &) const = default;

  Kind kind = Kind::Number;
  int64_t number = 0;
  std::string text;
  std::vector<Term> operands;
};
using Terms = std::vector<Term>;

struct Step {
  /// The label of its result; empty if that is not kept.
  std::string result;
  Term term;
  /// `path:line`, if it was read from a file.
  std::string place = {};
};
using Steps = std::vector<Step>;

struct ScheduleContents {
  /// Those that call `func` come first, and list every Func of the pipeline.
  Steps steps;
};

/// As a schedule file spells it.
std::string file_text(const Term &term);
/// A string literal of C++, of Python and of a schedule file.
std::string string_literal(const std::string &text);

} // namespace sylvite::ir
