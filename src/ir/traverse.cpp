#include "ir/traverse.h"

#include <algorithm>
#include <functional>
#include <memory_resource>

#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Memory for one walk. Most walks are small, and so never reach the heap.
class Scratch {
public:
  std::pmr::memory_resource *resource() { return &resource_; }

private:
  std::array<std::byte, 2048> bytes_;
  std::pmr::monotonic_buffer_resource resource_{bytes_.data(), bytes_.size()};
};

/// Room that a walk reserves at its start, so that a small expression never makes it grow.
constexpr size_t usual_walk_nodes = 13;

/// During a walk the root keeps every node alive, so a pointer will do as a key.
struct ByStructure {
  size_t operator()(const Expr *e) const { return (*e)->fingerprint.low; }
  bool operator()(const Expr *a, const Expr *b) const { return *a == *b; }
};

/// `find` gives a node's result if there is one already, and `remember` records it.
template <class Find, class Remember>
Expr rewrite_with(const Expr &e, Callback<bool(const Expr &)> enter, Callback<Expr(const Expr &)> leave,
                  Scratch &scratch, const Find &find, const Remember &remember) {
  struct Frame {
    const Expr *node;
    /// Where its operands' results start.
    size_t first;
  };
  std::pmr::vector<Frame> frames(scratch.resource());
  // They point into `e` or at what was remembered, which saves counting references.
  std::pmr::vector<const Expr *> results(scratch.resource());
  frames.reserve(usual_walk_nodes);
  results.reserve(usual_walk_nodes);
  auto start = [&](const Expr &node) {
    if (const Expr *known = find(node)) {
      results.push_back(known);
    } else if (enter(node)) {
      frames.push_back({&node, results.size()});
    } else {
      results.push_back(&node);
    }
  };
  start(e);
  while (!frames.empty()) {
    const Expr &node = *frames.back().node;
    size_t first = frames.back().first;
    std::span<const Expr *const> found = std::span(results).subspan(first);
    if (found.size() < node->operands.size()) {
      start(node[found.size()]);
      continue;
    }
    Expr rebuilt;
    if (!std::ranges::equal(found, node->operands, [](const Expr *a, const Expr &b) { return *a == b; })) {
      std::vector<Expr> operands;
      operands.reserve(found.size());
      for (const Expr *operand : found) {
        operands.push_back(*operand);
      }
      rebuilt = with_operands(node, std::move(operands));
    }
    results.resize(first);
    results.push_back(remember(node, leave(rebuilt.defined() ? rebuilt : node)));
    frames.pop_back();
  }
  return *results[0];
}

} // namespace

void visit(const Expr &e, Callback<bool(const Expr &)> enter) {
  if (!enter(e) || e->operands.empty()) {
    return;
  }
  Scratch scratch;
  std::pmr::unordered_set<const Expr *, ByStructure, ByStructure> seen(usual_walk_nodes, scratch.resource());
  std::pmr::vector<const Expr *> waiting(scratch.resource());
  waiting.reserve(usual_walk_nodes);
  auto add_operands = [&](const Expr &node) {
    for (size_t i = node->operands.size(); i-- > 0;) {
      waiting.push_back(&node[i]);
    }
  };
  add_operands(e);
  while (!waiting.empty()) {
    const Expr *next = waiting.back();
    waiting.pop_back();
    if (seen.insert(next).second && enter(*next)) {
      add_operands(*next);
    }
  }
}

std::vector<Expr> find_all(const Expr &e, Op op) {
  std::vector<Expr> found;
  if (contains_op(e, op)) {
    visit(e, [&](const Expr &node) {
      if (node.op() == op) {
        found.push_back(node);
      }
      return contains_op(node, op);
    });
  }
  return found;
}

Expr rewrite(const Expr &e, Callback<bool(const Expr &)> enter, Callback<Expr(const Expr &)> leave,
             ExprMap<Expr> *done) {
  Scratch scratch;
  auto result_at = [](const auto &map, auto place) { return place == map.end() ? nullptr : &place->second; };
  if (done != nullptr) {
    return rewrite_with(
        e, enter, leave, scratch, [&](const Expr &node) { return result_at(*done, done->find(node)); },
        [&](const Expr &node, Expr &&result) { return &done->try_emplace(node, std::move(result)).first->second; });
  }
  std::pmr::unordered_map<const Expr *, Expr, ByStructure, ByStructure> local(usual_walk_nodes, scratch.resource());
  return rewrite_with(
      e, enter, leave, scratch, [&](const Expr &node) { return result_at(local, local.find(&node)); },
      [&](const Expr &node, Expr &&result) { return &local.try_emplace(&node, std::move(result)).first->second; });
}

