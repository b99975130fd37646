#include "ir/verify.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

template <class Subject>
void require(bool holds, const Subject &subject, const char *fault) {
  if (!holds) {
    internal_error("ill-formed IR, ", fault, ": ", subject);
  }
}

bool all_have_type(std::span<const Expr> operands, Type type) {
  return std::all_of(operands.begin(), operands.end(), [&](const Expr &e) { return e.type() == type; });
}

bool has_valid_types(const Expr &e) {
  Type type = e.type();
  std::span<const Expr> operands = e->operands;
  size_t count = operands.size();
  switch (e.op()) {
  case Op::Constant:
    return count == 0 && type.is_scalar();
  case Op::Add:
  case Op::Sub:
  case Op::Mul:
  case Op::Div:
  case Op::Mod:
  case Op::Min:
  case Op::Max:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    return count == 2 && all_have_type(operands, type);
  case Op::BitAnd:
  case Op::BitOr:
  case Op::BitXor:
  case Op::ShiftLeft:
  case Op::ShiftRight:
    return count == 2 && all_have_type(operands, type) && type.is_int_or_uint();
  case Op::Equal:
  case Op::NotEqual:
  case Op::Less:
  case Op::LessEqual:
    return count == 2 && e[0].type() == e[1].type() && type == Bool(e[0].type().lanes());
  case Op::And:
  case Op::Or:
  case Op::Not:
    return count == (e.op() == Op::Not ? 1U : 2U) && all_have_type(operands, type) && type.is_bool();
  case Op::Select:
  case Op::Branch:
    return count == 3 && (e[0].type() == Bool() || e[0].type() == Bool(type.lanes())) &&
           all_have_type(operands.subspan(1), type);
  case Op::Likely:
    return count == 1 && e[0].type() == type;
  case Op::Print:
    return count >= 1 && e[0].type() == type;
  case Op::Require:
    return count >= 2 && e[0].type().is_bool() && e[1].type() == type;
  case Op::Math:
    return count >= 1 && all_have_type(operands, e[0].type()) && e[0].type().lanes() == type.lanes();
  case Op::Cast:
    return count == 1 && e[0].type().lanes() == type.lanes();
  case Op::Reinterpret:
    return count == 1 && e[0].type().bits() * e[0].type().lanes() == type.bits() * type.lanes();
  case Op::Ramp:
  case Op::Broadcast:
    return count == (e.op() == Op::Ramp ? 2U : 1U) && all_have_type(operands, e[0].type()) &&
           e[0].type().element_of() == type.element_of() && type.lanes() % e[0].type().lanes() == 0;
  case Op::Concat: {
    int lanes = 0;
    for (const Expr &part : operands) {
      lanes += part.type().element_of() == type.element_of() ? part.type().lanes() : type.lanes() + 1;
    }
    return lanes == type.lanes();
  }
  case Op::Slice:
    return count == 1 && e[0].type().element_of() == type.element_of() &&
           static_cast<int>(e->payload) + type.lanes() <= e[0].type().lanes();
  case Op::Load:
    return count >= 1 && predicate_of(e).type() == Bool(type.lanes()) && e.array()->type == type.element_of();
  default:
    return true;
  }
}

class Verifier {
public:
  explicit Verifier(Bindings bindings) : bound_(std::move(bindings)) {}

  void check(const Stmt &s) {
    if (!s.defined()) {
      return;
    }
    check_own_fields(s);
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { check(e); });
    if (const auto *let = s.as<Let>()) {
      check_with({let->variable}, let->body);
    } else if (const auto *loop = s.as<For>()) {
      bool was_in_kernel = std::exchange(in_kernel_, in_kernel_ || loop->kind >= LoopKind::GPUBlock);
      check_with({loop->variable}, loop->body);
      in_kernel_ = was_in_kernel;
    } else if (const auto *allocate = s.as<Allocate>()) {
      const Array &array = *allocate->array;
      const bool is_sized = !bound_.unsized.contains(array.id);
      require(!is_sized || array.memory != MemoryType::Auto, array.name, "an allocation has no memory type");
      const size_t dimensions = is_sized ? allocate->layout.dimensions.size() : bound_.unsized.at(array.id);
      require(bound_.arrays.emplace(array.id, dimensions).second, array.name,
              "an array is allocated inside its own allocation");
      check(allocate->body);
      bound_.arrays.erase(array.id);
    } else if (const auto *launch = s.as<Launch>()) {
      check_launch(*launch);
    } else {
      for_each_child(s, [&](const Stmt &child) { check(child); });
    }
  }

