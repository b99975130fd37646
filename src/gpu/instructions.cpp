#include "gpu/instructions.h"

#include "ir/support.h"

namespace sylvite::ir {

namespace {

using Role = Instruction::Role;
using Kind = Instruction::Kind;

/// Adds an operand, and returns what the text calls it.
std::string add(Instruction &instruction, const Expr &value, Role role = Role::Value) {
  instruction.operands.push_back({value, role});
  return concat('$', instruction.operands.size() - 1);
}

std::string add_list(Instruction &instruction, const std::vector<Expr> &values, Role role) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Expr &value : values) {
    names.push_back(add(instruction, value, role));
  }
  return concat('{', join(names), '}');
}

/// PTX that builds the operand's descriptor in the register `name`. Groups of eight rows follow each other, and only
/// an operand that is dense in x or y spans several panels. With no clusters, an address fits in its field.
std::string describe(Instruction &instruction, const char *name, const MatrixOperand &operand) {
  int mode = operand.swizzle_bytes == 128 ? 1 : operand.swizzle_bytes == 64 ? 2 : 3;
  uint32_t low = (operand.is_dense_in_k ? 1 : operand.panel_bytes >> 4) << 16;
  uint32_t high = (8 * operand.swizzle_bytes >> 4) | static_cast<uint32_t>(mode) << 30;
  return concat("shr.u32 low, ", add(instruction, operand.address, Role::Read), ", 4; add.u32 low, low, ", low,
                "; mov.b32 high, ", high, "; mov.b64 ", name, ", {low, high}; ");
}

} // namespace

Stmt wgmma(const MatrixInstruction &row, const std::vector<Expr> &sums, const MatrixOperand &a, const MatrixOperand &b,
           bool subtracts) {
  Instruction instruction{"", {}, Kind::Other, AsyncQueue::Matrix, true};
  const std::string sum_names = add_list(instruction, sums, Role::Updated);
  const bool is_a_shared = a.words.empty();
  const std::string a_name = is_a_shared ? "a" : add_list(instruction, a.words, Role::Read);
  std::string descriptors = is_a_shared ? describe(instruction, "a", a) : "";
  descriptors += describe(instruction, "b", b);
  // B takes the sign. Where some of A's registers are constants, ptxas 13.0 negates the others as integers.
  std::string modifiers = row.negates ? concat(", 1, ", subtracts ? -1 : 1) : "";
  modifiers += row.transposes && is_a_shared ? concat(", ", !a.is_dense_in_k) : "";
  modifiers += row.transposes ? concat(", ", !b.is_dense_in_k) : "";
  instruction.text = concat("{ .reg .b32 low, high; .reg .b64 a, b; ", descriptors, "wgmma.mma_async.sync.aligned.m64n",
                            2 * sums.size(), 'k', row.depth, '.', row.sum_name, '.', row.a_name, '.', row.b_name, ' ',
                            sum_names, ", ", a_name, ", b, 1", modifiers, "; }");
  return instruction;
}

Stmt wgmma_fence(const std::vector<Expr> &written) {
  Instruction instruction{"wgmma.fence.sync.aligned;", {}, Kind::MatrixFence, std::nullopt, true};
  add_list(instruction, written, Role::Updated);
  return instruction;
}

Stmt mma(const MatrixInstruction &row, const std::vector<Expr> &sums, const std::vector<Expr> &a,
         const std::vector<Expr> &b) {
  Instruction instruction;
  std::string sum_names = add_list(instruction, sums, Role::Updated);
  std::string a_names = add_list(instruction, a, Role::Read);
  std::string b_names = add_list(instruction, b, Role::Read);
  instruction.text =
      concat("mma.sync.aligned.m16n8k", row.depth, ".row.col.", row.sum_name, '.', row.a_name, '.', row.b_name, '.',
             row.sum_name, ' ', sum_names, ", ", a_names, ", ", b_names, ", ", sum_names, ';');
  return instruction;
}

Stmt load_matrices(const std::vector<Expr> &words, const Expr &row, bool transposes) {
  Instruction instruction;
  std::string word_names = add_list(instruction, words, Role::Written);
  instruction.text = concat("ldmatrix.sync.aligned.m8n8.x", words.size(), transposes ? ".trans" : "", ".shared.b16 ",
                            word_names, ", [", add(instruction, row, Role::Read), "];");
  return instruction;
}