namespace {

Expr rewrite_op(const Expr &e, Op op, Callback<Expr(const Expr &)> leave, ExprMap<Expr> *done) {
  if (!contains_op(e, op)) {
    return e;
  }
  return rewrite(
      e, [&](const Expr &node) { return contains_op(node, op); },
      [&](const Expr &node) { return node.op() == op ? leave(node) : node; }, done);
}

/// The union of the entity masks of many variables. It stops once it is full, so a long list costs no more.
template <class Items, class VariableOf>
uint64_t mask_of_all(const Items &items, const VariableOf &variable_of) {
  uint64_t mask = 0;
  for (auto item = items.begin(); item != items.end() && ~mask != 0; ++item) {
    mask |= variable_of(*item)->entity_mask;
  }
  return mask;
}

class Substitution {
public:
  explicit Substitution(const ExprMap<Expr> &values)
      : values_(values), mask_(mask_of_all(values, [](const auto &entry) -> const Expr & { return entry.first; })) {}

  Expr operator()(const Expr &e, ExprMap<Expr> *done) const {
    auto may_change = [&](const Expr &node) { return (node->entity_mask & mask_) != 0; };
    auto replace = [&](const Expr &node) {
      auto found = node.op() == Op::Variable ? values_.find(node) : values_.end();
      return found == values_.end() ? node : found->second;
    };
    return may_change(e) ? rewrite(e, may_change, replace, done) : e;
  }

private:
  const ExprMap<Expr> &values_;
  uint64_t mask_;
};

bool uses_matching(const Expr &e, uint64_t mask, Callback<bool(const Expr &)> matches) {
  bool found = false;
  if ((e->entity_mask & mask) != 0) {
    visit(e, [&](const Expr &node) {
      found = found || (node.op() == Op::Variable && matches(node));
      return !found && (node->entity_mask & mask) != 0;
    });
  }
  return found;
}

// Each statement's expressions and children, in order. `node` may be const or not.
template <class T, class OnField>
void fields(T &node, OnField &&field) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Block>) {
    for (auto &s : node.stmts) {
      field(s);
    }
  } else if constexpr (std::is_same_v<Plain, Let>) {
    field(node.value), field(node.body);
  } else if constexpr (std::is_same_v<Plain, For>) {
    field(node.extent), field(node.body);
  } else if constexpr (std::is_same_v<Plain, If>) {
    field(node.condition), field(node.then_case), field(node.else_case);
  } else if constexpr (std::is_same_v<Plain, Store>) {
    field(node.value), field(node.target);
  } else if constexpr (std::is_same_v<Plain, Allocate>) {
    for (auto &dimension : node.layout.dimensions) {
      field(dimension.extent), field(dimension.stride);
    }
    field(node.offset), field(node.borrowed), field(node.body);
  } else if constexpr (std::is_same_v<Plain, Produce> || std::is_same_v<Plain, Realize> ||
                       std::is_same_v<Plain, TileMatmul>) {
    field(node.body);
  } else if constexpr (std::is_same_v<Plain, Assert>) {
    field(node.condition);
    for (auto &part : node.message) {
      field(part);
    }
  } else if constexpr (std::is_same_v<Plain, Evaluate>) {
    field(node.value);
  } else if constexpr (std::is_same_v<Plain, Launch>) {
    for (size_t axis = 0; axis < 3; axis++) {
      field(node.blocks[axis].extent), field(node.threads[axis].extent);
    }
    for (auto &map : node.tensor_maps) {
      field(map.base);
      for (size_t d = 0; d < map.extents.size(); d++) {
        field(map.extents[d]), field(map.strides[d]);
      }
    }
    field(node.shared_bytes), field(node.checks), field(node.body);
  } else if constexpr (std::is_same_v<Plain, Instruction>) {
    for (auto &operand : node.operands) {
      field(operand.value);
    }
  } else if constexpr (std::is_same_v<Plain, RingStep>) {
    field(node.step);
  } else if constexpr (std::is_same_v<Plain, Barrier>) {
    field(node.number);
  } else if constexpr (std::is_same_v<Plain, AsyncCopy>) {
    field(node.destination), field(node.source), field(node.source_bytes);
  }
}

template <class... Kinds, class OnNode>
void dispatch_among(const Stmt &s, OnNode &on_node) {
  bool known = ((s.kind() == Kinds::stmt_kind && (on_node(*s.as<Kinds>()), true)) || ...);
  internal_check(known, "a statement of an unknown kind");
}

template <class OnNode>
void dispatch(const Stmt &s, OnNode &&on_node) {
  if (s.defined()) {
    dispatch_among<Block, Let, For, If, Store, Allocate, Realize, Produce, TileMatmul, Assert, Evaluate, Launch,
                   Barrier, AsyncCopy, Commit, Wait, RingStep, Instruction>(s, on_node);
  }
}

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

} // namespace

Expr rewrite(const Expr &e, Op op, Callback<Expr(const Expr &)> leave) {
  return rewrite_op(e, op, leave, nullptr);
}

