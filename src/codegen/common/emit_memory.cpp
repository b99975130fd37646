// The Emitter's addresses, loads, stores and atomics.
#include "codegen/common/emitter.h"

#include <algorithm>

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "arith/linear.h"
#include "codegen/common/expansions.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The distance between the lanes of an index, if it is a constant.
std::optional<int64_t> stride_of(const Expr &index) {
  return index.op() == Op::Ramp && index[0].type().is_scalar() ? as_int(index[1]) : std::nullopt;
}

bool is_dense(const Expr &access) {
  return access.type().is_scalar() || stride_of(access[0]) == 1;
}

Expr lane_index(const Expr &index, int lane) {
  if (index.type().is_scalar()) {
    return index;
  }
  if (index.op() == Op::Ramp && index[0].type().is_scalar()) {
    return lane == 0 ? index[0] : index[0] + index[1] * lane;
  }
  return index.op() == Op::Broadcast && index[0].type().is_scalar() ? index[0] : slice_lanes(index, lane);
}

/// The scalar that a predicate has in every lane, if it has one.
Expr uniform_predicate(const Expr &access) {
  const Expr &predicate = predicate_of(access);
  const Expr &single = predicate.op() == Op::Broadcast ? predicate[0] : predicate;
  return single.type().is_scalar() ? single : Expr();
}

llvm::Align element_alignment(const Expr &access) {
  return llvm::Align(access.type().bytes());
}

llvm::Align first_lane_alignment(const Expr &access, const Capabilities &capabilities) {
  const uint64_t most_that_matters = capabilities.has_vector_unit ? host_alignment : 64;
  uint64_t known = std::min(access->payload & -access->payload, most_that_matters);
  return llvm::Align(std::max<uint64_t>(known, access.type().bytes()));
}

bool mentions(const Expr &e, const Expr &target) {
  bool found = false;
  visit(e, [&](const Expr &node) {
    found = found || node == target;
    return !found && node->reads_memory;
  });
  return found;
}

/// The `rest` for which `value` is `target op rest`, where subtracting counts as adding. Undefined if there is none.
Expr rest_of(const Expr &value, const Expr &target, Op op) {
  bool subtracts = value.op() == Op::Sub && op == Op::Add;
  if (value.op() != op && !subtracts) {
    return {};
  }
  bool on_left = mentions(value[0], target);
  if (on_left == mentions(value[1], target) || (subtracts && !on_left)) {
    return {};
  }
  const Expr &inner = value[on_left ? 0 : 1];
  Expr other = value[on_left ? 1 : 0];
  if (subtracts) {
    other = other.type().is_float() ? math(MathFunction::Negate, {other}) : constant(other.type(), 0) - other;
  }
  if (inner == target) {
    return other;
  }
  Expr rest = value->strict ? Expr() : rest_of(inner, target, op);
  return rest.defined() ? binary(op, rest, other) : rest;
}

std::optional<llvm::AtomicRMWInst::BinOp> atomic_instruction(Op op, Type type) {
  using Instruction = llvm::AtomicRMWInst;
  if (type.is_float() || type.is_bool() || type.is_handle()) {
    return type.is_float() && op == Op::Add ? std::optional(Instruction::FAdd) : std::nullopt;
  }
  switch (op) {
  case Op::Add:
    return Instruction::Add;
  case Op::Min:
    return type.is_int() ? Instruction::Min : Instruction::UMin;
  case Op::Max:
    return type.is_int() ? Instruction::Max : Instruction::UMax;
  case Op::BitAnd:
    return Instruction::And;
  case Op::BitOr:
    return Instruction::Or;
  case Op::BitXor:
    return Instruction::Xor;
  default:
    return std::nullopt;
  }
}

} // namespace

const Emitter::Storage &Emitter::storage_of(const Expr &access) {
  auto found = storage_.find(access->entity->id);
  if (found == storage_.end() || (!found->second.base && found->second.elements.empty())) {
    internal_error(access->entity->name, " is accessed where it has no memory");
  }
  if (indices_of(access).size() != 1) {
    internal_error("the access ", access, " is not flat");
  }
  return found->second;
}

