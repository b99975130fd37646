// Immutable expressions. Each node carries a 128-bit fingerprint of its whole structure, so equality is one
// comparison, and a walk that remembers fingerprints visits a value once however often it is used.
#pragma once

#include <compare>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "sylvite/schedule.h"
#include "sylvite/type.h"

namespace sylvite::ir {

enum class Op : uint8_t {
  /// A scalar. The payload holds the integer, sign-extended if signed, or the bits of a double.
  Constant,
  /// A handle to the text that is the entity's name.
  String,
  Variable,
  /// The front end's reference to a Func or an image: the coordinates, with the tuple index as payload.
  /// A Program has Loads in their place.
  Reference,
  /// An element of an Array: the indices, then a predicate. Where that is false nothing is read and the value is 0.
  /// The payload is the address's known alignment in bytes, or 0. Once flattened there is one index.
  Load,
  /// A handle to an element of an Array: the indices.
  Address,
  /// A call of the C function that the entity names. The payload is 0 if it is pure, else a number of its own, which
  /// keeps two calls apart.
  Call,
  /// The MathFunction in the payload.
  Math,
  /// From a float to an integer it truncates and saturates, and gives 0 for a NaN. With a payload of 1 the user did not
  /// ask for it, so the call checks that it keeps the value.
  Cast,
  Reinterpret,
  Add,
  Sub,
  Mul,
  /// For integers, Div and Mod are Euclidean, and both give 0 for a divisor of 0. A float's Mod is exact, and has
  /// the sign of the divisor.
  Div,
  Mod,
  /// NaN if an operand is.
  Min,
  Max,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  And,
  Or,
  Not,
  BitAnd,
  BitOr,
  BitXor,
  /// The count has the value's type and is not negative. The type's sign chooses the kind of right shift.
  ShiftLeft,
  ShiftRight,
  /// Evaluates all three operands.
  Select,
  /// Like Select, but evaluates only the branch that it takes.
  Branch,
  /// Its operand, marked as the usual case: a condition that is true, or the chosen side of a Min, Max or Select.
  Likely,
  /// The first operand, which is promised to be at least, or at most, the second. Only bounds inference cares.
  PromiseAtLeast,
  PromiseAtMost,
  /// Prints its operands after the first, which is its value. The payload is a number of its own.
  Print,
  /// The second operand if the first is true. Otherwise the pipeline fails, with the rest as its message.
  Require,
  /// A store of this does not happen.
  Undefined,
  /// The vector base, base + stride, base + 2 * stride...
  Ramp,
  Broadcast,
  /// The lanes of all operands, end to end.
  Concat,
  /// As many lanes of the operand as the type has, from the one in the payload on.
  Slice,
  /// A value that the GPU or the runtime supplies: the Builtin in the payload.
  Builtin,
  /// The slot of a ring for a step: (step + ahead) % slots, from those three operands. Only the first is not constant.
  RingSlot,
};

enum class MathFunction : uint8_t {
  // Of floats.
  Sqrt,
  // These come from a math library, so their last bits differ from machine to machine.
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Atan2,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Exp,
  Log,
  Pow,
  Hypot,
  Rsqrt,
  Exp2,
  Log2,
  Expm1,
  Log1p,
  Erf,
  // These are exact.
  Floor,
  Ceil,
  Round,
  Trunc,
  Fma,
  Negate,
  // Approximations of float32, by the hardware's own instructions where there are any.
  FastSin,
  FastCos,
  FastExp,
  FastExp2,
  FastLog,
  FastTanh,
  FastInverse,
  FastInverseSqrt,
  /// Of a float, or of a signed integer, for which the result is unsigned.
  Abs,
  // Of integers.
  Popcount,
  CountLeadingZeros,
  CountTrailingZeros,
};

enum class Builtin : uint8_t {
  /// The number of multiprocessors of the GPU that the call runs on. Evaluated on the host.
  MultiprocessorCount,
};

/// Something with an identity that an expression can name. Only the id counts: names are for people.
struct Entity {
  Entity(std::string name, uint64_t id) : name(std::move(name)), id(id) {}
  virtual ~Entity() = default;

  std::string name;
  uint64_t id;
};
using EntityRef = std::shared_ptr<const Entity>;

/// The values of an input, or of one tuple element of a Func. Its shape is a Layout, which is kept where it is
/// allocated or passed in. Distinct Arrays hold distinct values.
struct Array : Entity {
  enum class Role : uint8_t { Input, Output, Temporary };

