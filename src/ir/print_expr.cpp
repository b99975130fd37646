#include <iomanip>
#include <ostream>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

const char *name_of(MathFunction function) {
  static constexpr const char *names[] = {"sqrt",
                                          "sin",
                                          "cos",
                                          "tan",
                                          "asin",
                                          "acos",
                                          "atan",
                                          "atan2",
                                          "sinh",
                                          "cosh",
                                          "tanh",
                                          "asinh",
                                          "acosh",
                                          "atanh",
                                          "exp",
                                          "log",
                                          "pow",
                                          "hypot",
                                          "rsqrt",
                                          "exp2",
                                          "log2",
                                          "expm1",
                                          "log1p",
                                          "erf",
                                          "floor",
                                          "ceil",
                                          "round",
                                          "trunc",
                                          "fma",
                                          "negate",
                                          "fast_sin",
                                          "fast_cos",
                                          "fast_exp",
                                          "fast_exp2",
                                          "fast_log",
                                          "fast_tanh",
                                          "fast_inverse",
                                          "fast_inverse_sqrt",
                                          "abs",
                                          "popcount",
                                          "count_leading_zeros",
                                          "count_trailing_zeros"};
  static_assert(std::size(names) == static_cast<size_t>(MathFunction::CountTrailingZeros) + 1);
  return names[static_cast<size_t>(function)];
}

/// How an op is written. It goes between its operands if it has a precedence; higher binds tighter.
struct Spelling {
  const char *text = "";
  int precedence = 0;
};

Spelling spelling_of(Op op) {
  static const std::unordered_map<Op, Spelling> spellings = {
      {Op::Mul, {"*", 9}},
      {Op::Div, {"/", 9}},
      {Op::Mod, {" % ", 9}},
      {Op::Add, {" + ", 8}},
      {Op::Sub, {" - ", 8}},
      {Op::ShiftLeft, {" << ", 7}},
      {Op::ShiftRight, {" >> ", 7}},
      {Op::Less, {" < ", 6}},
      {Op::LessEqual, {" <= ", 6}},
      {Op::Equal, {" == ", 6}},
      {Op::NotEqual, {" != ", 6}},
      {Op::BitAnd, {" & ", 5}},
      {Op::BitXor, {" ^ ", 4}},
      {Op::BitOr, {" | ", 3}},
      {Op::And, {" && ", 2}},
      {Op::Or, {" || ", 1}},
      {Op::Min, {"min"}},
      {Op::Max, {"max"}},
      {Op::Not, {"!"}},
      {Op::Select, {"select"}},
      {Op::Branch, {"branch"}},
      {Op::Likely, {"likely"}},
      {Op::PromiseAtLeast, {"promise_at_least"}},
      {Op::PromiseAtMost, {"promise_at_most"}},
      {Op::Print, {"print"}},
      {Op::Require, {"require"}},
      {Op::Undefined, {"undef"}},
      {Op::Ramp, {"ramp"}},
      {Op::Broadcast, {"broadcast"}},
      {Op::Concat, {"concat"}},
      {Op::Slice, {"slice"}},
      {Op::RingSlot, {"ring_slot"}},
      {Op::Builtin, {"gpu_sm_count"}},
  };
  auto found = spellings.find(op);
  return found == spellings.end() ? Spelling{} : found->second;
}

class ExprPrinter {
public:
  explicit ExprPrinter(std::ostream &stream) : stream_(stream) {}

  void print_all(const Expr &root) {
    std::vector<Expr> named = choose_names(root);
    stream_ << (named.empty() ? "" : "(");
    for (const Expr &value : named) {
      stream_ << "let $" << names_.size() << " = ";
      print(value);
      stream_ << " in ";
      names_.emplace(value, names_.size());
    }
    print(root);
    stream_ << (named.empty() ? "" : ")");
  }

private:
  /// Names what is large and used twice, and cuts long chains, which bounds the recursion of `print`.
  static std::vector<Expr> choose_names(const Expr &root) {
    constexpr size_t largest_repeated = 24;
    constexpr size_t largest_unnamed = 200;
    ExprMap<int> uses;
    visit(root, [&](const Expr &node) {
      for (const Expr &operand : node->operands) {
        uses[operand]++;
      }
      return true;
    });
    std::vector<Expr> named;
    ExprMap<size_t> sizes;
    auto measure = [&](const Expr &node) {
      size_t size = 1;
      for (const Expr &operand : node->operands) {
        size += sizes[operand];
      }
      if (node != root && size > (uses[node] > 1 ? largest_repeated : largest_unnamed)) {
        named.push_back(node);
        size = 1;
      }
      sizes[node] = size;
      return node;
    };
    rewrite(root, [](const Expr &) { return true; }, measure);
    return named;
  }

