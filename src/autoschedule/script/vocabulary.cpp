#include "autoschedule/script/vocabulary.h"

#include <algorithm>
#include <cstring>

#include "ir/support.h"
#include "sylvite/operators.h"
#include "sylvite/sylvite.h"

namespace sylvite::ir {

/// Each has been checked against its letter.
class ScriptOperands {
public:
  explicit ScriptOperands(const std::vector<ScriptValue> &values) : values_(values) {}

  size_t size() const { return values_.size(); }
  Func func(size_t i = 0) const { return std::get<Func>(values_[i]); }
  sylvite::Stage stage(size_t i = 0) const {
    return std::holds_alternative<Func>(values_[i]) ? sylvite::Stage(func(i)) : std::get<sylvite::Stage>(values_[i]);
  }
  const VarOrRVar &loop(size_t i) const { return std::get<VarOrRVar>(values_[i]); }
  int number(size_t i) const { return std::get<int>(values_[i]); }
  sylvite::Expr expr(size_t i) const {
    return std::holds_alternative<int>(values_[i]) ? sylvite::Expr(number(i)) : std::get<sylvite::Expr>(values_[i]);
  }
  const std::string &text(size_t i) const { return std::get<std::string>(values_[i]); }
  const LoopLevel &level(size_t i) const { return std::get<LoopLevel>(values_[i]); }

  template <class Enum>
  Enum choice(size_t i, const char *type, Enum otherwise = {}) const {
    const Enumerator *given = i < size() ? std::get<const Enumerator *>(values_[i]) : nullptr;
    if (given != nullptr && std::strcmp(given->type, type) != 0) {
      user_error(given->name, " is no ", type, '.');
    }
    return given != nullptr ? static_cast<Enum>(given->value) : otherwise;
  }
  TailStrategy tail(size_t i) const { return choice(i, "TailStrategy", TailStrategy::Auto); }

  /// Those from the `first` on.
  template <class T>
  std::vector<T> rest(size_t first) const {
    std::vector<T> all;
    for (size_t i = first; i < size(); i++) {
      all.push_back(std::get<T>(values_[i]));
    }
    return all;
  }

