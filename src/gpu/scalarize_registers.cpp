#include "gpu/scalarize_registers.h"

#include <algorithm>
#include <map>
#include <set>

#include "gpu/block_shape.h"
#include "gpu/index_program.h"
#include "gpu/shuffles.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

using Element = std::vector<int64_t>;

/// Which register of which thread holds each element of one Array.
class RegisterFile {
public:
  /// `extents` are those of the block, or all 1 if every thread does the same.
  RegisterFile(ArrayRef array, std::array<Expr, 3> thread_ids, std::array<int64_t, 3> extents)
      : array_(std::move(array)), thread_ids_(std::move(thread_ids)), extents_(extents),
        threads_(extents[0] * extents[1] * extents[2]) {}

  int size() const { return size_; }

  /// The register behind `access` for the threads that pass `guard`.
  int find(const Expr &access, const Expr &guard, bool writes, const std::string &stage) {
    std::vector<Expr> key(indices_of(access).begin(), indices_of(access).end());
    key.push_back(guard);
    auto [known, is_new] = known_[writes ? 1 : 0].try_emplace(make_node(Op::Concat, Int(32), std::move(key)));
    if (is_new) {
      known->second = assign(touched(access, guard, stage), writes, stage);
    }
    return known->second;
  }

  /// Where in its warp each thread finds what it reads. Empty if each has it in the same register of its own.
  std::vector<RegisterSource> find_in_warp(const Expr &access, const Expr &guard, const std::string &stage) const {
    std::vector<RegisterSource> sources;
    bool is_plain = true;
    for (const auto &[reader, element] : touched(access, guard, stage)) {
      int holder = reader;
      // Another row of threads may have storage of its own, in which the same indices mean other points.
      const int row = static_cast<int>(extents_[0]);
      const int first = std::max(reader / warp_size * warp_size, reader / row * row);
      const int end = std::min((reader / warp_size + 1) * warp_size, (reader / row + 1) * row);
      for (int next = first; !threads_[holder].registers.contains(element); holder = next++) {
        if (next == end) {
          refuse(stage, " reads an element that none of the reader's own lanes computed");
        }
      }
      sources.push_back({reader, holder, threads_[holder].registers.at(element)});
      is_plain = is_plain && holder == reader && sources.back().number == sources[0].number;
    }
    return is_plain ? std::vector<RegisterSource>() : sources;
  }

  Expr thread_number() const {
    Expr number = 0;
    for (size_t axis = 3; axis-- > 0;) {
      number = extents_[axis] == 1 ? number : number * static_cast<int>(extents_[axis]) + thread_ids_[axis];
    }
    return number;
  }

  /// Every holder of an element must have taken part in an update of it, or the others would keep the old value.
  void finish_stage(const std::string &stage) {
    for (const auto &[element, writers] : stage_writers_) {
      auto [holders, is_new] = holders_.try_emplace(element, writers);
      if (holders->second != writers) {
        refuse(stage, " writes an element that another thread holds");
      }
    }
    stage_writers_.clear();
    known_[1].clear();
  }

private:
  struct Thread {
    std::map<Element, int> registers;
    std::set<int> used;
  };
  using Touches = std::vector<std::pair<int, Element>>;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(array_->name, " is stored in Register, but ", why..., ". A register belongs to one thread. Give the ",
               "stages the same thread loops over the same points, or store ", array_->name, " in GPUShared.");
  }

  Touches touched(const Expr &access, const Expr &guard, const std::string &stage) const {
    std::vector<IndexProgram> indices;
    for (const Expr &index : indices_of(access)) {
      std::optional<IndexProgram> program = IndexProgram::compile(index, thread_ids_);
      if (!program) {
        user_error(array_->name, " is stored in Register, but ", stage, " accesses it at the index ", index,
                   ", which is not constant after unrolling. Unroll the loops in that index, or store ", array_->name,
                   " in Stack or GPUShared.");
      }
      indices.push_back(std::move(*program));
    }
    // A guard that depends on the data or the sizes is taken to hold.
    std::vector<IndexProgram> guards;
    for (const Expr &condition : conjuncts(guard)) {
      if (std::optional<IndexProgram> program = IndexProgram::compile(condition, thread_ids_)) {
        guards.push_back(std::move(*program));
      }
    }
    Touches touches;
    int thread = 0;
    for_each_point(extents_, [&](std::span<const int64_t> ids) {
      if (std::ranges::all_of(guards, [&](const IndexProgram &holds) { return holds(ids) != 0; })) {
        Element &element = touches.emplace_back(thread, indices.size()).second;
        std::ranges::transform(indices, element.begin(), [&](const IndexProgram &index) { return index(ids); });
      }
      thread++;
      return true;
    });
    return touches;
  }

  int assign(const Touches &touches, bool writes, const std::string &stage) {
    std::optional<int> chosen;
    for (const auto &[thread, element] : touches) {
      auto held = threads_[thread].registers.find(element);
      if (held == threads_[thread].registers.end()) {
        if (!writes) {
          refuse(stage, " reads an element that another thread computed");
        }
      } else if (held->second != chosen.value_or(held->second)) {
        refuse(stage, " picks among a thread's elements by the thread's number");
      } else {
        chosen = held->second;
      }
    }
    int number = chosen ? *chosen : size_++;
    for (const auto &[thread, element] : writes ? touches : Touches()) {
      bool is_new = threads_[thread].registers.emplace(element, number).second;
      if (is_new && !threads_[thread].used.insert(number).second) {
        refuse(stage, " picks among a thread's elements by the thread's number");
      }
      stage_writers_[element].insert(thread);
    }
    return number;
  }

  ArrayRef array_;
  std::array<Expr, 3> thread_ids_;
  std::array<int64_t, 3> extents_;
  std::vector<Thread> threads_;
  /// The reads, then this stage's writes, that were already assigned.
  std::array<ExprMap<int>, 2> known_;
  std::map<Element, std::set<int>> holders_, stage_writers_;
  int size_ = 0;
};

