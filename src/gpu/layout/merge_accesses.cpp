#include "gpu/layout/merge_accesses.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "arith/data.h"
#include "arith/linear.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

bool is_in_memory(const Array &array) {
  return array.memory == MemoryType::Global || array.memory == MemoryType::GPUShared ||
         array.memory == MemoryType::GPUSharedAsync;
}

/// Storage that costs nothing to keep for longer: registers, or a stack array so small that it will become some.
bool is_free_to_keep(const Allocate &allocate) {
  constexpr int64_t most_stack_elements = 16;
  int64_t elements = 1;
  for (const Layout::Dimension &dimension : allocate.layout.dimensions) {
    elements = std::min(elements * as_int(dimension.extent).value_or(most_stack_elements + 1), most_stack_elements + 1);
  }
  MemoryType memory = allocate.array->memory;
  return memory == MemoryType::Register || (memory == MemoryType::Stack && elements <= most_stack_elements);
}

bool is_pure(const Expr &e) {
  return !e->reads_memory && !e->has_effects;
}

bool always_reads_all(const Expr &e) {
  return !e->has_effects && !contains_op(e, Op::Branch);
}

bool is_mergeable(const Expr &access) {
  Type type = access.type();
  return type.is_scalar() && !type.is_bool() && !type.is_handle() && is_pure(access[0]) &&
         is_pure(predicate_of(access));
}

/// What an atomic store adds to its target, if it could do so along with its neighbours; else undefined.
Expr mergeable_term(const Store &store, const Generation &gpu) {
  const Expr &target = store.target, &value = store.value;
  if (target.array()->memory != MemoryType::Global ||
      widest_atomic_bytes(target.type(), gpu) <= target.type().bytes() ||
      (value.op() != Op::Add && value.op() != Op::Sub) || value->has_effects) {
    return {};
  }
  const size_t side = value.op() == Op::Add && value[1] == target ? 1 : 0;
  const Expr &term = value[1 - side];
  const auto is_of_target = [&](const Expr &read) { return read.array() == target.array(); };
  if (value[side] != target || std::ranges::any_of(find_all(term, Op::Load), is_of_target)) {
    return {};
  }
  return value.op() == Op::Sub ? math(MathFunction::Negate, {term}) : term;
}

/// The access to `lanes` elements that starts where a scalar one does.
Expr extended(const Expr &first, int lanes) {
  if (lanes == 1) {
    return first;
  }
  return load(first.array(), {ramp(first[0], 1, lanes)}, broadcast(predicate_of(first), lanes),
              static_cast<int>(first->payload));
}

/// One step of straight-line code: a statement, or a Let or an Allocate whose body is all the steps after it.
struct Step {
  Stmt stmt;
  bool is_binding = false;
  /// Made just before it.
  std::vector<Let> lets = {};
  /// What replaces its loads.
  ExprMap<Expr> loaded = {};
  /// If so, its Store holds only the term for now.
  bool adds_atomically = false;
};

struct Use {
  size_t step;
  Expr access;
};

/// Accesses to one array that may be made at once, by the constant part of their indices. Each list is in order.
using Group = std::map<int64_t, std::vector<Use>>;

/// Calls `on_run` with the widest aligned runs of adjacent elements that cover the group.
void for_each_run(const Group &group, int most_bytes,
                  Callback<void(const std::vector<const std::vector<Use> *> &)> on_run) {
  for (auto next = group.begin(); next != group.end();) {
    const Expr &first = next->second[0].access;
    size_t most = std::min<size_t>(first->payload, most_bytes) / first.type().bytes();
    size_t adjacent = 0;
    for (auto it = next; it != group.end() && adjacent < most; ++it, ++adjacent) {
      if (it->first != next->first + static_cast<int64_t>(adjacent)) {
        break;
      }
    }
    std::vector<const std::vector<Use> *> run(std::bit_floor(std::max<size_t>(adjacent, 1)));
    for (auto &uses : run) {
      uses = &(next++)->second;
    }
    on_run(run);
  }
}

/// Decides which accesses of one piece of straight-line code merge, and rewrites its steps.
class Merger {
public:
  Merger(Symbols &symbols, const Generation &gpu) : symbols_(symbols), gpu_(gpu) {}

