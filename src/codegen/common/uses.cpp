#include "codegen/common/uses.h"

#include "codegen/host/release_early.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

class UseFinder {
public:
  void walk(const Stmt &s) {
    if (!s.defined() || released_array(s)) {
      return;
    }
    if (const auto *store = s.as<Store>()) {
      note_access(store->target, {.reads = store->atomic, .writes = true});
      walk(store->value);
    } else if (const auto *copy = s.as<AsyncCopy>()) {
      note_access(copy->destination, {.writes = true});
      note_access(copy->source, {.reads = true});
      walk(copy->source_bytes);
    } else if (const auto *launch = s.as<Launch>()) {
      walk_launch(*launch);
    } else {
      note_binding(s);
      for_each_child(s, [&](const Stmt &child) { walk(child); }, [&](const Expr &e) { walk(e); });
    }
  }

  void walk_kernel(const Launch &launch) {
    for (int axis = 0; axis < 3; axis++) {
      for (const Expr &variable : {launch.blocks[axis].variable, launch.threads[axis].variable}) {
        if (variable.defined()) {
          bound_.insert(variable);
        }
      }
    }
    for (const TensorMap &map : launch.tensor_maps) {
      bound_.insert(map.variable);
    }
    on_device_ = true;
    walk(launch.body);
    on_device_ = false;
  }

  void walk_checks(const Stmt &checks) {
    in_checks_ = true;
    walk(checks);
    in_checks_ = false;
  }

  Uses result() const {
    Uses uses;
    for (const Expr &value : values_) {
      if (!bound_.contains(value)) {
        uses.values.push_back(value);
      }
    }
    for (const ArrayUse &use : arrays_) {
      (allocated_.contains(use.array->id) ? uses.local_arrays : uses.arrays).push_back(use);
    }
    return uses;
  }

private:
  void note_binding(const Stmt &s) {
    if (const auto *let = s.as<Let>()) {
      bound_.insert(let->variable);
    } else if (const auto *loop = s.as<For>()) {
      bound_.insert(loop->variable);
    } else if (const auto *allocate = s.as<Allocate>()) {
      allocated_.insert(allocate->array->id);
    }
  }

  void walk_launch(const Launch &launch) {
    for (int axis = 0; axis < 3; axis++) {
      walk(launch.blocks[axis].extent);
      walk(launch.threads[axis].extent);
    }
    walk(launch.shared_bytes);
    for (const TensorMap &map : launch.tensor_maps) {
      in_checks_ = true;
      note_access(map.base, {.reads = !map.is_written, .writes = map.is_written});
      in_checks_ = false;
      for (size_t d = 0; d < map.extents.size(); d++) {
        walk(map.extents[d]);
        walk(map.strides[d]);
      }
    }
    walk_kernel(launch);
    walk_checks(launch.checks);
  }

  void walk(const Expr &e) {
    if (!e.defined() || e.op() == Op::Constant ||
        !seen_[on_device_        ? 2
               : in_device_call_ ? 3
               : in_checks_      ? 1
                                 : 0]
             .insert(e)
             .second) {
      return;
    }
    if (e.op() == Op::Variable || e.op() == Op::Builtin) {
      if (listed_.insert(e).second) {
        values_.push_back(e);
      }
    } else if (intrinsic_of(e) == Intrinsic::DeviceAddress) {
      const bool was_in_checks = std::exchange(in_checks_, true);
      note_access(e[0], {.reads = true, .writes = is_true(e[1])});
      in_checks_ = was_in_checks;
    } else if (e.op() == Op::Load || e.op() == Op::Address) {
      // Whoever gets an address may write through it.
      note_access(e, {.reads = true, .writes = e.op() == Op::Address && !in_checks_});
    } else if (intrinsic_of(e) == Intrinsic::DeviceExternCall) {
      in_device_call_ = true;
      walk_operands(e);
      in_device_call_ = false;
    } else {
      walk_operands(e);
    }
  }

  void walk_operands(const Expr &e) {
    for (const Expr &operand : e->operands) {
      walk(operand);
    }
  }

  void note_access(const Expr &access, ArrayUse::Side how) {
    auto [position, is_new] = positions_.try_emplace(access->entity->id, arrays_.size());
    if (is_new) {
      arrays_.push_back({access.array(), {}, {}});
    }
    ArrayUse &use = arrays_[position->second];
    ArrayUse::Side &side =
        on_device_ || ((in_checks_ || in_device_call_) && access.op() == Op::Address) ? use.device : use.host;
    side.reads |= how.reads;
    side.writes |= how.writes && use.array->role != Array::Role::Input;
    walk_operands(access);
  }

  bool on_device_ = false, in_checks_ = false, in_device_call_ = false;
  /// On the host, in a launch's checks, in kernels, and in the call of an extern stage on the GPU.
  std::array<ExprSet, 4> seen_;
  ExprSet bound_, listed_;
  std::vector<Expr> values_;
  std::vector<ArrayUse> arrays_;
  std::unordered_map<uint64_t, size_t> positions_;
  std::unordered_set<uint64_t> allocated_;
};

} // namespace

Uses find_uses(const Stmt &s) {
  UseFinder finder;
  finder.walk(s);
  return finder.result();
}

Uses find_kernel_uses(const Launch &launch) {
  UseFinder finder;
  finder.walk_kernel(launch);
  return finder.result();
}

Uses find_check_uses(const Stmt &checks) {
  UseFinder finder;
  finder.walk_checks(checks);
  return finder.result();
}

} // namespace sylvite::ir
