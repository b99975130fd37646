#include "gpu/layout/index_program.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

int64_t euclidean_mod(int64_t a, int64_t b) {
  return b == 0 ? 0 : (a % b + std::abs(b)) % std::abs(b);
}

int64_t apply(Op op, int64_t a, int64_t b, int64_t c) {
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Sub:
    return a - b;
  case Op::Mul:
    return static_cast<int32_t>(a * b);
  case Op::Div:
    return b == 0 ? 0 : (a - euclidean_mod(a, b)) / b;
  case Op::Mod:
    return euclidean_mod(a, b);
  case Op::Min:
    return std::min(a, b);
  case Op::Max:
    return std::max(a, b);
  case Op::Equal:
    return a == b;
  case Op::NotEqual:
    return a != b;
  case Op::Less:
    return a < b;
  case Op::LessEqual:
    return a <= b;
  case Op::And:
  case Op::BitAnd:
    return a & b;
  case Op::Or:
  case Op::BitOr:
    return a | b;
  case Op::BitXor:
    return a ^ b;
  case Op::Not:
    return a == 0;
  case Op::Select:
    return a != 0 ? b : c;
  default:
    return a;
  }
}

} // namespace

std::optional<IndexProgram> IndexProgram::compile(const Expr &e, std::span<const Expr> variables) {
  IndexProgram program;
  ExprMap<size_t> places;
  bool is_supported = true;
  auto add = [&](const Expr &node) {
    Op op = node.op();
    Instruction instruction{op, as_int(node).value_or(0), {}};
    if (op == Op::Variable) {
      instruction.immediate = std::ranges::find(variables, node) - variables.begin();
    }
    bool is_known = op == Op::Variable ? instruction.immediate < std::ssize(variables)
                                       : op == Op::Constant || op == Op::Select || op == Op::Likely ||
                                             (op >= Op::Add && op <= Op::BitXor);
    is_supported = is_supported && is_known && (node.type() == Int(32) || node.type() == Bool());
    for (size_t i = 0; i < node->operands.size() && is_supported; i++) {
      instruction.operands[i] = places.at(node[i]);
    }
    places[node] = program.instructions_.size();
    program.instructions_.push_back(instruction);
    return node;
  };
  rewrite(e, [&](const Expr &) { return is_supported; }, add);
  program.results_.resize(program.instructions_.size());
  return is_supported ? std::optional(std::move(program)) : std::nullopt;
}

int64_t IndexProgram::operator()(std::span<const int64_t> values) const {
  for (size_t i = 0; i < instructions_.size(); i++) {
    const auto &[op, immediate, operands] = instructions_[i];
    results_[i] = op == Op::Constant   ? immediate
                  : op == Op::Variable ? values[immediate]
                                       : apply(op, results_[operands[0]], results_[operands[1]], results_[operands[2]]);
  }
  return results_.back();
}

} // namespace sylvite::ir