class Scalarizer {
public:
  Scalarizer(const Launch &launch, Symbols &symbols) : launch_(launch), symbols_(symbols), stage_(launch.name) {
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
      check_loop(s, first);
      return result;
    }
    std::vector<Shuffle> outer = std::exchange(shuffles_, {});
    has_diverged_ = diverges(s);
    written_.clear();
    Stmt result = rewrite_parts(s);
    if (std::exchange(has_diverged_, false)) {
      check_loop(s, 0);
    }
    return after_shuffles(std::exchange(shuffles_, std::move(outer)), result);
  }

private:
  struct File {
    RegisterFile registers;
    bool is_private;
    bool is_shared_by_lanes;
  };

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

  /// In a loop, a write that follows a read also comes before it.
  void check_loop(const Stmt &s, size_t first_shuffle) const {
    if (s.kind() == StmtKind::For) {
      check_unwritten(first_shuffle);
    }
  }

  void check_unwritten(size_t first_shuffle) const {
    for (size_t i = first_shuffle; i < shuffles_.size(); i++) {
      if (const Expr &source = shuffles_[i].source; written_.contains(source)) {
        user_error(source->entity->name, " is stored in Register, but ", stage_, " reads another lane's element in a ",
                   "branch or loop that writes it too, and that not all lanes run. Unroll that loop, or store ",
                   source->entity->name, " in GPUShared.");
      }
    }
  }

  Expr read_across(const Expr &read, const File &file) {
    const std::vector<RegisterSource> sources = file.registers.find_in_warp(read, guard_ && predicate_of(read), stage_);
    if (sources.empty()) {
      return {};
    }
    const size_t first = shuffles_.size();
    const Expr value = read_across_lanes(read.array(), sources, file.registers.thread_number(), symbols_, shuffles_);
    check_unwritten(first);
    return is_true(predicate_of(read)) ? value : select(predicate_of(read), value, constant(read.type(), 0));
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
      if (store->atomic && !files_.at(store->target->entity->id).is_private) {
        const std::string &name = store->target->entity->name;
        user_error(name, " is stored in Register, but ", stage_, " is atomic, and threads cannot update each other's ",
                   "registers. Store ", name, " in GPUShared, or use rfactor.");
      }
      Expr value = rewrite_expr(store->value);
      return Store{place(store->target, true, rewrite_expr(predicate_of(store->target))), value};
    }
    if (const auto *instruction = s.as<Instruction>()) {
      return rewrite_instruction(*instruction);
    }
    const auto *produce = s.as<Produce>();
    std::string outer = produce != nullptr ? std::exchange(stage_, produce->name) : std::string();
    Stmt result = map_children(
        s, [&](const Stmt &child) { return rewrite_stmt(child); }, [&](const Expr &e) { return rewrite_expr(e); });
    if (produce != nullptr) {
      for (const ArrayRef &array : produce->arrays) {
        if (auto file = files_.find(array->id); file != files_.end()) {
          file->second.registers.finish_stage(stage_);
        }
      }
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
    std::array<Expr, 3> ids;
    std::array<int64_t, 3> extents = {1, 1, 1};
    for (size_t axis = 0; axis < 3; axis++) {
      ids[axis] = launch_.threads[axis].variable;
      std::optional<int64_t> extent = as_int(launch_.threads[axis].extent);
      if (!allocate.is_thread_private && !extent) {
        user_error(allocate.array->name, " is stored in Register for a whole block, which needs a block of constant ",
                   "size. Give the thread loops constant extents, or store it in GPUShared.");
      }
      // No index of a thread's own storage may use its number.
      ids[axis] = allocate.is_thread_private ? Expr(0) : ids[axis];
      extents[axis] = allocate.is_thread_private ? 1 : *extent;
    }
    files_.emplace(allocate.array->id, File{{allocate.array, ids, extents},
                                            allocate.is_thread_private,
                                            allocate.is_shared_by_lanes && !allocate.is_thread_private});
    allocate.body = rewrite_stmt(allocate.body);
    allocate.layout.dimensions = {{std::max(files_.extract(allocate.array->id).mapped().registers.size(), 1), 1}};
    return allocate;
  }

  Expr place(const Expr &access, bool writes, const Expr &predicate) {
    File &file = files_.at(access->entity->id);
    Expr guard = file.is_private ? boolean(true) : guard_ && predicate_of(access);
    if (Expr value = file.is_shared_by_lanes && !writes ? read_across(access, file) : Expr(); value.defined()) {
      return value;
    }
    const int number = file.registers.find(access, guard, writes, stage_);
    if (writes && file.is_shared_by_lanes) {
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

  const Launch &launch_;
  Symbols &symbols_;
  ExprSet thread_ids_;
  /// The variables that may differ between the lanes of a warp.
  ExprSet varying_;
  bool has_diverged_ = false;
  /// What must run before the last statement that all lanes reach, and the registers written since that.
  std::vector<Shuffle> shuffles_;
  ExprSet written_;
  std::map<uint64_t, File> files_;
  Expr guard_ = boolean(true);
  std::string stage_;
};

} // namespace

void scalarize_registers(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    Launch result = launch;
    result.body = Scalarizer(launch, module.program.symbols).rewrite_stmt(launch.body);
    return result;
  });
}

} // namespace sylvite::ir
