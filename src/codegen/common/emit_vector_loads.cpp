// The host's loads of vectors whose lanes are not side by side: strided, upsampled, clamped and gathered.
#include <llvm/Analysis/VectorUtils.h>

#include "arith/data.h"
#include "arith/linear.h"
#include "codegen/common/emitter.h"
#include "ir/build.h"

namespace sylvite::ir {
namespace {

/// Evenly spaced lanes.
struct LaneRun {
  Expr first;
  int64_t step;
};

/// Every `period`-th lane of an index, from lane `phase` on; empty if those are not evenly spaced. This sees through
/// the quotients and remainders of an upsampling. It sees through a clamp too, and adds to `unclamped` that it has no
/// effect.
std::optional<LaneRun> phase_of(const Expr &index, int phase, int period, Expr &unclamped) {
  if (index.op() == Op::Broadcast && index[0].type().is_scalar()) {
    return LaneRun{index[0], 0};
  }
  if (index.op() == Op::Ramp && index[0].type().is_scalar() && as_int(index[1])) {
    return LaneRun{index[0] + constant(index[0].type(), *as_int(index[1]) * phase), *as_int(index[1]) * period};
  }
  const auto a =
      index.op() >= Op::Add && index.op() <= Op::Max ? phase_of(index[0], phase, period, unclamped) : std::nullopt;
  const auto b = a ? phase_of(index[1], phase, period, unclamped) : std::nullopt;
  if (!a || !b) {
    return std::nullopt;
  }
  const Op op = index.op();
  const Expr first = binary(op, a->first, b->first);
  if (op == Op::Add || op == Op::Sub || (a->step == 0 && b->step == 0)) {
    return LaneRun{first, op == Op::Sub ? a->step - b->step : a->step + b->step};
  }
  if (op == Op::Min || op == Op::Max) {
    const LaneRun &run = a->step != 0 ? *a : *b, &limit = a->step != 0 ? *b : *a;
    const Expr last = run.first + constant(first.type(), run.step * (index.type().lanes() / period - 1));
    const Expr &nearest = (op == Op::Min) == (run.step > 0) ? last : run.first;
    unclamped = unclamped && (op == Op::Min ? nearest <= limit.first : limit.first <= nearest);
    return limit.step == 0 ? std::optional(run) : std::nullopt;
  }
  const int64_t factor = b->step == 0 ? as_int(b->first).value_or(0) : 0;
  if (factor <= 0 || factor > 1 << 10 || (op != Op::Mul && a->step % factor != 0)) {
    return std::nullopt;
  }
  return LaneRun{first, op == Op::Mul ? a->step * factor : op == Op::Div ? a->step / factor : 0};
}

} // namespace

llvm::Value *Emitter::load_scattered(const Expr &e) {
  const Expr &index = e[0];
  const int lanes = e.type().lanes();
  if (index.op() == Op::Ramp || index.op() == Op::Broadcast) {
    const int64_t stride = index.op() == Op::Ramp && index[0].type().is_scalar() ? as_int(index[1]).value_or(0) : 0;
    return stride != 0 && stride >= -1 && stride <= std::min(4, lanes) ? load_strided(e, static_cast<int>(stride))
                                                                       : nullptr;
  }
  // A load at x / 2 is two dense loads, interleaved.
  constexpr int longest_period = 16;
  for (int period = 1; period <= std::min(lanes / 2, longest_period) && !is_data(index); period++) {
    Expr unclamped = boolean(true);
    std::vector<Expr> phases;
    while (lanes % period == 0 && std::ssize(phases) < period) {
      const std::optional<LaneRun> run = phase_of(index, static_cast<int>(phases.size()), period, unclamped);
      if (!run) {
        break;
      }
      phases.push_back(load(e.array(), {ramp(context_.analyzer.simplify(run->first),
                                             constant(run->first.type(), run->step), lanes / period)}));
    }
    auto interleave = [&] {
      Value *all = value_of(period == 1 ? phases[0] : concat_lanes(phases));
      return builder_.CreateShuffleVector(all, llvm::createInterleaveMask(lanes / period, period));
    };
    if (std::ssize(phases) == period) {
      return emit_choice(value_of(context_.analyzer.simplify(unclamped)), interleave, [&] { return gather(e); });
    }
  }
  return gather(e);
}

llvm::Value *Emitter::gather(const Expr &e) {
  // What all lanes have in common goes into the address once.
  Expr varying = e[0], common = constant(varying.type().element_of(), 0);
  while (varying.op() == Op::Add || varying.op() == Op::Sub) {
    const size_t side = varying[1].op() == Op::Broadcast || varying.op() == Op::Sub ? 1 : 0;
    if (varying[side].op() != Op::Broadcast || !varying[side][0].type().is_scalar() || is_data(varying[side])) {
      break;
    }
    common = binary(varying.op(), common, varying[side][0]);
    varying = Expr(varying[1 - side]);
  }
  // Any other part of a sum may have wrapped.
  if (!is_extreme(varying)) {
    varying = e[0];
    common = constant(common.type(), 0);
  }
  Value *indices = value_of(varying), *base = element_pointer(e, common);
  llvm::Type *word = builder_.getInt64Ty(), *element_type = memory_type_of(e.type().element_of());
  // Taking a lane out of a vector is the slow part, so two indices come out at once. A freeze keeps LLVM from undoing
  // that.
  const int lanes = e.type().lanes();
  const bool in_pairs = varying.type().bits() == 32 && lanes % 2 == 0;
  Value *words = in_pairs ? builder_.CreateBitCast(indices, llvm::FixedVectorType::get(word, lanes / 2)) : indices,
        *pair = nullptr;
  return from_lanes(e.type(), [&](int lane) {
    Value *index = nullptr;
    if (!in_pairs) {
      index = lane_of(words, lane);
    } else if (lane % 2 == 0) {
      pair = builder_.CreateFreeze(lane_of(words, lane / 2));
      index = builder_.CreateTrunc(pair, builder_.getInt32Ty());
    } else {
      index = builder_.CreateAShr(pair, 32);
    }
    Value *pointer = builder_.CreateGEP(element_type, base, builder_.CreateSExt(index, word));
    return from_memory(tagged(builder_.CreateAlignedLoad(element_type, pointer, llvm::Align(e.type().bytes())), e),
                       e.type().element_of());
  });
}

/// Loads whole vectors from the first element to the last, and no further, and picks from them.
llvm::Value *Emitter::load_strided(const Expr &e, int stride) {
  int lanes = e.type().lanes(), span = (lanes - 1) * std::abs(stride) + 1;
  int lowest = std::min(0, (lanes - 1) * stride);
  Value *result = llvm::PoisonValue::get(memory_type_of(e.type()));
  for (int next = 0; next < span; next += lanes) {
    int first = lowest + std::min(next, span - lanes);
    Value *part = tagged(builder_.CreateAlignedLoad(result->getType(), element_pointer(e, e[0][0] + first),
                                                    llvm::Align(e.type().bytes())),
                         e);
    std::vector<int> mask(lanes);
    for (int lane = 0; lane < lanes; lane++) {
      int position = lane * stride - first;
      mask[lane] = position >= 0 && position < lanes ? lanes + position : lane;
    }
    result = builder_.CreateShuffleVector(result, part, mask);
  }
  return from_memory(result, e.type());
}

} // namespace sylvite::ir
