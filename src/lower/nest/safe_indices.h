// Makes an index keep to its bounds whatever the data is. Bounds take it that integers do not overflow and that floats
// are numbers. Where data could break that, or a coordinate easily could, the index gets a mark that withdraws the
// assumption, and a real clamp wherever its bounds rested on it.
#pragma once

#include "arith/data.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

/// Whether an ordinary call could overflow this operation: it multiplies two values that vary, or has a huge constant.
bool overflows_easily(const Expr &e, Callback<bool(const Expr &)> varies);

/// The ranges of a stage's variables at any point of its Function.
ExprMap<Interval> ranges_everywhere(const Function &function, const Stage &stage);

class SafeIndices {
public:
  /// It may give the Program new scalars: see entry_values.h.
  explicit SafeIndices(Program &program);

  /// `everywhere` is that of the stage that has the index. Indices inside it must be safe already.
  Expr make_safe(const Expr &index, const ExprMap<Interval> &everywhere);

private:
  enum class Overflow : uint8_t { Wraps, Never };

  Expr keep_to_bounds(const Expr &index, const ExprMap<Interval> &everywhere);
  /// Whether it has bounds over any bounded ranges of the stage's variables.
  bool has_bounds(const Expr &e, const ExprMap<Interval> &everywhere);
  /// An int32 with the value of the wider or unsigned `value` wherever that fits, and with bounds if `value` has any.
  /// Elsewhere it overflows or saturates, and so fails the checks at the call.
  Expr as_coordinate(const Expr &value, const ExprMap<Interval> &everywhere);

  /// Clamps each read of a Func to the range of its values, since a point past a tile's end may read one that was
  /// never computed.
  Expr clamp_loads(const Expr &index, Overflow overflow);
  /// Only the ends that say more than the type does.
  Interval range_of(const Expr &load, Overflow overflow);
  Interval range_of(const Function &function, Element element, Overflow overflow);

  Expr withdraw_assumptions(const Expr &index, const ExprMap<Interval> &everywhere);
  Expr clamp_conversion(const Expr &conversion, const ExprMap<Interval> &everywhere);
  /// Clamps `value` to `assumed` on each side where it has no bound of its own.
  Expr keep_bounded(const Expr &value, const Interval &assumed, const ExprMap<Interval> &ranges);

  Program &program_;
  CallGraph graph_;
  Analyzer analyzer_;
  DataMarker marker_;
  /// By Overflow, and then by the Array's id.
  std::array<std::unordered_map<uint64_t, Interval>, 2> ranges_;
};

} // namespace sylvite::ir
