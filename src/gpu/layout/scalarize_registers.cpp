#include "gpu/layout/scalarize_registers.h"

#include <algorithm>
#include <map>

#include "gpu/layout/register_file.h"
#include "gpu/threads/shuffles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/func_arrays.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

class Scalarizer {
public:
  Scalarizer(const Launch &launch, Program &program)
      : program_(program), symbols_(program.symbols), threads_(ThreadSpace::of(launch.threads)),
        known_threads_(analyzer_.enter(launch)), stage_(launch.name) {
    for (const Launch::Axis &axis : launch.threads) {
      thread_ids_.insert(axis.variable);
    }
    varying_ = thread_ids_;
  }

  /// Shuffles go before the outermost statement in which lanes may part ways.
  Stmt rewrite_stmt(const Stmt &s) {
    if (has_diverged_) {
      const size_t first = shuffles_.size();
      Stmt result = rewrite_parts(s);
      check_hoisting(s, first);
      return result;
    }
    if (const auto *branch = s.as<If>(); branch != nullptr && should_sink(s, *branch)) {
      return rewrite_stmt(
          map_children(branch->then_case, [&](const Stmt &child) { return If{branch->condition, child}; }));
    }
    std::vector<Shuffle> outer = std::exchange(shuffles_, {});
    has_diverged_ = diverges(s);
    written_.clear();
    Stmt result = rewrite_parts(s);
    if (std::exchange(has_diverged_, false)) {
      check_hoisting(s, 0);
    }
    return after_shuffles(std::exchange(shuffles_, std::move(outer)), result);
  }

private:
  /// In the schedule's words: a block's Stack storage is kept in registers too.
  std::string stored(const Entity &array) const {
    const int function = function_of(array);
    return array.name + (function >= 0 && program_.functions[function].schedule.memory == MemoryType::Stack
                             ? " is stored in Stack outside its thread loops, which means registers"
                             : " is stored in Register");
  }

  bool diverges(const Stmt &s) {
    auto varies = [&](const Expr &e) { return e->reads_memory || e->has_effects || uses_any(e, varying_); };
    if (const auto *let = s.as<Let>(); let != nullptr && varies(let->value)) {
      varying_.insert(let->variable);
    }
    const auto *branch = s.as<If>();
    const auto *loop = s.as<For>();
    // All the lanes of a warp reach a barrier or none does.
    return ((branch != nullptr && varies(branch->condition)) || (loop != nullptr && varies(loop->extent))) &&
           !contains(s, StmtKind::Barrier);
  }

  bool is_read_by_key(const Expr &read) const {
    const auto file = files_.find(read->entity->id);
    return file != files_.end() && file->second.is_shared_by_lanes() &&
           std::ranges::any_of(indices_of(read), [&](const Expr &index) { return threads_->values(index).empty(); });
  }

  /// A shuffle whose lane a loop decides must stay in that loop, so a guard around the loop moves into it.
  bool should_sink(const Stmt &s, const If &branch) {
    const auto is_pure = [](const Expr &e) { return !e->reads_memory && !e->has_effects; };
    const auto is_shared = [](const auto &file) { return file.second.is_shared_by_lanes(); };
    const Stmt &body = branch.then_case;
    if (std::ranges::none_of(files_, is_shared) || branch.else_case.defined() || !body.defined() ||
        !is_pure(branch.condition) || !diverges(s)) {
      return false;
    }
    bool has_keys = false;
    for_each_expr(body, [&](const Expr &e) {
      has_keys = has_keys ||
                 std::ranges::any_of(find_all(e, Op::Load), [&](const Expr &read) { return is_read_by_key(read); });
    });
    const auto *inner = body.as<If>();
    bool can_enter = contains(body, StmtKind::For) || contains(body, StmtKind::Let);
    for_each_child(body, [](const Stmt &) {}, [&](const Expr &e) { can_enter = can_enter && is_pure(e); });
    return has_keys && can_enter && (inner == nullptr || !diverges(body));
  }

  /// Checks that the shuffles from `first_shuffle` on can run before `s`.
  void check_hoisting(const Stmt &s, size_t first_shuffle) const {
    const auto *loop = s.as<For>();
    const auto *let = s.as<Let>();
    // In a loop, a write that follows a read also comes before it.
    if (loop != nullptr) {
      check_unwritten(first_shuffle);
    }
    const Expr bound = loop != nullptr ? loop->variable : let != nullptr ? let->variable : Expr();
    for (size_t i = first_shuffle; i < shuffles_.size(); i++) {
      const auto &[source, lane, words, is_relative] = shuffles_[i];
      if (bound.defined() ? uses_variable(lane, bound) : s.kind() == StmtKind::If && lane->reads_memory) {
        user_error(stored(*source->entity), ", but ", stage_, " picks the lane to read from in a ",
                   "branch or loop that not all lanes run. Unroll the loops in that index, or store ",
                   source->entity->name, " in GPUShared.");
      }
    }
  }

  void check_unwritten(size_t first_shuffle) const {
    for (size_t i = first_shuffle; i < shuffles_.size(); i++) {
      if (const Expr &source = shuffles_[i].source; written_.contains(source)) {
        user_error(stored(*source->entity), ", but ", stage_, " reads another lane's element in a ",
                   "branch or loop that writes it too, and that not all lanes run. Unroll that loop, or store ",
                   source->entity->name, " in GPUShared.");
      }
    }
  }