  void add(const Stmt &s, bool is_binding) {
    steps_.push_back({s, is_binding});
    const auto *store = s.as<Store>();
    if (store != nullptr && !store->atomic && !store->value->has_effects) {
      note_loads(store->value);
      for (const Expr &operand : store->target->operands) {
        note_loads(operand);
      }
      note_store(*store);
    } else if (const Expr term = store != nullptr ? mergeable_term(*store, gpu_) : Expr();
               term.defined() && is_mergeable(store->target)) {
      steps_.back().stmt = Store{store->target, term};
      steps_.back().adds_atomically = true;
      note_loads(term);
      join_group(store->target, true);
    } else if (const auto *let = s.as<Let>(); let != nullptr && !let->value->has_effects) {
      note_loads(let->value);
    } else {
      note_obstacle(s);
    }
  }

  Stmt finish() {
    close_all();
    std::vector<Stmt> later;
    auto take_later = [&] {
      std::reverse(later.begin(), later.end());
      return block(std::exchange(later, {}));
    };
    for (size_t i = steps_.size(); i-- > 0;) {
      Step &step = steps_[i];
      if (!step.is_binding) {
        later.push_back(with_loaded(step, step.stmt));
      } else if (const auto *let = step.stmt.as<Let>()) {
        Stmt body = take_later();
        later.emplace_back(Let{let->variable, with_loaded(step, let->value), body});
      } else {
        Allocate allocate = *step.stmt.as<Allocate>();
        allocate.body = take_later();
        later.emplace_back(std::move(allocate));
      }
      // A pinned value uses the merged loads, so those go outside it.
      for (bool is_load : {false, true}) {
        for (auto let = step.lets.rbegin(); let != step.lets.rend(); ++let) {
          if (merged_loads_.contains(let->variable) == is_load) {
            Stmt body = take_later();
            later.emplace_back(Let{let->variable, is_load ? let->value : with_loaded(step, let->value), body});
          }
        }
      }
    }
    return take_later();
  }

private:
  struct Groups {
    /// By the rest of the index, then the predicate.
    std::map<std::pair<Fingerprint, Fingerprint>, Group> loads, stores;
    /// Of the stores. They have one base, as that is how elements are known to differ.
    Expr stored_base;
    std::set<int64_t> stored_offsets;
    bool adds_atomically = false;
  };

  static Expr with_loaded(const Step &step, const Expr &e) {
    if (step.loaded.empty()) {
      return e;
    }
    return rewrite(e, Op::Load, [&](const Expr &read) {
      auto found = step.loaded.find(read);
      // Without a mark, the variable would pass for a coordinate, which never overflows.
      return found == step.loaded.end() ? read : is_index_type(read.type()) ? data_mark(found->second) : found->second;
    });
  }

  static Stmt with_loaded(const Step &step, const Stmt &s) {
    const auto *store = s.as<Store>();
    if (store == nullptr || (step.loaded.empty() && !step.adds_atomically)) {
      return s;
    }
    std::vector<Expr> operands = store->target->operands;
    for (Expr &operand : operands) {
      operand = with_loaded(step, operand);
    }
    const Expr target = with_operands(store->target, std::move(operands)), value = with_loaded(step, store->value);
    return step.adds_atomically ? Store{target, make_node(Op::Add, value.type(), {target, value}), true}
                                : Store{target, value};
  }

  void note_loads(const Expr &e) {
    visit(e, [&](const Expr &node) {
      if (node.op() == Op::Branch) {
        // What it may not read cannot be read early.
        note_unmerged_reads(node);
        return false;
      }
      if (node.op() == Op::Load && is_in_memory(*node.array())) {
        is_mergeable(node) ? join_group(node, false) : note_unmerged_read(node);
      }
      return node->reads_memory;
    });
  }

  void note_store(const Store &store) {
    if (is_in_memory(*store.target.array())) {
      is_mergeable(store.target) ? join_group(store.target, true) : close(store.target->entity->id);
    }
  }