int Emitter::loop_depth_of(const Expr &e) {
  if (e->reads_memory) {
    return loop_depth_;
  }
  if (auto found = loop_depths_.find(e); found != loop_depths_.end()) {
    return found->second;
  }
  int depth = 0;
  for (const Expr &operand : e->operands) {
    depth = std::max(depth, loop_depth_of(operand));
  }
  return loop_depths_[e] = depth;
}

llvm::Value *Emitter::element_pointer(const Expr &access, const Expr &index) {
  const Storage &storage = storage_of(access);
  if (!storage.base) {
    auto *element = llvm::dyn_cast<llvm::ConstantInt>(value_of(index));
    if (!element || element->getZExtValue() >= storage.elements.size()) {
      internal_error(access, " is not one of the ", storage.elements.size(), " registers of its Array");
    }
    return storage.elements[element->getZExtValue()];
  }
  llvm::Type *element_type = memory_type_of(access.array()->type);
  llvm::Type *offset_type = module_.getDataLayout().getIndexType(storage.base->getType());
  Value *pointer = storage.base;
  auto advance = [&](const Expr &offset) {
    Value *elements = builder_.CreateIntCast(value_of(offset), offset_type, offset.type().is_int());
    pointer = builder_.CreateGEP(element_type, pointer, elements);
  };
  if (!is_index_type(index.type())) {
    advance(index);
    return pointer;
  }
  // One step for each loop, outermost first, and the constant last. So each loop adds only its own part, and accesses
  // that differ by a constant share a register.
  Linear sum = linear_form(index);
  std::vector<Linear> steps(loop_depth_ + 1, Linear{sum.type, 0, {}});
  for (const Linear::Term &term : sum.terms) {
    steps[std::min(loop_depth_of(term.atom), loop_depth_)].terms.push_back(term);
  }
  for (const Linear &step : steps) {
    if (!step.terms.empty()) {
      advance(step.to_expr());
    }
  }
  if (sum.constant != 0) {
    advance(constant(Int(64), sum.constant));
  }
  return pointer;
}

llvm::Value *Emitter::lane_pointer(const Expr &access, int lane) {
  return element_pointer(access, lane_index(access[0], lane));
}

llvm::Value *Emitter::address_of(const Expr &access) {
  return lane_pointer(access, 0);
}

void Emitter::prepare_address(const Expr &access) {
  auto storage = storage_.find(access->entity->id);
  bool is_addressable = storage != storage_.end() && storage->second.base;
  if (!access[0]->reads_memory && !access[0]->has_effects && is_addressable) {
    address_of(access);
  }
}

llvm::Instruction *Emitter::tagged(llvm::Instruction *instruction, const Expr &access) {
  const auto &array = static_cast<const Array &>(*access->entity);
  const Storage &storage = storage_of(access);
  // Arrays in shared memory take turns at the same bytes, so they may alias.
  if (!storage.base || is_shared(array.memory)) {
    return instruction;
  }
  if (storage.read_count) {
    const auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(instruction->getType());
    Value *before = builder_.CreateLoad(builder_.getInt64Ty(), storage.read_count);
    builder_.CreateStore(builder_.CreateAdd(before, builder_.getInt64(vector ? vector->getNumElements() : 1)),
                         storage.read_count);
  }
  if (storage.is_invariant && llvm::isa<llvm::LoadInst>(instruction)) {
    instruction->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(builder_.getContext(), {}));
  }
  uint64_t group = context_.in_place.alias_group(array);
  llvm::MDNode *&tag = alias_tags_[group];
  if (!tag) {
    llvm::MDBuilder metadata(builder_.getContext());
    llvm::MDNode *type = metadata.createTBAAScalarTypeNode(std::to_string(group), metadata.createTBAARoot("arrays"));
    tag = metadata.createTBAAStructTagNode(type, type, 0);
  }
  instruction->setMetadata(llvm::LLVMContext::MD_tbaa, tag);
  return instruction;
}

