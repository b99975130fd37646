// Waits for wgmma and releases of slots, on kernels of a few lines in the shape of attention's loop.
#include "gpu/instructions.h"
#include "gpu/kernel_outline.h"
#include "gpu/sync/elide_barriers.h"
#include "gpu/sync/place_waits.h"
#include "gpu/sync/verify_kernels.h"

namespace sylvite::ir {
namespace {

using Role = Instruction::Role;

class Products : public testing::Test {
protected:
  ArrayRef registers(const char *name) {
    return symbols.array(name, Float(32), Array::Role::Temporary, MemoryType::Register);
  }
  ArrayRef ring(const char *name) {
    return symbols.array(name, Float(32), Array::Role::Temporary, MemoryType::GPUSharedAsync);
  }

  Expr slot(const ArrayRef &tile) const { return address(tile, {0, make_node(Op::RingSlot, Int(32), {step, 0, 2})}); }

  Stmt fill(const ArrayRef &tile) const {
    const Stmt copy = tile_load(slot(tile), address(source, {0}), 0, {});
    return Produce{tile->name, {tile}, block({begin_fill(slot(tile), 1024, boolean(true)), copy})};
  }

  /// sums += a * tile, with a in registers if it is given.
  Stmt product(const ArrayRef &sums, const ArrayRef &tile, const ArrayRef &a = nullptr) const {
    Instruction fence{"wgmma.fence.sync.aligned;", {{load(sums, {0}), Role::Updated}}, Instruction::Kind::MatrixFence};
    Instruction multiply{"wgmma", {{load(sums, {0}), Role::Updated}, {slot(tile), Role::Read}}, {}, AsyncQueue::Matrix};
    if (a != nullptr) {
      fence.operands.push_back({load(a, {0}), Role::Updated});
      multiply.operands.push_back({load(a, {0}), Role::Read});
    }
    return block({fence, multiply, Commit{AsyncQueue::Matrix}});
  }

  static Stmt assign(const ArrayRef &to, const ArrayRef &from) { return Store{load(to, {0}), load(from, {0})}; }

  /// The synchronized loop and what follows it, a word for each statement.
  std::string synchronize(const std::vector<Stmt> &work) {
    const Stmt loop = For{step, symbols.variable("steps"), LoopKind::Serial,
                          block({fill(keys), fill(values), block(work), RingStep{keys, step}, RingStep{values, step}})};
    Launch launch{.name = "test", .blocks = {}, .threads = {}, .body = {}};
    launch.body = block({loop, RingStep{keys, 0, true}, RingStep{values, 0, true}, assign(result, mixed)});
    for (const auto &[tile, offset] : {std::pair(keys, 0), {values, 2048}}) {
      launch.body = Allocate{.array = tile,
                             .layout = {{{256, 1}, {2, 256}}},
                             .body = launch.body,
                             .offset = offset,
                             .ring_slots = 2,
                             .is_async = true,
                             .packed_bytes = 2048};
    }
    for (size_t axis = 0; axis < 3; axis++) {
      launch.blocks[axis] = {symbols.variable("block"), 1};
      launch.threads[axis] = {symbols.variable("thread"), axis == 0 ? 128 : 1};
    }
    Module module;
    module.body = launch;
    for (const auto pass : {place_waits, elide_barriers, verify_kernels}) {
      pass(module);
    }
    std::vector<std::string> words;
    visit(module.body, [&](const Stmt &s) {
      describe(s, words);
      return true;
    });
    return join(words, " ");
  }

  static void describe(const Stmt &s, std::vector<std::string> &words) {
    const auto *instruction = s.as<Instruction>();
    if (const auto *store = s.as<Store>()) {
      words.push_back(store->target->entity->name + "=");
    } else if (const auto *wait = s.as<Wait>()) {
      words.push_back(concat("wait", wait->pending));
      for (const ArrayRef &array : wait->registers) {
        words.back() += ":" + array->name;
      }
    } else if (instruction != nullptr && instruction->queue == AsyncQueue::Matrix) {
      words.push_back(instruction->operands[0].value->entity->name + "+=");
    } else if (instruction != nullptr && instruction->kind == Instruction::Kind::ReleaseSlot) {
      const Expr &tile = instruction->operands[0].value;
      words.push_back(concat(is_constant(tile[1][1], 0) ? "release:" : "release-last:", tile->entity->name));
    }
  }

  Symbols symbols;
  Expr step = symbols.variable("step");
  ArrayRef keys = ring("keys"), values = ring("values");
  ArrayRef dots = registers("dots"), weights = registers("weights"), mixed = registers("mixed");
  ArrayRef source = symbols.array("source", Float(32), Array::Role::Input, MemoryType::Global);
  ArrayRef result = symbols.array("result", Float(32), Array::Role::Output, MemoryType::Global);
};

TEST_F(Products, ASlotGoesBackAtTheWaitThatEndsItsReads) {
  EXPECT_EQ(
      synchronize({product(dots, keys), assign(weights, dots), assign(mixed, mixed), product(mixed, values, weights)}),
      "dots+= wait0:dots:mixed release:keys release-last:values weights= mixed= mixed+= "
      "wait0:mixed release-last:values result=");
}

TEST_F(Products, ReadingOneSumLeavesALaterProductInFlight) {
  EXPECT_THAT(synchronize({product(dots, keys), product(mixed, values), assign(weights, dots)}),
              testing::StartsWith("dots+= mixed+= wait1:dots release:keys release-last:values weights= wait0:mixed"));
}

TEST_F(Products, AnOperandInRegistersIsRewrittenOnlyAfterItsProduct) {
  EXPECT_THAT(synchronize({product(dots, keys), assign(weights, weights), product(mixed, values, weights)}),
              testing::StartsWith("dots+= wait1:mixed release-last:keys release-last:values weights= mixed+="));
}

} // namespace
} // namespace sylvite::ir