private:
  void check_launch(const Launch &launch) {
    require(!in_kernel_, launch.name, "a kernel is launched inside a kernel");
    check(launch.checks);
    std::vector<Expr> ids;
    for (const auto &axes : {launch.blocks, launch.threads}) {
      for (const Launch::Axis &axis : axes) {
        if (axis.variable.defined()) {
          ids.push_back(axis.variable);
        }
      }
    }
    for (const TensorMap &map : launch.tensor_maps) {
      ids.push_back(map.variable);
    }
    in_kernel_ = in_launch_ = true;
    check_with(ids, launch.body);
    in_kernel_ = in_launch_ = false;
  }

  void check_with(const std::vector<Expr> &variables, const Stmt &body) {
    for (const Expr &variable : variables) {
      require(variable.op() == Op::Variable, variable, "what is bound is not a variable");
      require(bound_.variables.insert(variable).second, variable, "a variable is bound inside its own binding");
    }
    check(body);
    for (const Expr &variable : variables) {
      bound_.variables.erase(variable);
    }
  }

  void check_own_fields(const Stmt &s) const {
    if (const auto *let = s.as<Let>()) {
      require(let->variable.type() == let->value.type(), let->variable, "a Let's value has another type");
    } else if (const auto *loop = s.as<For>()) {
      require(loop->variable.type() == Int(32) && loop->extent.type() == Int(32), loop->variable,
              "a loop does not count in int32");
    } else if (const auto *branch = s.as<If>()) {
      require(branch->condition.type() == Bool(), branch->condition, "a condition is not a scalar bool");
    } else if (const auto *store = s.as<Store>()) {
      require(store->target.op() == Op::Load, store->target, "a store's target is not a load");
      require(store->target.type() == store->value.type(), s, "a store's value has another type");
    } else if (const auto *assertion = s.as<Assert>()) {
      require(assertion->condition.type() == Bool(), s, "a condition is not a scalar bool");
      require(!in_launch_, s, "an assertion is inside a kernel");
    } else if (const auto *copy = s.as<AsyncCopy>()) {
      require(copy->destination.op() == Op::Address && copy->source.op() == Op::Address, s,
              "a copy is not between addresses");
      require(copy->bytes == 4 || copy->bytes == 8 || copy->bytes == 16, s, "a copy is not of 4, 8 or 16 bytes");
    }
    StmtKind kind = s.kind();
    if (kind == StmtKind::Barrier || kind == StmtKind::AsyncCopy || kind == StmtKind::Commit ||
        kind == StmtKind::Wait || kind == StmtKind::Instruction) {
      require(in_kernel_, s, "a GPU statement is outside any kernel");
    }
  }

  void check(const Expr &e) const {
    visit(e, [&](const Expr &node) {
      require(has_valid_types(node), node, "the operands' types do not agree");
      require(node.op() != Op::Reference, node, "a Func is called rather than loaded");
      if (node.op() == Op::Variable) {
        require(bound_.variables.contains(node), node, "a variable is not in scope");
      } else if (node.op() == Op::Load || node.op() == Op::Address) {
        check_access(node);
      }
      return true;
    });
  }

  void check_access(const Expr &access) const {
    auto found = bound_.arrays.find(access->entity->id);
    require(found != bound_.arrays.end(), access, "an array is not in scope");
    std::span<const Expr> indices = indices_of(access);
    // Before flattening there is an index for each dimension, and after it just one.
    require(indices.size() == found->second ||
                (indices.size() == 1 && (access.op() == Op::Address || access->payload != 0)),
            access, "the indices do not match the layout");
    for (const Expr &index : indices) {
      Type type = index.type();
      require(type.is_int() && type.bits() >= 32 && (type.is_scalar() || type.lanes() == access.type().lanes()), access,
              "an index has the wrong type");
    }
  }

  Bindings bound_;
  bool in_kernel_ = false;
  bool in_launch_ = false;
};

} // namespace

void verify(const Stmt &s, Bindings bindings) {
  Verifier(std::move(bindings)).check(s);
}

} // namespace sylvite::ir