llvm::Value *Emitter::compute_load(const Expr &e) {
  Expr predicate = uniform_predicate(e);
  if (!predicate.defined()) {
    return load_some_lanes(e);
  }
  if (!is_true(predicate)) {
    prepare_address(e);
  }
  return emit_choice(
      value_of(predicate), [&] { return load_all_lanes(e); },
      [&]() -> Value * { return llvm::Constant::getNullValue(type_of(e.type())); });
}

llvm::Value *Emitter::load_all_lanes(const Expr &e) {
  auto load_at = [&](Value *pointer, Type type, llvm::Align alignment) {
    return from_memory(tagged(builder_.CreateAlignedLoad(memory_type_of(type), pointer, alignment), e), type);
  };
  if (is_dense(e)) {
    return load_at(address_of(e), e.type(), first_lane_alignment(e, capabilities_));
  }
  if (Value *vector = capabilities_.has_vector_unit ? load_scattered(e) : nullptr) {
    return vector;
  }
  return from_lanes(
      e.type(), [&](int lane) { return load_at(lane_pointer(e, lane), e.type().element_of(), element_alignment(e)); });
}

llvm::Value *Emitter::load_some_lanes(const Expr &e) {
  Value *mask = value_of(predicate_of(e));
  if (capabilities_.has_vector_unit && is_dense(e)) {
    llvm::Type *type = memory_type_of(e.type());
    Value *zero = llvm::Constant::getNullValue(type);
    return from_memory(tagged(builder_.CreateMaskedLoad(type, address_of(e), element_alignment(e), mask, zero), e),
                       e.type());
  }
  if (e[0].op() != Op::Ramp) {
    value_of(e[0]); // Once, not under each lane's branch.
  }
  return from_lanes(e.type(), [&](int lane) {
    return emit_choice(
        lane_of(mask, lane), [&] { return load_all_lanes(load(e.array(), {lane_index(e[0], lane)})); },
        [&]() -> Value * { return llvm::Constant::getNullValue(type_of(e.type().element_of())); });
  });
}

void Emitter::emit_store(const Store &store) {
  if (const char *scope = store.atomic ? atomic_scope(*store.target.array()) : nullptr) {
    emit_atomic(store, scope);
    return;
  }
  Value *value = to_memory(value_of(store.value), store.value.type());
  if (Expr predicate = uniform_predicate(store.target); predicate.defined()) {
    if (!is_true(predicate)) {
      prepare_address(store.target);
    }
    emit_if(value_of(predicate), [&] { store_all_lanes(store.target, value); });
  } else {
    store_some_lanes(store.target, value);
  }
}

void Emitter::store_all_lanes(const Expr &target, Value *value) {
  if (is_dense(target)) {
    tagged(builder_.CreateAlignedStore(value, address_of(target), first_lane_alignment(target, capabilities_)), target);
    return;
  }
  for (int lane = 0; lane < target.type().lanes(); lane++) {
    Value *pointer = lane_pointer(target, lane);
    tagged(builder_.CreateAlignedStore(lane_of(value, lane), pointer, element_alignment(target)), target);
  }
}

void Emitter::store_some_lanes(const Expr &target, Value *value) {
  Value *mask = value_of(predicate_of(target));
  if (capabilities_.has_vector_unit && is_dense(target)) {
    tagged(builder_.CreateMaskedStore(value, address_of(target), element_alignment(target), mask), target);
    return;
  }
  value_of(target[0]); // Before any lane is written, since it may read this Array.
  for (int lane = 0; lane < target.type().lanes(); lane++) {
    emit_if(lane_of(mask, lane),
            [&] { store_all_lanes(load(target.array(), {lane_index(target[0], lane)}), lane_of(value, lane)); });
  }
}

