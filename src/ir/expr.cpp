#include "ir/expr.h"

#include <algorithm>
#include <bit>
#include <exception>

#include "ir/fingerprint.h"
#include "ir/interrupt.h"
#include "ir/support.h"

namespace sylvite::ir {

namespace {

/// What the outermost ~Node on this thread still has to release.
thread_local std::vector<std::shared_ptr<const void>> *pending_releases = nullptr;

} // namespace

Node::~Node() {
  // A shallow node may recurse. An entity may hold expressions of its own, so it never does.
  constexpr int deepest_recursion = 32; // Fits the smallest stack that a caller's thread may have.
  if (depth <= deepest_recursion) {
    operands.clear();
    if (entity.use_count() != 1) {
      return;
    }
  }
  std::vector<std::shared_ptr<const void>> queue;
  bool outermost = pending_releases == nullptr;
  if (outermost) {
    pending_releases = &queue;
  }
  for (const Expr &operand : operands) {
    pending_releases->push_back(operand.node());
  }
  operands.clear();
  pending_releases->push_back(std::move(entity));
  if (outermost) {
    while (!queue.empty()) {
      std::shared_ptr<const void> next = std::move(queue.back());
      queue.pop_back();
    }
    pending_releases = nullptr;
  }
}

Expr::Expr(int value) : Expr(make_node(Op::Constant, Int(32), {}, static_cast<uint64_t>(int64_t{value}))) {}

ArrayRef Expr::array() const {
  return std::static_pointer_cast<const Array>(node_->entity);
}

namespace {

Expr new_node(Op op, Type type, std::vector<Expr> operands, uint64_t payload, EntityRef entity, bool strict) {
  // Every long pass makes nodes, so this is where they all notice.
  if (is_interrupted() && std::uncaught_exceptions() == 0) {
    throw Interrupted();
  }
  auto node = std::make_shared<Node>();
  node->op = op;
  node->type = type;
  node->strict = strict;
  node->payload = payload;
  node->reads_memory = op == Op::Load || op == Op::Reference;
  node->has_effects = op == Op::Print || op == Op::Require || (op == Op::Call && payload != 0);
  node->op_mask = uint64_t{1} << static_cast<int>(op);

  if (entity) {
    node->entity_mask = uint64_t{1} << entity->id % 64;
    node->newest_variable = op == Op::Variable ? entity->id : 0;
  }
  for (const Expr &operand : operands) {
    internal_check(operand.defined(), "an expression has an undefined operand");
    node->reads_memory |= operand->reads_memory;
    node->has_effects |= operand->has_effects;
    node->depth = std::max(node->depth, operand->depth + 1);
    node->op_mask |= operand->op_mask;
    node->entity_mask |= operand->entity_mask;
    node->newest_variable = std::max(node->newest_variable, operand->newest_variable);
  }
  node->fingerprint = fingerprint_of(op, type, strict, payload, entity.get(), operands);
  // Passes recurse, and this is what their stack is sure to hold.
  if (constexpr uint32_t deepest = 250'000; node->depth > deepest) {
    user_error("An expression is nested past the limit of ", deepest, " operations, each the operand of the next. ",
               "Loop with an RDom, or give some of the Funcs that are inlined into it compute_root().");
  }
  node->entity = std::move(entity);
  node->operands = std::move(operands);
  return Expr(std::move(node));
}

/// The constants from 0 on. They are never freed, since static destructors may still make expressions.
const Expr *first_constants(Type type, uint64_t count) {
  auto *constants = new Expr[count];
  for (uint64_t value = 0; value < count; value++) {
    constants[value] = new_node(Op::Constant, type, {}, value, nullptr, false);
  }
  return constants;
}

} // namespace

Expr make_node(Op op, Type type, std::vector<Expr> operands, uint64_t payload, EntityRef entity, bool strict) {
  // Index arithmetic asks for the same few constants over and over.
  constexpr uint64_t shared_integers = 1025;
  if (op == Op::Constant && !strict) {
    if (type == Int(32) && payload < shared_integers) {
      static const Expr *const integers = first_constants(type, shared_integers);
      return integers[payload];
    }
    if (type == Bool() && payload < 2) {
      static const Expr *const booleans = first_constants(type, 2);
      return booleans[payload];
    }
  }
  return new_node(op, type, std::move(operands), payload, std::move(entity), strict);
}

Expr with_operands(const Expr &e, std::vector<Expr> operands) {
  if (operands == e->operands) {
    return e;
  }
  return make_node(e.op(), e.type(), std::move(operands), e->payload, e->entity, e->strict);
}

uint64_t id_of_text(const std::string &text) {
  return fingerprint_of(text).low;
}

Expr Symbols::variable(std::string name, Type type) {
  return make_node(Op::Variable, type, {}, 0, std::make_shared<Entity>(std::move(name), next_id()));
}

ArrayRef Symbols::array(std::string name, Type type, Array::Role role, MemoryType memory) {
  return std::make_shared<Array>(std::move(name), next_id(), type, role, memory);
}

} // namespace sylvite::ir