  Array(std::string name, uint64_t id, Type type, Role role, MemoryType memory)
      : Entity(std::move(name), id), type(type), role(role), memory(memory) {}

  Type type;
  Role role;
  /// Never Auto in a statement.
  MemoryType memory;
};
using ArrayRef = std::shared_ptr<const Array>;

struct Fingerprint {
  uint64_t high = 0, low = 0;
  friend auto operator<=>(const Fingerprint &, const Fingerprint &) = default;
};

struct Node;

class Expr {
public:
  Expr() = default;
  /// An int32 constant.
  Expr(int value);
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  const Node *operator->() const { return node_.get(); }
  const std::shared_ptr<const Node> &node() const { return node_; }

  Op op() const;
  Type type() const;
  /// The operand at `index`.
  const Expr &operator[](size_t index) const;
  /// Of a Load or an Address.
  ArrayRef array() const;

  /// Structural equality. To build a comparison, call `equal`.
  friend bool operator==(const Expr &a, const Expr &b);

private:
  std::shared_ptr<const Node> node_;
};

struct Node {
  /// Frees long chains of operands and entities in a loop, not by recursion.
  ~Node();

  Op op;
  Type type;
  /// A float operation that is plain IEEE: never fused or approximated.
  bool strict = false;
  /// Whether this node or one below it is a Load or a Reference. Such a value belongs to its statement.
  bool reads_memory = false;
  /// Whether this node or one below it is an impure Call, a Print or a Require.
  bool has_effects = false;
  /// The length of the longest path down to a leaf.
  uint32_t depth = 0;
  /// Bit `op` is set for this node and each one below it.
  uint64_t op_mask = 0;
  /// Bit `id % 64` is set for each entity in or below this node: a quick way to rule one out.
  uint64_t entity_mask = 0;
  /// The greatest id of a Variable in or below this node; 0 if there is none.
  uint64_t newest_variable = 0;
  uint64_t payload = 0;
  Fingerprint fingerprint;
  EntityRef entity;
  std::vector<Expr> operands;
};

inline Op Expr::op() const {
  return node_->op;
}
inline Type Expr::type() const {
  return node_->type;
}
inline const Expr &Expr::operator[](size_t index) const {
  return node_->operands[index];
}
inline bool operator==(const Expr &a, const Expr &b) {
  return a.node_ == b.node_ || (a.node_ && b.node_ && a->fingerprint == b->fingerprint);
}

/// Whether a node with this op appears anywhere in `e`. Constant time.
inline bool contains_op(const Expr &e, Op op) {
  return (e->op_mask >> static_cast<int>(op) & 1) != 0;
}

inline bool is_math(const Expr &e, MathFunction first, MathFunction last) {
  return e.op() == Op::Math && e->payload >= static_cast<uint64_t>(first) && e->payload <= static_cast<uint64_t>(last);
}
inline bool is_math(const Expr &e, MathFunction function) {
  return is_math(e, function, function);
}
inline bool is_library_math(const Expr &e) {
  return is_math(e, MathFunction::Sin, MathFunction::Erf);
}
inline bool is_float_to_integer(const Expr &e) {
  return e.op() == Op::Cast && e[0].type().is_float() && e.type().is_int_or_uint() && !e.type().is_bool();
}

struct ExprHash {
  size_t operator()(const Expr &e) const { return e->fingerprint.low; }
};
template <class Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash>;
using ExprSet = std::unordered_set<Expr, ExprHash>;

/// Makes any node, exactly as given. ir/build.h has the usual ways.
Expr make_node(Op op, Type type, std::vector<Expr> operands, uint64_t payload = 0, EntityRef entity = nullptr,
               bool strict = false);

/// `e` with other operands and the same type; `e` itself if they are the ones it has.
Expr with_operands(const Expr &e, std::vector<Expr> operands);

/// An id that depends only on the text, for entities that are identified by name.
uint64_t id_of_text(const std::string &text);

/// Hands out the entities of one compile, numbered in order of creation, so that the same pipeline always gives the
/// same fingerprints and therefore the same code.
class Symbols {
public:
  Expr variable(std::string name, Type type = Int(32));
  ArrayRef array(std::string name, Type type, Array::Role role, MemoryType memory);
  uint64_t next_id() { return ++last_id_; }

private:
  uint64_t last_id_ = 0;
};

/// Prints in time linear in the size of the DAG: large values that are used twice get a name.
std::ostream &operator<<(std::ostream &stream, const Expr &e);

} // namespace sylvite::ir