  template <class T>
  T item(const std::vector<T> &items, size_t i) const {
    if (number(i) < 0 || number(i) >= std::ssize(items)) {
      user_error(func().given_name(), " has ", items.size(), " of those, so it has none with the index ", number(i),
                 '.');
    }
    return items[number(i)];
  }
  RVar rvar() const { return item(func().rvars(number(1)), 2); }
  Dimension output_dimension() const { return func().output_buffers()[0].dim(number(1)); }

private:
  const std::vector<ScriptValue> &values_;
};

namespace {

using A = const ScriptOperands &;
using V = ScriptValue;

constexpr Enumerator enumerators[] = {
    {"Register", "MemoryType", static_cast<int>(MemoryType::Register)},
    {"GPUShared", "MemoryType", static_cast<int>(MemoryType::GPUShared)},
    {"GPUSharedAsync", "MemoryType", static_cast<int>(MemoryType::GPUSharedAsync)},
    {"Constant", "MemoryType", static_cast<int>(MemoryType::Constant)},
    {"TMA", "CopyEngine", static_cast<int>(CopyEngine::TMA)},
    {"GuardWithIf", "TailStrategy", static_cast<int>(TailStrategy::GuardWithIf)},
    {"RoundUp", "TailStrategy", static_cast<int>(TailStrategy::RoundUp)},
    {"ShiftInwards", "TailStrategy", static_cast<int>(TailStrategy::ShiftInwards)},
    {"TF32", "MatmulPrecision", static_cast<int>(MatmulPrecision::TF32)},
    {"SplitFloat32", "MatmulPrecision", static_cast<int>(MatmulPrecision::SplitFloat32)},
};

V on_blocks(A a) {
  return a.size() == 2   ? a.stage().gpu_blocks(a.loop(1))
         : a.size() == 3 ? a.stage().gpu_blocks(a.loop(1), a.loop(2))
                         : a.stage().gpu_blocks(a.loop(1), a.loop(2), a.loop(3));
}

V reorder_storage(A a) {
  std::vector<Var> order;
  std::ranges::transform(a.rest<VarOrRVar>(1), std::back_inserter(order), &VarOrRVar::var);
  return a.func().reorder_storage(order);
}

const Word words[] = {
    // Loops, and what the pipeline calls its own.
    {"var", "t", [](A a) -> V { return VarOrRVar(a.text(0), false); }, "Var", "Var($0)", "sv.Var($0)"},
    {"rvar", "t", [](A a) -> V { return VarOrRVar(a.text(0), true); }, "RVar", "RVar($0)", "sv.RVar($0)"},
    {"outermost", "", [](A) -> V { return VarOrRVar(Var::outermost()); }, "Var", "Var::outermost()",
     "sv.Var.outermost()"},
    {"var_of", "Fi", [](A a) -> V { return VarOrRVar(a.item(a.func().args(), 1)); }, "Var", "$0.args()[$1]"},
    {"rvar_of", "Fii", [](A a) -> V { return VarOrRVar(a.rvar()); }, "RVar", "$0.rvars($1)[$2]"},
    {"update", "Fi", [](A a) -> V { return a.func().update(a.number(1)); }, "Stage"},
    {"producer", "Fti", [](A a) -> V { return a.func().pipeline().get_func(a.text(1), a.number(2)); }, "Func",
     "$0.pipeline().get_func($*)"},
    {"level", "Fl", [](A a) -> V { return LoopLevel(a.func(), a.loop(1)); }, "LoopLevel", "LoopLevel($0, $1)",
     "sv.LoopLevel($0, $1)"},
    {"root", "", [](A) -> V { return LoopLevel::root(); }, "LoopLevel", "LoopLevel::root()", "sv.LoopLevel.root()"},

    // Values that a call settles.
    {"rvar_extent", "Fii", [](A a) -> V { return a.rvar().extent(); }, "Expr", "$0.rvars($1)[$2].extent()"},
    {"output_min", "Fi", [](A a) -> V { return a.output_dimension().min(); }, "Expr",
     "$0.output_buffers()[0].dim($1).min()"},
    {"output_extent", "Fi", [](A a) -> V { return a.output_dimension().extent(); }, "Expr",
     "$0.output_buffers()[0].dim($1).extent()"},
    {"gpu_sm_count", "", [](A) -> V { return gpu_sm_count(); }, "Expr", "gpu_sm_count()", "sv.gpu_sm_count()"},
    {"add", "ee", [](A a) -> V { return a.expr(0) + a.expr(1); }, "Expr", "($0 + $1)"},
    {"sub", "ee", [](A a) -> V { return a.expr(0) - a.expr(1); }, "Expr", "($0 - $1)"},
    {"mul", "ee", [](A a) -> V { return a.expr(0) * a.expr(1); }, "Expr", "($0 * $1)"},
    {"div", "ee", [](A a) -> V { return a.expr(0) / a.expr(1); }, "Expr", "($0 / $1)", "($0 // $1)"},
    {"min", "ee", [](A a) -> V { return sylvite::min(a.expr(0), a.expr(1)); }, "Expr", "min($0, $1)", "sv.min($0, $1)"},
    {"max", "ee", [](A a) -> V { return sylvite::max(a.expr(0), a.expr(1)); }, "Expr", "max($0, $1)", "sv.max($0, $1)"},
    {"differ", "ee", [](A a) -> V { return a.expr(0) != a.expr(1); }, "Expr", "($0 != $1)"},
    {"at_most", "ee", [](A a) -> V { return a.expr(0) <= a.expr(1); }, "Expr", "($0 <= $1)"},

    {"either", "ee", [](A a) -> V { return a.expr(0) || a.expr(1); }, "Expr", "($0 || $1)", "($0 | $1)"},

    // New Funcs.
    {"in", "F", [](A a) -> V { return a.func().in(); }, "Func", nullptr, "$0.in_()"},
    {"in_each", "FF*", [](A a) -> V { return a.func().in(a.rest<Func>(1)); }, "Func", "$0.in(std::vector<Func>{$*})",
     "$0.in_([$*])"},
    {"clone_in", "FF*", [](A a) -> V { return a.func().clone_in(a.rest<Func>(1)); }, "Func",
     "$0.clone_in(std::vector<Func>{$*})", "$0.clone_in([$*])"},
    {"cache_write", "F", [](A a) -> V { return a.func().cache_write(); }, "Func"},
    {"cache_factor", "Ui", [](A a) -> V { return a.stage().cache_factor(a.number(1)); }, "Func"},
    {"rfactor", "Ull", [](A a) -> V { return a.stage().rfactor(a.loop(1).rvar, a.loop(2).var); }, "Func"},
    {"clone_producers", "Ut", [](A a) -> V { return a.stage().clone_producers(a.text(1)); }},

    // Levels and storage.
    {"compute_root", "F", [](A a) -> V { return a.func().compute_root(); }},
    {"compute_at", "FFl", [](A a) -> V { return a.func().compute_at(a.func(1), a.loop(2)); }},
    {"store_at", "FFl", [](A a) -> V { return a.func().store_at(a.func(1), a.loop(2)); }},
    {"hoist_storage", "FFl", [](A a) -> V { return a.func().hoist_storage(a.func(1), a.loop(2)); }},
    {"store_in", "Fn", [](A a) -> V { return a.func().store_in(a.choice<MemoryType>(1, "MemoryType")); }},
    {"ring_buffer", "Fi", [](A a) -> V { return a.func().ring_buffer(a.number(1)); }},
    {"async", "F", [](A a) -> V { return a.func().async(); }, nullptr, nullptr, "$0.async_()"},
    {"bound", "Flee", [](A a) -> V { return a.func().bound(a.loop(1).var, a.expr(2), a.expr(3)); }},
    {"align_bounds", "Fle", [](A a) -> V { return a.func().align_bounds(a.loop(1).var, a.expr(2)); }},
    {"fold_storage", "Fle", [](A a) -> V { return a.func().fold_storage(a.loop(1).var, a.expr(2)); }},
    {"reorder_storage", "Fll*", reorder_storage},
    {"align_storage", "Fle", [](A a) -> V { return a.func().align_storage(a.loop(1).var, a.expr(2)); }},
    {"pad_storage", "Fli", [](A a) -> V { return a.func().pad_storage(a.loop(1).var, a.number(2)); }},
    {"gpu_scan", "FLiiLe",
     [](A a) -> V { return a.func().gpu_scan(a.level(1), a.number(2), a.number(3), a.level(4), a.expr(5)); }},

    // Loops.
    {"split", "Sllle?n",
     [](A a) -> V { return a.stage().split(a.loop(1), a.loop(2), a.loop(3), a.expr(4), a.tail(5)); }},
    {"fuse", "Slll", [](A a) -> V { return a.stage().fuse(a.loop(1), a.loop(2), a.loop(3)); }},
    {"rename", "Sll", [](A a) -> V { return a.stage().rename(a.loop(1), a.loop(2)); }},
    {"reverse", "Sl", [](A a) -> V { return a.stage().reverse(a.loop(1)); }},
    {"reorder", "Sll*", [](A a) -> V { return a.stage().reorder(a.rest<VarOrRVar>(1)); }},
    {"parallel", "Sl", [](A a) -> V { return a.stage().parallel(a.loop(1)); }},
    {"vectorize", "Sl", [](A a) -> V { return a.stage().vectorize(a.loop(1)); }},
    {"unroll", "Sl", [](A a) -> V { return a.stage().unroll(a.loop(1)); }},
    {"never_partition_all", "S", [](A a) -> V { return a.stage().never_partition_all(); }},
    {"atomic", "S", [](A a) -> V { return a.stage().atomic(); }},
    {"host", "S", [](A a) -> V { return a.stage().host(); }},
    {"specialize", "Se", [](A a) -> V { return a.stage().specialize(a.expr(1)); }, "Stage"},
    {"compute_with", "SSl", [](A a) -> V { return a.stage().compute_with(a.stage(1), a.loop(2)); }},
    {"online", "UlF*", [](A a) -> V { return a.stage().online(a.loop(1).rvar, a.rest<Func>(2)); }, nullptr,
     "$0.online($1, {$+})", "$0.online($1, [$+])"},
    {"gpu_blocks", "Sl?ll", on_blocks},
    {"gpu_threads", "Sl", [](A a) -> V { return a.stage().gpu_threads(a.loop(1)); }},
    {"gpu_lanes", "Sl", [](A a) -> V { return a.stage().gpu_lanes(a.loop(1)); }},
    {"gpu_warpgroups", "Sl", [](A a) -> V { return a.stage().gpu_warpgroups(a.loop(1)); }},
    {"gpu_single_thread", "S", [](A a) -> V { return a.stage().gpu_single_thread(); }},
    {"gpu_blocks_per_sm", "Si", [](A a) -> V { return a.stage().gpu_blocks_per_sm(a.number(1)); }},
    {"gpu_persistent", "S", [](A a) -> V { return a.stage().gpu_persistent(); }},
    {"gpu_overlap", "U", [](A a) -> V { return a.stage().gpu_overlap(); }},
    {"gpu_reduce", "Ul", [](A a) -> V { return a.stage().gpu_reduce(a.loop(1).rvar); }},
    {"gpu_copy", "S?n", [](A a) -> V { return a.stage().gpu_copy(a.choice(1, "CopyEngine", CopyEngine::Threads)); }},
    {"gpu_copy_loops", "Slln",
     [](A a) -> V { return a.stage().gpu_copy(a.loop(1), a.loop(2), a.choice<CopyEngine>(3, "CopyEngine")); }, nullptr,
     "$0.gpu_copy($*)"},
    {"gpu_realign", "S", [](A a) -> V { return a.stage().gpu_realign(); }},
    {"tile_matmul", "Ulll?n",
     [](A a) -> V {
       return a.stage().tile_matmul(a.loop(1), a.loop(2), a.loop(3),
                                    a.choice(4, "MatmulPrecision", MatmulPrecision::Exact));
     }},
};

/// What the letter asks for; null if the value is that.
const char *lack_of(char letter, const ScriptValue &value) {
  const auto is = [&]<class... T>(const char *what) {
    return (std::holds_alternative<T>(value) || ...) ? nullptr : what;
  };
  switch (letter) {
  case 'F':
    return is.operator()<Func>("a Func");
  case 'S':
    return is.operator()<Func, sylvite::Stage>("a Func or a stage");
  case 'U':
    return is.operator()<sylvite::Stage>("an update or a specialization");
  case 'l':
    return is.operator()<VarOrRVar>("a loop");
  case 'i':
    return is.operator()<int>("a number");
  case 'e':
    return is.operator()<int, sylvite::Expr>("a number or a size");
  case 't':
    return is.operator()<std::string>("a text in quotes");
  case 'n':
    return is.operator()<const Enumerator *>("an enumerator");
  default:
    return is.operator()<LoopLevel>("a level");
  }
}

} // namespace

const Enumerator *find_enumerator(const std::string &name) {
  const auto *found = std::ranges::find(enumerators, name, &Enumerator::name);
  return found != std::end(enumerators) ? found : nullptr;
}

const Word *find_word(const Term &call) {
  const auto *found = std::ranges::find(words, call.text, &Word::name);
  return found != std::end(words) && found->is_method() == (call.kind == Term::Kind::Method) ? found : nullptr;
}

ScriptValue run_word(const Word &word, const std::vector<ScriptValue> &operands) {
  std::string letters = word.operands;
  const bool repeats = letters.ends_with('*');
  const size_t fewest = std::min(letters.find_first_of("?*"), letters.size());
  std::erase_if(letters, [](char c) { return c == '?' || c == '*'; });
  if (operands.size() < fewest || (operands.size() > letters.size() && !repeats)) {
    user_error(word.name, " is given too ", operands.size() < fewest ? "few" : "many", " arguments.");
  }
  for (size_t i = 0; i < operands.size(); i++) {
    if (const char *lack = lack_of(letters[std::min(i, letters.size() - 1)], operands[i])) {
      user_error(word.name, " needs ", lack,
                 word.is_method() && i == 0 ? " before its dot"
                                            : concat(" as argument ", i + (word.is_method() ? 0 : 1)),
                 '.');
    }
  }
  const ScriptValue result = word.run(ScriptOperands(operands));
  return word.result != nullptr ? result : operands[0];
}

} // namespace sylvite::ir
