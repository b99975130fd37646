#include "gpu/instructions.h"

#include "ir/support.h"

namespace sylvite::ir {

namespace {

using Role = Instruction::Role;
using Kind = Instruction::Kind;

constexpr MatrixTypes matrix_types[] = {
    {Float(16), Float(32), "f16", "f32", true},   {BFloat(16), Float(32), "bf16", "f32", true},
    {Float(32), Float(32), "tf32", "f32", false}, {Int(8), Int(32), "s8", "s32", false},
    {UInt(8), Int(32), "u8", "s32", false},
};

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

Stmt on_hopper(std::string text, std::vector<Instruction::Operand> operands = {}) {
  return Instruction{std::move(text), std::move(operands), Kind::Other, std::nullopt, true};
}

/// PTX that builds the operand's descriptor in the register `name`. Groups of eight rows follow each other, and only
/// an operand that is dense in x or y spans several panels.
std::string describe(Instruction &instruction, const char *name, const MatrixOperand &operand) {
  int mode = operand.swizzle_bytes == 128 ? 1 : operand.swizzle_bytes == 64 ? 2 : 3;
  uint32_t low = (operand.is_dense_in_k ? 1 : operand.panel_bytes >> 4) << 16;
  uint32_t high = (8 * operand.swizzle_bytes >> 4) | static_cast<uint32_t>(mode) << 30;
  return concat("bfe.u32 low, ", add(instruction, operand.address, Role::Read), ", 4, 14; add.u32 low, low, ", low,
                "; mov.b32 high, ", high, "; mov.b64 ", name, ", {low, high}; ");
}

} // namespace

const MatrixTypes *find_matrix_types(Type operand, Type sum) {
  for (const MatrixTypes &types : matrix_types) {
    if (types.operand == operand && types.sum == sum) {
      return &types;
    }
  }
  return nullptr;
}

Stmt wgmma(const MatrixTypes &types, const std::vector<Expr> &sums, const MatrixOperand &a, const MatrixOperand &b) {
  Instruction instruction{"", {}, Kind::Other, AsyncQueue::Matrix, true};
  std::string sum_names = add_list(instruction, sums, Role::Updated);
  std::string descriptors = describe(instruction, "a", a);
  descriptors += describe(instruction, "b", b);
  std::string scales = types.sum.is_float() ? ", 1, 1" : "";
  std::string transposes = types.transposes ? concat(", ", !a.is_dense_in_k, ", ", !b.is_dense_in_k) : "";
  instruction.text = concat("{ .reg .b32 low, high; .reg .b64 a, b; ", descriptors, "wgmma.mma_async.sync.aligned.m64n",
                            2 * sums.size(), 'k', types.depth(), '.', types.sum_name, '.', types.operand_name, '.',
                            types.operand_name, ' ', sum_names, ", a, b, 1", scales, transposes, "; }");
  return instruction;
}

Stmt wgmma_fence() {
  return on_hopper("wgmma.fence.sync.aligned;");
}

Stmt mma(const MatrixTypes &types, const std::vector<Expr> &sums, const std::vector<Expr> &a,
         const std::vector<Expr> &b) {
  Instruction instruction;
  std::string sum_names = add_list(instruction, sums, Role::Updated);
  std::string a_names = add_list(instruction, a, Role::Read);
  std::string b_names = add_list(instruction, b, Role::Read);
  instruction.text = concat("mma.sync.aligned.m16n8k", types.depth(), ".row.col.", types.sum_name, '.',
                            types.operand_name, '.', types.operand_name, '.', types.sum_name, ' ', sum_names, ", ",
                            a_names, ", ", b_names, ", ", sum_names, ';');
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
  return instruction != nullptr && instruction->text.starts_with("wgmma.fence");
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