Stmt tile_load(const Expr &tile, const Expr &tensor, const Expr &map, const std::vector<Expr> &coordinates) {
  Instruction instruction{
      "", {{tile, Role::Written}, {tensor, Role::Read}, {map}}, Kind::TileLoad, AsyncQueue::TileLoad};
  add_list(instruction, coordinates, Role::Value);
  return instruction;
}

Stmt with_mbarrier(const Instruction &load, const Expr &mbarrier, bool names_own_block) {
  Instruction instruction{"", {load.operands[0], load.operands[2], {mbarrier}}, Kind::Other, load.queue};
  std::vector<Expr> coordinates;
  for (size_t i = 3; i < load.operands.size(); i++) {
    coordinates.push_back(load.operands[i].value);
  }
  instruction.text = concat(
      "cp.async.bulk.tensor.", coordinates.size(), "d.shared::", names_own_block ? "cta" : "cluster",
      ".global.mbarrier::complete_tx::bytes [$0], [$1, ", add_list(instruction, coordinates, Role::Value), "], [$2];");
  return instruction;
}

Stmt tile_store(const Expr &tile, const Expr &tensor, const Expr &map, const std::vector<Expr> &coordinates) {
  Instruction instruction{"", {{tile, Role::Read}, {tensor, Role::Written}, {map}}, Kind::Other, AsyncQueue::TileStore};
  instruction.text = concat("cp.async.bulk.tensor.", coordinates.size(), "d.global.shared::cta.bulk_group [$2, ",
                            add_list(instruction, coordinates, Role::Value), "], [$0];");
  return instruction;
}

Stmt begin_fill(const Expr &tile, int bytes, const Expr &is_issuer) {
  return Instruction{"", {{tile}, {bytes}, {is_issuer}}, Kind::BeginFill};
}

Stmt await_fill(const Expr &tile) {
  return Instruction{"", {{tile}}, Kind::AwaitFill};
}

Stmt release_slot(const Expr &tile) {
  return Instruction{"", {{tile}}, Kind::ReleaseSlot};
}

Stmt claim_tile(const TileClaim &claim) {
  return Instruction{
      "", {{claim.result, Role::Written}, {claim.counter}, {claim.turn}, {claim.tiles}}, Kind::ClaimTile};
}

std::optional<TileClaim> as_claim(const Stmt &s) {
  const auto *mark = s.as<Instruction>();
  if (mark == nullptr || mark->kind != Kind::ClaimTile) {
    return std::nullopt;
  }
  return TileClaim{mark->operands[0].value, mark->operands[1].value, mark->operands[2].value, mark->operands[3].value};
}

Stmt count_up(const Expr &result, const Expr &word) {
  return Instruction{"atom.global.add.u32 $0, [$1], 1;", {{result, Role::Written}, {word, Role::Written}}};
}

Stmt leave_loop(const Expr &condition) {
  return Instruction{"", {{condition}}, Kind::LeaveLoop};
}

Stmt mbarrier_init(const Expr &mbarrier, int arrivals) {
  return Instruction{concat("mbarrier.init.shared::cta.b64 [$0], ", arrivals, ';'), {{mbarrier}}};
}

Stmt mbarrier_arrive(const Expr &mbarrier) {
  return Instruction{"mbarrier.arrive.shared::cta.b64 _, [$0];", {{mbarrier}}};
}

Stmt mbarrier_arrive_expecting(const Expr &mbarrier, const Expr &bytes) {
  return Instruction{"mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", {{mbarrier}, {bytes}}};
}

Stmt mbarrier_wait(const Expr &mbarrier, const Expr &parity) {
  return Instruction{"{ .reg .pred done; waiting: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
                     "@!done bra waiting; }",
                     {{mbarrier}, {parity}}};
}

Stmt proxy_fence(MemoryType memory) {
  return is_shared(memory) ? Instruction{"fence.proxy.async.shared::cta;", {}, Kind::SharedFence}
                           : Instruction{"fence.proxy.async.global;", {}, Kind::GlobalFence};
}

bool is_wgmma_fence(const Stmt &s) {
  const auto *instruction = s.as<Instruction>();
  return instruction != nullptr && instruction->kind == Kind::MatrixFence;
}

Stmt warp_barrier() {
  return Instruction{"bar.warp.sync 0xffffffff;", {}};
}

Stmt set_register_count(int count, bool grows) {
  return Instruction{.text = concat("setmaxnreg.", grows ? "inc" : "dec", ".sync.aligned.u32 ", count, ';'),
                     .operands = {},
                     .is_for_one_generation = true};
}

} // namespace sylvite::ir