Stmt rewrite(const Stmt &s, Op op, Callback<Expr(const Expr &)> leave) {
  ExprMap<Expr> done;
  return map_exprs(s, [&](const Expr &e) { return rewrite_op(e, op, leave, &done); });
}

Expr without(const Expr &e, Op mark) {
  return rewrite(e, mark, [](const Expr &marked) { return marked[0]; });
}

Expr substitute(const Expr &e, const ExprMap<Expr> &values) {
  return Substitution(values)(e, nullptr);
}

Stmt substitute(const Stmt &s, const ExprMap<Expr> &values) {
  Substitution substitution(values);
  ExprMap<Expr> done;
  return map_exprs(s, [&](const Expr &e) { return substitution(e, &done); });
}

bool uses_variable(const Expr &e, const Expr &variable) {
  return uses_matching(e, variable->entity_mask, [&](const Expr &node) { return node == variable; });
}

bool uses_variable(const Stmt &s, const Expr &variable) {
  bool found = false;
  visit(s, [&](const Stmt &inner) {
    for_each_child(inner, [](const Stmt &) {}, [&](const Expr &e) { found = found || uses_variable(e, variable); });
    return !found;
  });
  return found;
}

bool uses_any(const Expr &e, const ExprSet &variables) {
  uint64_t mask = mask_of_all(variables, std::identity());
  return uses_matching(e, mask, [&](const Expr &node) { return variables.contains(node); });
}

bool uses_only(const Expr &e, const ExprSet &variables) {
  return std::ranges::all_of(find_all(e, Op::Variable), [&](const Expr &each) { return variables.contains(each); });
}

void for_each_child(const Stmt &s, Callback<void(const Stmt &)> on_stmt, Callback<void(const Expr &)> on_expr) {
  Overloaded field{[&](const Stmt &child) { child.defined() ? on_stmt(child) : void(); },
                   [&](const Expr &e) { e.defined() ? on_expr(e) : void(); }};
  dispatch(s, [&](const auto &node) { fields(node, field); });
}

void for_each_child(const Stmt &s, Callback<void(const Stmt &)> on_stmt) {
  for_each_child(s, on_stmt, [](const Expr &) {});
}

Stmt map_children(const Stmt &s, Callback<Stmt(const Stmt &)> on_stmt, Callback<Expr(const Expr &)> on_expr) {
  bool changed = false;
  Overloaded field{[&](Stmt &child) {
                     if (child.defined()) {
                       Stmt next = on_stmt(child);
                       changed = changed || !next.same_as(child);
                       child = std::move(next);
                     }
                   },
                   [&](Expr &e) {
                     if (e.defined()) {
                       Expr next = on_expr(e);
                       changed = changed || next != e;
                       e = std::move(next);
                     }
                   }};
  Stmt result = s;
  dispatch(s, [&](auto node) {
    fields(node, field);
    if constexpr (std::is_same_v<decltype(node), Block>) {
      result = changed ? block(std::move(node.stmts)) : s;
    } else if (changed) {
      result = std::move(node);
    }
  });
  return result;
}

Stmt map_children(const Stmt &s, Callback<Stmt(const Stmt &)> on_stmt) {
  return map_children(s, on_stmt, [](const Expr &e) { return e; });
}

void visit(const Stmt &s, Callback<bool(const Stmt &)> enter) {
  if (s.defined() && enter(s)) {
    for_each_child(s, [&](const Stmt &child) { visit(child, enter); });
  }
}

bool contains(const Stmt &s, Callback<bool(const Stmt &)> matches) {
  bool found = false;
  visit(s, [&](const Stmt &inner) {
    found = found || matches(inner);
    return !found;
  });
  return found;
}

bool contains(const Stmt &s, StmtKind kind) {
  return contains(s, [&](const Stmt &inner) { return inner.kind() == kind; });
}

bool contains(const Stmt &s, LoopKind kind) {
  return contains(s, [&](const Stmt &inner) { return inner.as<For>() != nullptr && inner.as<For>()->kind == kind; });
}

void for_each_expr(const Stmt &s, Callback<void(const Expr &)> on_expr) {
  for_each_child(s, [&](const Stmt &child) { for_each_expr(child, on_expr); }, on_expr);
}

Stmt map_exprs(const Stmt &s, Callback<Expr(const Expr &)> on_expr) {
  return map_children(s, [&](const Stmt &child) { return map_exprs(child, on_expr); }, on_expr);
}

Stmt map_launches(const Stmt &s, Callback<Stmt(const Launch &)> on_launch) {
  if (const auto *launch = s.as<Launch>()) {
    return on_launch(*launch);
  }
  return map_children(s, [&](const Stmt &child) { return map_launches(child, on_launch); });
}

} // namespace sylvite::ir
