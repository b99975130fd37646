// A pipeline, its schedule and its calls as text, a statement to a line. docs/internals/testing.md lists them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/support.h"

namespace sylvite::fuzz {

using ir::concat;
using ir::join;

/// The script is malformed, or computes something that the language leaves open. No fault of the compiler's.
struct Invalid : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Term {
  enum class Kind : uint8_t {
    Number,
    /// A float32, spelled `name`: `0.5`, `1.0e30`, `nan` or `-inf`.
    Real,
    Name,
    /// `name(parts...)`
    Call,
    /// `parts[0].name(parts[1]...)`
    Method,
    /// `parts[0] name parts[1]`, where `=` is an operator too.
    Infix,
    /// `parts[0][number]`
    Element,
  };

  Kind kind = Kind::Number;
  std::string name = {};
  int number = 0;
  std::vector<Term> parts = {};

  bool is_call(const char *callee) const { return kind == Kind::Call && name == callee; }
  bool is_assignment() const { return kind == Kind::Infix && name == "="; }
  bool mentions(const std::string &word) const;
  /// These throw Invalid.
  const Term &operator[](size_t index) const;
  int as_number() const;
  float as_real() const;
};

using Script = std::vector<Term>;

/// `#` starts a comment. Throws Invalid.
Script parse_script(const std::string &source);

std::ostream &operator<<(std::ostream &stream, const Term &term);
std::string to_text(const Script &script);

/// The enumerator that is this far down the list of names.
template <class Enum>
Enum enumerator(const Term &term, const std::vector<std::string> &names) {
  auto found = std::ranges::find(names, term.name);
  if (found == names.end()) {
    throw Invalid(concat(term, " is not one of ", join(names)));
  }
  return static_cast<Enum>(found - names.begin());
}

/// Throws Invalid if the key is missing.
template <class Map>
auto &look_up(Map &map, const std::string &name) {
  auto found = map.find(name);
  if (found == map.end()) {
    throw Invalid("Unknown name " + name);
  }
  return found->second;
}

} // namespace sylvite::fuzz
