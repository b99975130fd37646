#include "codegen/host/host_emitter.h"

#include <llvm/IR/Module.h>

#include "codegen/common/expansions.h"
#include "ir/build.h"
#include "ir/c_string.h"
#include "ir/intrinsics.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

llvm::Constant *constant_text(llvm::Module &module, const std::string &contents) {
  llvm::GlobalVariable *text = llvm::IRBuilder<>(module.getContext()).CreateGlobalString(contents, "", 0, &module);
  // A C function that is passed one may read it in vectors.
  text->setAlignment(llvm::Align(32));
  return text;
}

llvm::Constant *HostContext::text(llvm::Module &host_module, const std::string &contents) {
  llvm::Constant *&known = texts[contents];
  if (!known && imported_texts && has_generated_name(contents)) {
    known = host_module.getOrInsertGlobal(text_symbol(imported_texts->size()),
                                          llvm::Type::getInt8Ty(host_module.getContext()));
    imported_texts->push_back(as_c_string(contents));
  } else if (!known) {
    known = constant_text(host_module, as_c_string(contents));
  }
  return known;
}

HostEmitter::HostEmitter(llvm::Function &function, HostContext &context)
    : Emitter(function, context, context.capabilities), host_(context) {
  function.setDoesNotThrow();
}

llvm::CallInst *HostEmitter::call_unchecked(const char *name, llvm::Type *result, std::vector<Value *> arguments,
                                            size_t fixed_arguments) {
  arguments.insert(arguments.begin(), function_.getArg(0));
  std::vector<llvm::Type *> signature;
  for (size_t i = 0; i < arguments.size() && i <= fixed_arguments; i++) {
    signature.push_back(arguments[i]->getType());
  }
  llvm::FunctionType *type = llvm::FunctionType::get(result, signature, fixed_arguments != SIZE_MAX);
  return builder_.CreateCall(module_.getOrInsertFunction(name, type), arguments);
}

void HostEmitter::return_if(Value *condition, Callback<Value *()> code) {
  emit_if(condition, [&] {
    builder_.CreateRet(code());
    builder_.SetInsertPoint(new_block()); // Never reached.
  });
}

void HostEmitter::call_runtime(const char *name, std::vector<Value *> arguments) {
  Value *code = call_unchecked(name, builder_.getInt32Ty(), std::move(arguments));
  return_if(builder_.CreateIsNotNull(code), [&] { return code; });
}

llvm::Value *HostEmitter::ask_runtime(const char *name, std::vector<Value *> arguments, llvm::Type *result) {
  Value *answer = entry_alloca(result);
  arguments.push_back(answer);
  call_runtime(name, std::move(arguments));
  return builder_.CreateLoad(result, answer);
}

void HostEmitter::fail_unless(const Expr &condition, int code, const std::vector<Expr> &parts, size_t first_part) {
  return_if(builder_.CreateNot(value_of(condition)), [&]() -> Value * {
    Message message = message_of(parts, first_part);
    message.arguments.insert(message.arguments.begin(), {builder_.getInt32(code), text(message.format)});
    llvm::CallInst *call = call_unchecked("sylvite_rt_fail", builder_.getInt32Ty(), std::move(message.arguments), 2);
    call->addFnAttr(llvm::Attribute::Cold);
    return call;
  });
}

void HostEmitter::emit_special(const Stmt &s) {
  const auto *loop = s.as<For>();
  if (const auto *allocate = s.as<Allocate>()) {
    emit_allocate(*allocate);
  } else if (const auto *assertion = s.as<Assert>()) {
    fail_unless(assertion->condition, assertion->code, assertion->message);
  } else if (s.as<Launch>()) {
    emit_launch(s);
  } else if (loop && loop->kind == LoopKind::Parallel) {
    emit_parallel(s);
  } else {
    internal_error("the host cannot run this statement:\n", s);
  }
}

llvm::Value *HostEmitter::compute_float_function(const Expr &e) {
  Expr polynomial = e.op() == Op::Math && !is_strict(e) ? as_polynomial(e) : Expr();
  return polynomial.defined() ? value_of(polynomial) : nullptr;
}

llvm::Value *HostEmitter::compute_special(const Expr &e) {
  internal_check(e.type().is_scalar(), "a call is a vector");
  switch (e.op()) {
  case Op::String:
    return text(e->entity->name);
  case Op::Builtin:
    return ask_runtime("sylvite_rt_sm_count", {}, builder_.getInt32Ty());
  case Op::Print: {
    Value *value = value_of(e[0]);
    Message message = message_of(e->operands, 1);
    message.arguments.insert(message.arguments.begin(), text(message.format));
    call_unchecked("sylvite_rt_print", builder_.getVoidTy(), std::move(message.arguments), 1);
    return value;
  }
  case Op::Require:
    fail_unless(e[0], sylvite_error_code_requirement_failed, e->operands, 2);
    return value_of(e[1]);
  default:
    return intrinsic_of(e) ? compute_intrinsic(e) : call_extern(e);
  }
}

llvm::Value *HostEmitter::call_extern(const Expr &e) {
  const std::string &name = e->entity->name;
  if (!may_name_c_function(name)) {
    user_error("The pipeline calls ", as_json(name), ", which is not a name that a C function of yours can have.");
  }
  return call_users_function(e);
}

} // namespace sylvite::ir
