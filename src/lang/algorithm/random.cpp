#include "lang/algorithm/random.h"

#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "sylvite/effects.h"
#include "sylvite/operators.h"

namespace sylvite {

namespace ir {
namespace {

/// What a Call names until a definition takes it in. Its operands are the seeds.
struct RandomDraw : Entity {
  using Entity::Entity;
};

thread_local std::optional<uint32_t> own_count;

/// Numbers the draws and the definitions that have any. A program that makes them in the same order gets the same
/// values.
Expr next_stream() {
  static std::atomic<uint32_t> count = 0;
  return constant(UInt(32), own_count ? ++*own_count : ++count);
}

/// A permutation in which each bit of the input affects each bit of the output.
Expr scramble(Expr bits) {
  const auto fold_down = [](const Expr &e, int count) {
    return binary(Op::BitXor, e, binary(Op::ShiftRight, e, count));
  };
  bits = fold_down(bits, 16) * constant(UInt(32), 0x7feb352d);
  bits = fold_down(bits, 15) * constant(UInt(32), 0x846ca68b);
  return fold_down(bits, 16);
}

Expr golden_ratio() {
  return constant(UInt(32), 0x9e3779b9);
}

/// The same number, marked as strict so that no constant of the user's is taken for it.
Expr first_state() {
  return strictly(golden_ratio());
}

Expr hash(const std::vector<Expr> &words) {
  Expr state = first_state();
  for (const Expr &word : words) {
    state = scramble(state + cast(UInt(32), word) * golden_ratio());
  }
  return state;
}

} // namespace

Expr vary_random_numbers(const Expr &e, const std::vector<Expr> &variables) {
  const Expr start = first_state();
  return rewrite(e, Op::Constant, [&](const Expr &node) { return node == start ? hash(variables) : node; });
}

std::optional<uint32_t> count_draws_from(std::optional<uint32_t> last) {
  return std::exchange(own_count, last);
}

void draw_random_numbers(Definition &definition) {
  std::vector<Expr> point;
  for_each_part(definition, [&](Expr &part) {
    part = rewrite(part, Op::Call, [&](const Expr &call) {
      if (entity_as<RandomDraw>(call) == nullptr) {
        return call;
      }
      if (point.empty()) {
        point.push_back(next_stream());
        // Outermost first, so that inner loops repeat less of the hash.
        for (auto loop = definition.schedule.loops.rbegin() + 1; loop != definition.schedule.loops.rend(); ++loop) {
          point.push_back(loop->is_reduction ? bare_rvar(loop->name) : pure_variable(loop->name));
        }
      }
      std::vector<Expr> words = call->operands;
      words.insert(words.end(), point.begin(), point.end());
      return hash(words);
    });
  });
}

} // namespace ir

Expr random_uint(const Expr &seed) {
  std::vector<ir::Expr> seeds{ir::next_stream()};
  if (seed.defined()) {
    if (!seed.type().is_int_or_uint() || seed.type().bits() > 32) {
      ir::user_error("The seed of a random number must be an integer of up to 32 bits, but is a ", seed.type(), ".");
    }
    seeds.push_back(ir::unwrap(seed));
  }
  const uint64_t id = ir::reserve_ids();
  return wrap(make_node(ir::Op::Call, UInt(32), std::move(seeds), id, std::make_shared<ir::RandomDraw>("random", id)));
}

Expr random_int(const Expr &seed) {
  return cast<int32_t>(random_uint(seed));
}

Expr random_float(const Expr &seed) {
  return cast<float>(cast<int32_t>(random_uint(seed) >> 8)) * 0x1p-24f;
}

} // namespace sylvite
