#include "lower/nest/stage_body.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

struct PartialValue {
  /// Undefined if the value never is.
  Expr value;
  Expr is_defined;
};

/// An operation on an undefined value is undefined, except that a select is defined when the arm that it takes is.
PartialValue split_undefined(const Expr &e, ExprMap<PartialValue> &done) {
  if (!contains_op(e, Op::Undefined)) {
    return {e, boolean(true)};
  }
  if (auto known = done.find(e); known != done.end()) {
    return known->second;
  }
  std::vector<PartialValue> parts;
  parts.reserve(e->operands.size());
  for (const Expr &operand : e->operands) {
    parts.push_back(split_undefined(operand, done));
  }
  PartialValue result{{}, boolean(false)};
  auto has_value = [](const PartialValue &part) { return part.value.defined(); };
  if (e.op() == Op::Select && has_value(parts[0])) {
    Expr is_defined = parts[0].is_defined && select(parts[0].value, parts[1].is_defined, parts[2].is_defined);
    if (has_value(parts[1]) && has_value(parts[2])) {
      result = {select(parts[0].value, parts[1].value, parts[2].value), is_defined};
    } else {
      result = {parts[has_value(parts[1]) ? 1 : 2].value, is_defined};
    }
  } else if (e.op() != Op::Undefined && std::ranges::all_of(parts, has_value)) {
    std::vector<Expr> operands;
    result.is_defined = boolean(true);
    for (const PartialValue &part : parts) {
      operands.push_back(part.value);
      result.is_defined = result.is_defined && part.is_defined;
    }
    result.value = with_operands(e, std::move(operands));
  }
  return done[e] = result;
}

} // namespace

Stmt make_stores(const std::vector<ArrayRef> &arrays, const std::vector<Expr> &coordinates,
                 const std::vector<Expr> &values, bool atomic, Symbols &symbols) {
  std::vector<std::pair<Expr, Expr>> lets;
  auto reads_own = [&](const Expr &e) {
    return std::ranges::any_of(find_all(e, Op::Load), [&](const Expr &read) {
      return std::ranges::find(arrays, read.array()) != arrays.end();
    });
  };
  auto bound = [&](const Expr &e) {
    return lets.emplace_back(symbols.variable(arrays[0]->name + ".next", e.type()), e).first;
  };
  // One element's store must not change what the next one computes. Atomic elements are independent of each other.
  auto pinned = [&](const Expr &e) {
    return values.size() == 1 || atomic || !(e->has_effects || reads_own(e)) ? e : bound(e);
  };

  ExprMap<PartialValue> done;
  std::vector<Stmt> stores;
  auto store_point = [&](std::span<const Expr> at, size_t first_value) {
    std::vector<Expr> point;
    Expr point_is_defined = boolean(true);
    for (const Expr &coordinate : at) {
      PartialValue part = split_undefined(coordinate, done);
      if (!part.value.defined()) {
        return;
      }
      point.push_back(part.value);
      point_is_defined = point_is_defined && part.is_defined;
    }
    // Bounds inference must still see the coordinates, so a pinned one is read through its Let.
    std::vector<Expr> targets;
    targets.reserve(point.size());
    for (const Expr &coordinate : point) {
      // An atomic's old value is known by being equal to its target, so no pass may get two copies of a read in it.
      const bool is_shared = atomic && coordinate->reads_memory;
      targets.push_back(is_shared ? bound(coordinate) : reads_own(coordinate) ? pinned(coordinate) : coordinate);
    }
    auto at_target = [&](const Expr &read) {
      const bool is_old_value =
          std::ranges::count(arrays, read.array()) > 0 && std::ranges::equal(indices_of(read), point);
      return is_old_value ? with_indices(read, targets) : read;
    };
    for (size_t i = 0; i < arrays.size(); i++) {
      PartialValue part = split_undefined(values[first_value + i], done);
      if (part.value.defined()) {
        Expr condition = pinned(point_is_defined && part.is_defined);
        Expr value = atomic ? rewrite(part.value, Op::Load, at_target) : pinned(part.value);
        stores.push_back(guarded(condition, Store{load(arrays[i], targets), value, atomic}));
      } else {
        stores.emplace_back(Evaluate{address(arrays[i], point)});
      }
    }
  };
  store_point(coordinates, 0);
  // The further points of a scatter.
  for (size_t i = arrays.size(); i < values.size(); i += arrays.size() + 1) {
    store_point(indices_of(values[i]), i + 1);
  }
  Stmt body = block(std::move(stores));
  for (size_t i = lets.size(); i-- > 0;) {
    body = Let{lets[i].first, lets[i].second, body};
  }
  return body;
}

} // namespace sylvite::ir
