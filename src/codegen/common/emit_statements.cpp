// The Emitter's statements, control flow and scopes.
#include "codegen/common/emitter.h"

#include <llvm/IR/Module.h>

#include "ir/build.h"
#include "ir/c_string.h"
#include "ir/traverse.h"

namespace sylvite::ir {

Emitter::Emitter(llvm::Function &function, EmitContext &context, const Capabilities &capabilities)
    : function_(function), module_(*function.getParent()), builder_(function.getContext()), context_(context),
      capabilities_(capabilities) {
  builder_.SetInsertPoint(new_block());
}

Emitter::Scope::~Scope() {
  for (; emitter_.pure_order_.size() > size_; emitter_.pure_order_.pop_back()) {
    emitter_.pure_values_.erase(emitter_.pure_order_.back());
  }
}

void Emitter::forget_impure_since(size_t size) {
  for (; impure_order_.size() > size; impure_order_.pop_back()) {
    impure_values_.erase(impure_order_.back());
  }
}

void Emitter::rebind(const Expr &variable, Value *value) {
  std::erase_if(pure_values_, [&](const auto &known) { return uses_variable(known.first, variable); });
  pure_values_[variable] = value;
}

void Emitter::end_statement() {
  forget_impure_since(0);
}

void Emitter::emit(const Stmt &s) {
  if (!s.defined()) {
    return;
  }
  const auto *loop = s.as<For>();
  if (const auto *sequence = s.as<Block>()) {
    for (const Stmt &stmt : sequence->stmts) {
      emit(stmt);
    }
  } else if (s.as<Let>()) {
    emit_let(s);
  } else if (loop && loop->kind == LoopKind::Serial) {
    emit_for(s);
  } else if (const auto *conditional = s.as<If>()) {
    emit_conditional(*conditional);
  } else if (const auto *store = s.as<Store>()) {
    emit_store(*store);
  } else if (const auto *produce = s.as<Produce>()) {
    emit(produce->body);
  } else if (const auto *evaluate = s.as<Evaluate>()) {
    value_of(evaluate->value);
  } else {
    emit_special(s);
  }
  end_statement();
}

void Emitter::emit_let(const Stmt &s) {
  const Let &let = *s.as<Let>();
  Value *value = value_of(let.value);
  end_statement();
  Scope scope(*this);
  Analyzer::Scope known = context_.analyzer.enter(s);
  bind(let.variable, value);
  if (let.value.type().is_int()) {
    loop_depths_[let.variable] = loop_depth_of(let.value);
  }
  emit(let.body);
}

void Emitter::emit_for(const Stmt &s) {
  const For &loop = *s.as<For>();
  Value *extent = value_of(loop.extent);
  end_statement();
  Analyzer::Scope known = context_.analyzer.enter(s);
  loop_depths_[loop.variable] = ++loop_depth_;
  auto body = [&](Value *index) {
    bind(loop.variable, index);
    emit(loop.body);
  };
  if (llvm::BranchInst *latch = emit_loop(extent, body)) {
    guide_unrolling(loop, extent, *latch);
  }
  loop_depth_--;
}

llvm::BranchInst *Emitter::emit_loop(Value *extent, Callback<void(Value *)> body) {
  llvm::BranchInst *latch = nullptr;
  llvm::Type *type = extent->getType();
  Value *zero = llvm::ConstantInt::get(type, 0);
  emit_if(builder_.CreateICmpSGT(extent, zero), [&] {
    llvm::BasicBlock *before = builder_.GetInsertBlock(), *head = new_block();
    builder_.CreateBr(head);
    builder_.SetInsertPoint(head);
    llvm::PHINode *index = builder_.CreatePHI(type, 2);
    index->addIncoming(zero, before);
    // A later loop may bind the same variable, and must not find this one's values.
    Scope scope(*this);
    std::vector<llvm::BasicBlock *> outer_exits = std::exchange(loop_exits_, {});
    body(index);
    Value *next = builder_.CreateAdd(index, llvm::ConstantInt::get(type, 1), "", true, true);
    index->addIncoming(next, builder_.GetInsertBlock());
    llvm::BasicBlock *after = new_block();
    latch = builder_.CreateCondBr(builder_.CreateICmpNE(next, extent), head, after);
    for (llvm::BasicBlock *exit : std::exchange(loop_exits_, std::move(outer_exits))) {
      llvm::BranchInst::Create(after, exit);
    }
    builder_.SetInsertPoint(after);
  });
  return latch;
}

void Emitter::leave_loop_if(Value *condition) {
  llvm::BasicBlock *rest = new_block();
  builder_.CreateCondBr(condition, loop_exits_.emplace_back(new_block()), rest);
  builder_.SetInsertPoint(rest);
}

void Emitter::emit_conditional(const If &conditional) {
  Value *condition = value_of(conditional.condition);
  if (const auto *store = conditional.then_case.as<Store>()) {
    prepare_address(store->target);
  }
  end_statement();
  auto side = [&](const Stmt &s) -> Value * {
    emit(s);
    return nullptr;
  };
  emit_choice(condition, [&] { return side(conditional.then_case); }, [&] { return side(conditional.else_case); });
}

void Emitter::emit_if(Value *condition, Callback<void()> then_case) {
  auto if_true = [&]() -> Value * {
    then_case();
    return nullptr;
  };
  emit_choice(condition, if_true, []() -> Value * { return nullptr; });
}

llvm::Value *Emitter::emit_choice(Value *condition, Callback<Value *()> if_true, Callback<Value *()> if_false) {
  if (auto *known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    return known->isOne() ? if_true() : if_false();
  }
  struct Side {
    llvm::BasicBlock *first, *last;
    Value *value;
  };
  auto emit_side = [&](Callback<Value *()> body) {
    Scope scope(*this);
    size_t impure_count = impure_order_.size();
    llvm::BasicBlock *first = new_block();
    builder_.SetInsertPoint(first);
    Value *value = body();
    forget_impure_since(impure_count);
    return Side{first, builder_.GetInsertBlock(), value};
  };
  llvm::BasicBlock *before = builder_.GetInsertBlock();
  Side taken = emit_side(if_true), other = emit_side(if_false);
  llvm::BasicBlock *after = new_block();
  llvm::BranchInst::Create(taken.first, other.first, condition, before);
  llvm::BranchInst::Create(after, taken.last);
  llvm::BranchInst::Create(after, other.last);
  builder_.SetInsertPoint(after);
  if (!taken.value) {
    return nullptr;
  }
  llvm::PHINode *result = builder_.CreatePHI(taken.value->getType(), 2);
  result->addIncoming(taken.value, taken.last);
  result->addIncoming(other.value, other.last);
  return result;
}

llvm::AllocaInst *Emitter::entry_alloca(llvm::Type *type) {
  llvm::BasicBlock &entry = function_.getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::CallInst *Emitter::call_users_function(const std::string &name, Type result, std::span<const Expr> operands,
                                             const std::vector<Value *> &arguments) {
  std::vector<llvm::Type *> signature;
  signature.reserve(arguments.size());
  for (Value *argument : arguments) {
    signature.push_back(argument->getType());
  }
  llvm::FunctionType *type = llvm::FunctionType::get(type_of(result), signature, false);
  llvm::CallInst *call = builder_.CreateCall(module_.getOrInsertFunction(name, type), arguments);
  // The user may have replaced a function that LLVM thinks it knows.
  call->addFnAttr(llvm::Attribute::NoBuiltin);
  for (unsigned i = 0; i < operands.size(); i++) {
    if (Type operand = operands[i].type(); operand.bits() < 32) {
      call->addParamAttr(i, operand.is_int() ? llvm::Attribute::SExt : llvm::Attribute::ZExt);
    }
  }
  return call;
}

llvm::CallInst *Emitter::call_users_function(const Expr &call) {
  std::vector<Value *> arguments;
  for (const Expr &operand : call->operands) {
    arguments.push_back(value_of(operand));
  }
  llvm::CallInst *result = call_users_function(call->entity->name, call.type(), call->operands, arguments);
  if (call->payload == 0) {
    result->setOnlyReadsMemory();
  }
  return result;
}

Emitter::Message Emitter::message_of(const std::vector<Expr> &parts, size_t first) {
  Message message;
  for (size_t i = first; i < parts.size(); i++) {
    const Expr &part = parts[i];
    Type type = part.type();
    if (part.op() == Op::String) {
      for (char c : as_c_string(part->entity->name)) {
        message.format.append(c == '%' ? 2 : 1, c);
      }
    } else if (type.is_handle()) {
      message.format += contains_op(part, Op::String) ? "%s" : "%p";
      message.arguments.push_back(value_of(part));
    } else if (type.is_float()) {
      message.format += type.bits() == 64 ? "%e" : "%f";
      message.arguments.push_back(value_of(cast(Float(64), part)));
    } else {
      message.format += type.is_int() ? "%lld" : "%llu";
      message.arguments.push_back(value_of(cast(type.with_bits(64), part)));
    }
  }
  return message;
}

} // namespace sylvite::ir