  /// An index as a base and a constant.
  const std::pair<Expr, int64_t> &split_index(const Expr &index) {
    auto [known, is_new] = split_indices_.try_emplace(index);
    if (is_new) {
      Linear form = linear_form(index);
      int64_t offset = std::exchange(form.constant, 0);
      known->second = {index.op() == Op::Add && form.is_written_as(index[0]) ? index[0] : form.to_expr(), offset};
    }
    return known->second;
  }

  void join_group(const Expr &access, bool is_store) {
    const auto &[base, offset] = split_index(access[0]);
    uint64_t id = access->entity->id;
    const bool adds_atomically = is_store && steps_.back().adds_atomically;
    if (Groups &old = open_[id];
        old.stored_base.defined() &&
        (old.stored_base != base || old.stored_offsets.contains(offset) || old.adds_atomically != adds_atomically)) {
      close(id);
    }
    Groups &groups = open_[id];
    auto &by_place = is_store ? groups.stores : groups.loads;
    by_place[{base->fingerprint, predicate_of(access)->fingerprint}][offset].push_back({steps_.size() - 1, access});
    if (is_store) {
      groups.stored_base = base;
      groups.adds_atomically = adds_atomically;
      groups.stored_offsets.insert(offset);
    }
  }

  void note_unmerged_read(const Expr &read) {
    auto found = open_.find(read->entity->id);
    if (found != open_.end() && found->second.stored_base.defined()) {
      close(read->entity->id);
    }
  }

  void note_unmerged_reads(const Expr &e) {
    for (const Expr &read : find_all(e, Op::Load)) {
      note_unmerged_read(read);
    }
  }

  /// Nothing in the statement merges with what is around it, and nothing that it might see or change moves past it.
  void note_obstacle(const Stmt &s) {
    visit(s, [&](const Stmt &inner) {
      switch (inner.kind()) {
      case StmtKind::Store:
        close(inner.as<Store>()->target->entity->id);
        break;
      case StmtKind::Block:
      case StmtKind::Let:
      case StmtKind::For:
      case StmtKind::If:
      case StmtKind::Allocate:
      case StmtKind::Evaluate:
      case StmtKind::AsyncCopy:
        break;
      default:
        close_all();
      }
      for_each_child(
          inner, [](const Stmt &) {},
          [&](const Expr &e) {
            e->has_effects ? close_all() : note_unmerged_reads(e);
            for (const Expr &place : find_all(e, Op::Address)) {
              close(place->entity->id);
            }
          });
      return !open_.empty();
    });
  }

  void close_all() {
    while (!open_.empty()) {
      close(open_.begin()->first);
    }
  }

  void close(uint64_t array_id) {
    auto entry = open_.extract(array_id);
    if (entry.empty()) {
      return;
    }
    for (const auto &[place, group] : entry.mapped().loads) {
      for_each_run(group, widest_access_bytes, [&](const Run &run) { merge_loads(run); });
    }
    for (const auto &[place, group] : entry.mapped().stores) {
      const Type type = group.begin()->second[0].access.type();
      const int most_bytes = entry.mapped().adds_atomically ? widest_atomic_bytes(type, gpu_) : widest_access_bytes;
      for_each_run(group, most_bytes, [&](const Run &run) { merge_stores(run); });
    }
  }

  using Run = std::vector<const std::vector<Use> *>;

  /// Loads the run just before its first use.
  void merge_loads(const Run &run) {
    if (run.size() == 1 && run[0]->size() == 1) {
      return;
    }
    Expr merged = extended(run[0]->front().access, static_cast<int>(run.size()));
    Expr variable = symbols_.variable(concat(merged->entity->name, ".loaded", merged_loads_.size()), merged.type());
    size_t first = steps_.size();
    for (size_t lane = 0; lane < run.size(); lane++) {
      for (const Use &use : *run[lane]) {
        first = std::min(first, use.step);
        steps_[use.step].loaded[use.access] = slice_lanes(variable, static_cast<int>(lane));
      }
    }
    merged_loads_.insert(variable);
    steps_[first].lets.push_back({variable, merged, {}});
  }

