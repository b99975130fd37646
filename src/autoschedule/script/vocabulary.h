// All that a Schedule can call: how each call is carried out, and how C++ and Python spell it.
#pragma once

#include <variant>

#include "autoschedule/script/term.h"
#include "sylvite/func.h"

namespace sylvite::ir {

struct Enumerator {
  const char *name, *type;
  int value;
};
/// Null if there is none of this name.
const Enumerator *find_enumerator(const std::string &name);

using ScriptValue =
    std::variant<int, std::string, const Enumerator *, sylvite::Expr, VarOrRVar, LoopLevel, Func, sylvite::Stage>;

class ScriptOperands;

struct Word {
  const char *name;
  /// A letter for each operand, with a method's receiver first: F a Func, S a Func or a Stage, U a Stage, l a loop,
  /// i an int, e an Expr, t a text, n an enumerator and L a LoopLevel. Those after `?` may be left out, and one before
  /// `*` may be repeated.
  const char *operands;
  ScriptValue (*run)(const ScriptOperands &);
  /// The C++ type of its result; null if it returns its receiver.
  const char *result = nullptr;
  /// `$0` is the first operand, `$*` those from the second on and `$+` from the third. Null for `$0.name($*)`, and for
  /// Python as in C++.
  const char *cpp = nullptr, *python = nullptr;

  bool is_method() const { return operands[0] == 'F' || operands[0] == 'S' || operands[0] == 'U'; }
};

/// Null if there is none. `func`, `outputs` and `note` are the runner's own.
const Word *find_word(const Term &call);

/// Checks the operands, and carries out the call.
ScriptValue run_word(const Word &word, const std::vector<ScriptValue> &operands);

} // namespace sylvite::ir