  Expr read_at(const ArrayRef &array, const RegisterFile::Location &location) {
    const size_t first = shuffles_.size();
    Analyzer::Scope holds = analyzer_.assume(guard_);
    const Expr lane = location.lane.defined() ? analyzer_.simplify(location.lane % warp_size) : Expr();
    Expr result;
    // A shuffle moves the same register of every lane, so each register that some reader wants takes one.
    for (const auto &[number, is_chosen] : location.registers) {
      const Expr own = load(array, {number});
      const Expr value = lane.defined() ? shuffled(own, lane, symbols_, shuffles_) : own;
      result = result.defined() ? select(analyzer_.simplify(is_chosen), value, result) : value;
    }
    check_unwritten(first);
    return result;
  }

  Stmt rewrite_parts(const Stmt &s) {
    if (const auto *allocate = s.as<Allocate>();
        allocate != nullptr && allocate->array->memory == MemoryType::Register) {
      return rewrite_allocate(*allocate);
    }
    if (const auto *branch = s.as<If>()) {
      Expr condition = rewrite_expr(branch->condition);
      Stmt then_case = rewrite_under(branch->condition, branch->then_case);
      return If{condition, then_case, rewrite_under(!branch->condition, branch->else_case)};
    }
    if (const auto *store = s.as<Store>(); store != nullptr && files_.contains(store->target->entity->id)) {
      if (store->atomic && !files_.at(store->target->entity->id).is_private()) {
        const std::string &name = store->target->entity->name;
        user_error(stored(*store->target->entity), ", but ", stage_,
                   " is atomic, and threads cannot update each other's ", "registers. Store ", name,
                   " in GPUShared, or use rfactor.");
      }
      Expr value = rewrite_expr(store->value);
      return Store{place(store->target, true, rewrite_expr(predicate_of(store->target))), value};
    }
    if (const auto *instruction = s.as<Instruction>()) {
      return rewrite_instruction(*instruction);
    }
    const auto *produce = s.as<Produce>();
    std::string outer = produce != nullptr ? std::exchange(stage_, produce->name) : std::string();
    Analyzer::Scope known = analyzer_.enter(s);
    Stmt result = map_children(
        s, [&](const Stmt &child) { return rewrite_stmt(child); }, [&](const Expr &e) { return rewrite_expr(e); });
    if (produce != nullptr) {
      stage_ = outer;
    }
    return result;
  }

  Stmt rewrite_under(const Expr &condition, const Stmt &s) {
    Expr outer = std::exchange(guard_, uses_any(condition, thread_ids_) ? guard_ && condition : guard_);
    Stmt result = rewrite_stmt(s);
    guard_ = outer;
    return result;
  }

  Stmt rewrite_instruction(Instruction instruction) {
    for (auto &[value, role] : instruction.operands) {
      bool is_result =
          value.op() == Op::Load && (role == Instruction::Role::Written || role == Instruction::Role::Updated);
      Expr read = is_result && role == Instruction::Role::Written ? Expr() : rewrite_expr(value);
      value = is_result ? place(value, true, {}) : read;
    }
    return instruction;
  }

  Stmt rewrite_allocate(Allocate allocate) {
    if (!allocate.is_thread_private && !threads_) {
      user_error(stored(*allocate.array), ". For a whole block that needs a block of constant ",
                 "size. Give the thread loops constant extents, or store it in GPUShared.");
    }
    const uint64_t id = allocate.array->id;
    files_.try_emplace(id, allocate, allocate.is_thread_private ? nullptr : &*threads_, stored(*allocate.array));
    allocate.body = rewrite_stmt(allocate.body);
    allocate.layout.dimensions = {{std::max(files_.extract(id).mapped().size(), 1), 1}};
    return allocate;
  }

  Expr place(const Expr &access, bool writes, const Expr &predicate) {
    RegisterFile &file = files_.at(access->entity->id);
    const Expr guard = file.is_private() ? boolean(true) : guard_ && predicate_of(access);
    const RegisterFile::Location &location = file.locate(access, guard, writes, stage_, analyzer_);
    if (location.lane.defined() || location.registers.size() > 1) {
      const Expr value = read_at(access.array(), location);
      return is_true(predicate) ? value : select(predicate, value, constant(access.type(), 0));
    }
    const int number = location.registers[0].first;
    if (writes && file.is_shared_by_lanes()) {
      written_.insert(load(access.array(), {number}));
    }
    return load(access.array(), {number}, predicate);
  }

  Expr rewrite_expr(const Expr &e) {
    if (files_.empty()) {
      return e;
    }
    return rewrite(e, Op::Load, [&](const Expr &read) {
      return files_.contains(read->entity->id) ? place(read, false, predicate_of(read)) : read;
    });
  }

  const Program &program_;
  Symbols &symbols_;
  std::optional<ThreadSpace> threads_;
  Analyzer analyzer_;
  Analyzer::Scope known_threads_;
  ExprSet thread_ids_;
  /// The variables that may differ between the lanes of a warp.
  ExprSet varying_;
  bool has_diverged_ = false;
  /// What must run before the last statement that all lanes reach, and the registers written since that.
  std::vector<Shuffle> shuffles_;
  ExprSet written_;
  std::map<uint64_t, RegisterFile> files_;
  Expr guard_ = boolean(true);
  std::string stage_;
};

} // namespace

void scalarize_registers(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    Launch result = launch;
    result.body = Scalarizer(launch, module.program).rewrite_stmt(launch.body);
    return result;
  });
}

} // namespace sylvite::ir