  /// Stores the run where its last element was stored. Each value is still computed where it was.
  void merge_stores(const Run &run) {
    if (run.size() == 1) {
      return;
    }
    const std::string &array_name = run[0]->front().access->entity->name;
    std::vector<Expr> values;
    size_t last = 0;
    // One instruction rounds a pair of floats, and is quicker than either of two that round one each.
    const bool rounds = std::ranges::all_of(run, [&](const std::vector<Use> *uses) {
      const Expr &value = steps_[uses->front().step].stmt.as<Store>()->value;
      return value.op() == Op::Cast && value.type().is_float() && value.type().bits() == 16 &&
             value[0].type() == Float(32);
    });
    for (const std::vector<Use> *uses : run) {
      Step &step = steps_[uses->front().step];
      last = std::max(last, uses->front().step);
      Expr value = rounds ? step.stmt.as<Store>()->value[0] : step.stmt.as<Store>()->value;
      if (!is_pure(value)) {
        Expr variable = symbols_.variable(concat(array_name, ".stored", uses->front().step), value.type());
        step.lets.push_back({variable, std::exchange(value, variable), {}});
      }
      values.push_back(value);
      step.stmt = {};
    }
    Expr target = extended(run[0]->front().access, static_cast<int>(run.size()));
    steps_[last].stmt = Store{target, cast(target.type(), concat_lanes(std::move(values)))};
  }

  Symbols &symbols_;
  const Generation &gpu_;
  std::vector<Step> steps_;
  /// By array id.
  std::map<uint64_t, Groups> open_;
  ExprSet merged_loads_;
  ExprMap<std::pair<Expr, int64_t>> split_indices_;
};

/// Cuts a kernel into straight-line code. Unrolled copies bind the same names side by side, so each such binding
/// gets a fresh name. Then every binding can last to the end of its piece, and any later step can use a merged load.
class Straightener {
public:
  Straightener(const Stmt &kernel, Symbols &symbols, const Generation &gpu)
      : symbols_(symbols), gpu_(gpu), written_(arrays_written(kernel)) {
    visit(kernel, [&](const Stmt &s) {
      if (const auto *let = s.as<Let>()) {
        bindings_[let->variable->entity->id]++;
      } else if (const auto *loop = s.as<For>()) {
        bindings_[loop->variable->entity->id]++;
      } else if (const auto *allocate = s.as<Allocate>()) {
        bindings_[allocate->array->id]++;
      }
      return true;
    });
  }

  Stmt merge_within(const Stmt &s) {
    Merger merger(symbols_, gpu_);
    ExprMap<Expr> outer = std::exchange(named_, {}), outer_lets = std::exchange(loaded_lets_, {});
    add(s, merger);
    named_ = std::move(outer);
    loaded_lets_ = std::move(outer_lets);
    return merger.finish();
  }

private:
  void add(const Stmt &s, Merger &merger) {
    if (!s.defined()) {
      return;
    }
    const auto *allocate = s.as<Allocate>();
    if (s.kind() == StmtKind::Block || s.kind() == StmtKind::Produce) {
      for_each_child(s, [&](const Stmt &child) { add(child, merger); });
    } else if (const auto *let = s.as<Let>()) {
      const Entity &old = *let->variable->entity;
      Expr fresh = bindings_[old.id] > 1 ? symbols_.variable(old.name, let->variable.type()) : let->variable;
      const Expr value = with_named_indices(renamed(let->value), merger);
      // The unrolled copies of a scatter each load its index. With one name for it, their targets are neighbours.
      const Expr same = reads_only_inputs(value) ? loaded_lets_.try_emplace(value, fresh).first->second : fresh;
      if (same == fresh) {
        merger.add(Let{fresh, value, {}}, true);
      }
      fresh = same;
      add_renaming(old.id, fresh->entity, let->body, merger);
    } else if (allocate != nullptr && is_free_to_keep(*allocate)) {
      const Array &old = *allocate->array;
      Allocate fresh = *allocate;
      fresh.array = bindings_[old.id] > 1 ? symbols_.array(old.name, old.type, old.role, old.memory) : fresh.array;
      fresh.body = {};
      merger.add(with_renamed_children(fresh), true);
      add_renaming(old.id, fresh.array, allocate->body, merger);
    } else {
      const Stmt step = with_named_indices(with_renamed_children(s), merger);
      merger.add(step, false);
      if (!named_.empty()) {
        const ArraySet changed = arrays_written(step);
        std::erase_if(named_, [&](const auto &entry) { return changed.contains(entry.first->entity->id); });
      }
    }
  }