  void print_constant(const Expr &e) {
    Type type = e.type();
    if (type.is_bool()) {
      stream_ << (is_true(e) ? "true" : "false");
    } else if (type == Int(32)) {
      stream_ << *as_int(e);
    } else if (type.is_float()) {
      std::ostringstream digits;
      digits << std::setprecision(type.bits() == 64 ? 17 : 9) << *as_float(e);
      bool bare = digits.str().find_first_of(".en") == std::string::npos;
      stream_ << (type.bits() == 16 ? concat(type, '(', digits.str(), ')')
                                    : concat(digits.str(), bare ? ".0" : "", type.bits() == 32 ? "f" : ""));
    } else {
      stream_ << type << '(' << (type.is_int() ? concat(*as_int(e)) : concat(e->payload)) << ')';
    }
  }

  void print_list(std::span<const Expr> items) {
    const char *separator = "";
    for (const Expr &item : items) {
      stream_ << std::exchange(separator, ", ");
      print(item);
    }
  }

  void print_access(const Expr &e) {
    stream_ << (e.op() == Op::Address ? "&" : "") << e->entity->name << '[';
    print_list(indices_of(e));
    if (e.op() == Op::Load && !is_true(predicate_of(e))) {
      stream_ << " if ";
      print(predicate_of(e));
    }
    stream_ << ']';
  }

  void print_call(const Expr &e) {
    if (e->entity) {
      stream_ << e->entity->name;
    } else if (e.op() == Op::Math) {
      stream_ << name_of(static_cast<MathFunction>(e->payload));
    } else if (e.op() == Op::Cast) {
      stream_ << e.type();
    } else if (e.op() == Op::Reinterpret && e->strict) {
      stream_ << (e->payload == 0 ? "data" : "wraps");
    } else if (e.op() == Op::Reinterpret) {
      stream_ << "reinterpret<" << e.type() << '>';
    } else {
      stream_ << spelling_of(e.op()).text;
    }
    stream_ << '(';
    print_list(e->operands);
    if (e.op() == Op::Slice) {
      stream_ << ", " << e->payload;
    }
    if (e.op() >= Op::Ramp && e.op() != Op::Concat && e.type().is_vector()) {
      stream_ << ", " << e.type().lanes();
    }
    stream_ << ')';
    if (e.op() == Op::Reference && e->payload != 0) {
      stream_ << '[' << e->payload << ']';
    }
  }

  void print(const Expr &e, int outer_precedence = 0) {
    if (auto name = names_.find(e); name != names_.end()) {
      stream_ << '$' << name->second;
    } else if (e.op() == Op::Constant) {
      print_constant(e);
    } else if (e.op() == Op::String) {
      stream_ << std::quoted(e->entity->name);
    } else if (e.op() == Op::Variable) {
      stream_ << e->entity->name;
    } else if (e.op() == Op::Load || e.op() == Op::Address) {
      print_access(e);
    } else if (Spelling spelling = spelling_of(e.op()); spelling.precedence > 0) {
      bool bracket = spelling.precedence < outer_precedence;
      stream_ << (bracket ? "(" : "");
      // Without brackets, a/b*c and a % b/c are easily misread.
      print(e[0], spelling.precedence + (spelling.precedence == 9 && e[0].op() != e.op() ? 1 : 0));
      stream_ << spelling.text;
      print(e[1], spelling.precedence + 1);
      stream_ << (bracket ? ")" : "");
    } else {
      print_call(e);
    }
  }

  std::ostream &stream_;
  ExprMap<size_t> names_;
};

} // namespace

std::ostream &operator<<(std::ostream &stream, const Expr &e) {
  if (!e.defined()) {
    return stream << "(undefined)";
  }
  ExprPrinter(stream).print_all(e);
  return stream;
}

} // namespace sylvite::ir
