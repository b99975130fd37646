// The threads of a block, numbered from 0 with x fastest, and what an expression comes to in each of them.
#pragma once

#include <span>

#include "arith/analyzer.h"

namespace sylvite::ir {

/// One digit of a number, which adds `stride` times its value to the number.
struct Digit {
  int stride = 1, radix = 1;
  /// For a digit that belongs to threads, its value is the thread's number / unit % radix. So a unit of 1 to 16 means
  /// lanes, 32 or 64 warps, and 128 or more warpgroups. 0 for a digit that counts a thread's registers.
  int unit = 0;

  bool is_register() const { return unit == 0; }
  /// Whether its values all lie within one warp.
  bool is_lane() const;
  friend bool operator==(const Digit &, const Digit &) = default;
};

class ThreadSpace {
public:
  /// Empty unless the extents are constant.
  static std::optional<ThreadSpace> of(std::span<const Launch::Axis> axes);

  int size() const { return size_; }
  const Expr &number() const { return number_; }
  /// The thread's own value of a digit.
  Expr own(const Digit &digit) const;

  bool depends_on_thread(const Expr &e) const;
  /// The value of `e` in each thread; empty if it depends on anything else.
  const std::vector<int32_t> &values(const Expr &e) const;
  /// The threads that pass `guard`. What depends on the data or the sizes is taken to hold.
  std::vector<int> passing(const Expr &guard) const;
  /// Of `e` in the threads that pass `guard`. The Analyzer answers if it depends on more than the thread.
  ConstantRange range(const Expr &e, const Expr &guard, Analyzer &analyzer) const;

  /// `e`, less a constant, as a sum of digits of the thread's number. None spans two warps or warpgroups in part.
  std::optional<std::vector<Digit>> as_digits(const Expr &e) const;

private:
  ThreadSpace() = default;

  std::vector<Expr> variables_;
  std::vector<int64_t> extents_;
  Expr number_ = 0;
  int size_ = 1;
  mutable ExprMap<std::vector<int32_t>> values_;
};

} // namespace sylvite::ir