void Emitter::emit_atomic(const Store &store, const char *scope_name) {
  const Expr &target = store.target;
  Type type = target.type();
  internal_check(type.is_scalar(), "an atomic store to ", target->entity->name, " is a vector");
  llvm::SyncScope::ID scope = builder_.getContext().getOrInsertSyncScopeID(scope_name);
  Op op = store.value.op() == Op::Sub ? Op::Add : store.value.op();
  std::optional<llvm::AtomicRMWInst::BinOp> instruction = atomic_instruction(op, type);
  const bool adds_halves =
      type.is_bfloat() ? capabilities_.adds_bfloat16_atomically : capabilities_.adds_float16_atomically;
  if (is_short_float(type) ? !adds_halves || type.is_float8() : type.bytes() < capabilities_.swap_bytes) {
    instruction.reset();
  }
  Expr rest = instruction ? rest_of(store.value, target, op) : Expr();
  emit_if(value_of(predicate_of(target)), [&] {
    if (!rest.defined()) {
      emit_compare_and_swap(store, scope);
      return;
    }
    Value *operand = value_of(rest);
    if (is_short_float(type)) {
      operand = builder_.CreateBitCast(operand, type.is_bfloat() ? builder_.getBFloatTy() : builder_.getHalfTy());
    }
    builder_.CreateAtomicRMW(*instruction, address_of(target), operand, element_alignment(target),
                             llvm::AtomicOrdering::Monotonic, scope);
  });
}

void Emitter::emit_compare_and_swap(const Store &store, llvm::SyncScope::ID scope) {
  const Expr &target = store.target;
  constexpr llvm::AtomicOrdering relaxed = llvm::AtomicOrdering::Monotonic;
  // What does not depend on the old value is computed once, effects and all, however often the swap is tried.
  if (!contains_op(store.value, Op::Branch)) {
    visit(store.value, [&](const Expr &node) {
      bool depends = mentions(node, target);
      if (!depends) {
        value_of(node);
      }
      return depends && node != target;
    });
  }
  // A narrow element is swapped with the word around it. LLVM's own way to do that reads the word without an atomic.
  const int bytes = std::max(target.type().bytes(), capabilities_.swap_bytes);
  const llvm::Align alignment(bytes);
  llvm::Type *bits_type = builder_.getIntNTy(8 * target.type().bytes()), *word_type = builder_.getIntNTy(8 * bytes);
  Value *pointer = address_of(target), *shift = llvm::ConstantInt::get(word_type, 0);
  if (word_type != bits_type) {
    Value *offset = builder_.CreateAnd(builder_.CreatePtrToInt(pointer, word_type), bytes - 1);
    pointer = builder_.CreatePtrAdd(pointer, builder_.CreateNeg(offset));
    shift = builder_.CreateShl(offset, 3);
  }
  llvm::LoadInst *first_guess = builder_.CreateAlignedLoad(word_type, pointer, alignment);
  first_guess->setAtomic(relaxed, scope);

  llvm::BasicBlock *before = builder_.GetInsertBlock(), *attempt = new_block();
  builder_.CreateBr(attempt);
  builder_.SetInsertPoint(attempt);
  llvm::PHINode *old_word = builder_.CreatePHI(word_type, 2);
  old_word->addIncoming(first_guess, before);
  Value *old_bits = builder_.CreateTrunc(builder_.CreateLShr(old_word, shift), bits_type);
  bind(target, from_memory(builder_.CreateBitOrPointerCast(old_bits, memory_type_of(target.type())), target.type()));
  Value *new_word = builder_.CreateBitOrPointerCast(to_memory(value_of(store.value), target.type()), bits_type);
  if (word_type != bits_type) {
    Value *change = builder_.CreateZExt(builder_.CreateXor(old_bits, new_word), word_type);
    new_word = builder_.CreateXor(old_word, builder_.CreateShl(change, shift));
  }
  Value *outcome = builder_.CreateAtomicCmpXchg(pointer, old_word, new_word, alignment, relaxed, relaxed, scope);
  old_word->addIncoming(builder_.CreateExtractValue(outcome, 0), builder_.GetInsertBlock());
  llvm::BasicBlock *done = new_block();
  builder_.CreateCondBr(builder_.CreateExtractValue(outcome, 1), done, attempt);
  builder_.SetInsertPoint(done);
}

} // namespace sylvite::ir
