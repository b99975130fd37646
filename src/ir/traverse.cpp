#include "ir/traverse.h"

#include "ir/build.h"

namespace sylvite::ir {

void visit(const Expr &e, Callback<bool(const Expr &)> enter) {
  ExprSet seen;
  for (std::vector<const Expr *> waiting{&e}; !waiting.empty();) {
    const Expr &next = *waiting.back();
    waiting.pop_back();
    if (seen.insert(next).second && enter(next)) {
      for (size_t i = next->operands.size(); i-- > 0;) {
        waiting.push_back(&next[i]);
      }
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
  struct Frame {
    const Expr *node;
    std::vector<Expr> operands;
  };
  ExprMap<Expr> local;
  ExprMap<Expr> &results = done != nullptr ? *done : local;
  // The first frame only receives the result.
  std::vector<Frame> frames(1);
  auto start = [&](const Expr &node) {
    if (auto known = results.find(node); known != results.end()) {
      frames.back().operands.push_back(known->second);
    } else if (!enter(node)) {
      frames.back().operands.push_back(node);
    } else {
      frames.push_back({&node, {}});
      frames.back().operands.reserve(node->operands.size());
    }
  };
  start(e);
  while (frames.size() > 1) {
    const Expr &node = *frames.back().node;
    if (size_t next = frames.back().operands.size(); next < node->operands.size()) {
      start(node[next]);
      continue;
    }
    Expr result = leave(with_operands(node, std::move(frames.back().operands)));
    results.emplace(node, result);
    frames.pop_back();
    frames.back().operands.push_back(std::move(result));
  }
  return frames[0].operands[0];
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

class Substitution {
public:
  explicit Substitution(const ExprMap<Expr> &values) : values_(values) {
    for (const auto &[variable, value] : values) {
      mask_ |= variable->entity_mask;
    }
  }

  Expr operator()(const Expr &e) {
    auto may_change = [&](const Expr &node) { return (node->entity_mask & mask_) != 0; };
    auto replace = [&](const Expr &node) {
      auto found = node.op() == Op::Variable ? values_.find(node) : values_.end();
      return found == values_.end() ? node : found->second;
    };
    return may_change(e) ? rewrite(e, may_change, replace, &done_) : e;
  }

private:
  const ExprMap<Expr> &values_;
  uint64_t mask_ = 0;
  ExprMap<Expr> done_;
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
    field(node.offset), field(node.body);
  } else if constexpr (std::is_same_v<Plain, Produce> || std::is_same_v<Plain, Realize>) {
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
    dispatch_among<Block, Let, For, If, Store, Allocate, Realize, Produce, Assert, Evaluate, Launch, Barrier, AsyncCopy,
                   Commit, Wait, RingStep, Instruction>(s, on_node);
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
  return Substitution(values)(e);
}

Stmt substitute(const Stmt &s, const ExprMap<Expr> &values) {
  Substitution substitution(values);
  return map_exprs(s, [&](const Expr &e) { return substitution(e); });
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
  uint64_t mask = 0;
  for (auto variable = variables.begin(); variable != variables.end() && ~mask != 0; ++variable) {
    mask |= (*variable)->entity_mask;
  }
  return uses_matching(e, mask, [&](const Expr &node) { return variables.contains(node); });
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

bool contains(const Stmt &s, StmtKind kind) {
  bool found = false;
  visit(s, [&](const Stmt &inner) {
    found = found || inner.kind() == kind;
    return !found;
  });
  return found;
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