  bool is_of_input(const Expr &read) const {
    return read.array()->memory == MemoryType::Global && !written_.contains(read->entity->id);
  }

  bool reads_only_inputs(const Expr &e) const {
    return e->reads_memory && !e->has_effects && !contains_op(e, Op::Call) &&
           std::ranges::all_of(find_all(e, Op::Load), [&](const Expr &read) { return is_of_input(read); });
  }

  /// An index that is loaded from an input or a register gets a variable, so that its neighbours visibly differ by
  /// constants.
  Stmt with_named_indices(const Stmt &s, Merger &merger) {
    const auto *store = s.as<Store>();
    if (store == nullptr || !always_reads_all(store->value) || !always_reads_all(store->target)) {
      return s;
    }
    return Store{with_named_indices(store->target, merger), with_named_indices(store->value, merger), store->atomic};
  }

  Expr with_named_indices(const Expr &e, Merger &merger) {
    if (!always_reads_all(e)) {
      return e;
    }
    const auto named = [&](const Expr &read) {
      if ((!is_of_input(read) && read.array()->memory != MemoryType::Register) || !is_mergeable(read)) {
        return read;
      }
      const auto [known, is_new] = named_.try_emplace(read);
      if (is_new) {
        known->second = symbols_.variable(read->entity->name + ".index", read.type());
        merger.add(Let{known->second, read, {}}, true);
      }
      return is_index_type(read.type()) ? data_mark(known->second) : known->second;
    };
    const auto in_access = [&](const Expr &access) {
      return access[0]->reads_memory ? with_operands(access, {rewrite(access[0], Op::Load, named), access[1]}) : access;
    };
    return rewrite(e, Op::Load, in_access);
  }

  void add_renaming(uint64_t id, const EntityRef &fresh, const Stmt &body, Merger &merger) {
    if (fresh->id == id) {
      add(body, merger);
      return;
    }
    names_[id] = fresh;
    uint64_t outer_mask = std::exchange(mask_, mask_ | uint64_t{1} << id % 64);
    add(body, merger);
    mask_ = outer_mask;
    names_.erase(id);
  }

  Stmt with_renamed_children(const Stmt &s) {
    return map_children(
        s, [&](const Stmt &child) { return merge_within(child); }, [&](const Expr &e) { return renamed(e); });
  }

  Expr renamed(const Expr &e) const {
    auto may_change = [&](const Expr &node) { return (node->entity_mask & mask_) != 0; };
    auto rename = [&](const Expr &node) {
      auto found = node->entity != nullptr ? names_.find(node->entity->id) : names_.end();
      return found == names_.end() ? node
                                   : make_node(node.op(), node.type(), node->operands, node->payload, found->second);
    };
    return may_change(e) ? rewrite(e, may_change, rename) : e;
  }

  Symbols &symbols_;
  const Generation &gpu_;
  ArraySet written_;
  /// The variables of the current piece for its loaded indices.
  ExprMap<Expr> named_;
  /// Those of its Lets that read only inputs, by their values.
  ExprMap<Expr> loaded_lets_;
  /// How often the kernel binds each id.
  std::unordered_map<uint64_t, int> bindings_;
  /// By the id that each replaces. `mask_` is the entity mask of those ids.
  std::unordered_map<uint64_t, EntityRef> names_;
  uint64_t mask_ = 0;
};

} // namespace

int widest_atomic_bytes(Type type, const Generation &gpu) {
  const Type element = type.element_of();
  if (gpu.has(Generation::VectorAtomics) && element.is_float() && (element.bits() == 16 || element.bits() == 32)) {
    return widest_access_bytes;
  }
  return element == Float(16) ? 4 : element.bytes();
}

void merge_accesses(Module &module) {
  module.body = map_launches(module.body, [&](Launch launch) {
    launch.body =
        Straightener(launch.body, module.program.symbols, generation_of(module.target)).merge_within(launch.body);
    return Stmt(std::move(launch));
  });
}

} // namespace sylvite::ir
