// A call, from its arguments to its body. No buffer is touched or moved until every check has passed.
#include "codegen/host/host_emitter.h"

#include <llvm/IR/Module.h>

#include "codegen/host/allocate_late.h"
#include "codegen/host/release_early.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

namespace {

constexpr std::pair<Expr BufferArgument::Dimension::*, size_t> dimension_fields[] = {
    {&BufferArgument::Dimension::min, offsetof(sylvite_dimension_t, min)},
    {&BufferArgument::Dimension::extent, offsetof(sylvite_dimension_t, extent)},
    {&BufferArgument::Dimension::stride, offsetof(sylvite_dimension_t, stride)}};

bool is_long(const Module &pipeline) {
  // Past this many stages and buffers, LLVM takes longer over one function than over one for each stage.
  constexpr size_t most_parts = 64;
  size_t parts = pipeline.program.buffers.size();
  visit(pipeline.body, [&](const Stmt &s) {
    parts += s.as<Produce>() != nullptr ? 1 : 0;
    return s.as<For>() == nullptr && s.as<Launch>() == nullptr;
  });
  return parts > most_parts;
}

} // namespace

void HostEmitter::emit_entry_point(llvm::Module &module, const std::string &symbol, HostContext &context) {
  llvm::IRBuilder<> builder(module.getContext());
  llvm::Type *pointer = builder.getPtrTy(), *integer = builder.getInt32Ty();
  llvm::FunctionType *type = llvm::FunctionType::get(integer, {pointer, pointer}, false);
  llvm::Function *entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  // The dots keep these names apart from any C function that the pipeline calls.
  llvm::Function *body = llvm::Function::Create(type, llvm::Function::InternalLinkage, "pipeline.body", module);
  HostEmitter(*body, context).emit_pipeline(body->getArg(1));

  entry->setDoesNotThrow();
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", entry));
  llvm::AllocaInst *call = builder.CreateAlloca(llvm::ArrayType::get(builder.getInt8Ty(), sizeof(sylvite_rt_call)));
  call->setAlignment(llvm::Align(alignof(sylvite_rt_call)));
  builder.CreateCall(module.getOrInsertFunction("sylvite_rt_begin", builder.getVoidTy(), pointer, pointer),
                     {call, entry->getArg(0)});
  Value *code = builder.CreateCall(body, {call, entry->getArg(1)});
  builder.CreateRet(
      builder.CreateCall(module.getOrInsertFunction("sylvite_rt_end", integer, pointer, integer), {call, code}));
}

void HostEmitter::emit_pipeline(Value *arguments) {
  const Module &pipeline = host_.module;
  const std::vector<BufferArgument> &buffers = pipeline.program.buffers;
  Value *table = argument_table(), *count = builder_.getInt32(buffers.size());
  Value *is_query = ask_runtime("sylvite_rt_check_buffers", {table, arguments, count}, builder_.getInt32Ty());
  bind_arguments(arguments);
  is_host_only_ = true;
  if (pipeline.entry.answers_queries) {
    return_if(builder_.CreateIsNotNull(is_query), [&] {
      emit(pipeline.entry.coordinate_checks);
      answer_bounds_queries(arguments);
      return builder_.getInt32(0);
    });
  }
  emit(pipeline.entry.checks);
  is_host_only_ = false;
  if (pipeline.entry.has_work.defined()) {
    return_if(builder_.CreateNot(value_of(pipeline.entry.has_work)), [&] { return builder_.getInt32(0); });
  }
  call_runtime("sylvite_rt_check_overlap", {table, arguments, count, alias_table()});
  if (contains(pipeline.body, StmtKind::Launch)) {
    internal_check(host_.kernels, "there is a kernel, but no CUDA in the target");
    call_runtime("sylvite_rt_load_module", {host_.runtime_module});
  }

  Uses uses = find_uses(pipeline.body);
  for (const ArrayUse &use : llvm::concat<const ArrayUse>(uses.arrays, uses.local_arrays)) {
    host_.array_uses.emplace(use.array->id, use);
  }
  for (size_t i = 0; i < buffers.size(); i++) {
    const Array &array = *buffers[i].array;
    auto use = host_.array_uses.find(array.id);
    if (use == host_.array_uses.end()) {
      continue;
    }
    Home &home = homes_[array.id];
    if (is_in_bank(array)) {
      acquire_table(use->second, argument(arguments, i));
    } else if (array.role == Array::Role::Input) {
      acquire(use->second, argument(arguments, i), false);
    } else {
      home.descriptor = argument(arguments, i);
      home.is_overwritten = use->second.host.any() != use->second.device.any() && overwrites(pipeline.program, array);
    }
  }
  outlines_root_loops_ = is_long(pipeline);
  emit(release_early(allocate_late(pipeline.body)));
  builder_.CreateRet(builder_.getInt32(0));
}

llvm::Value *HostEmitter::argument_table() {
  llvm::Type *integer = builder_.getInt32Ty();
  llvm::StructType *row = llvm::StructType::get(builder_.getPtrTy(), integer, integer, integer, integer);
  std::vector<llvm::Constant *> rows;
  for (const BufferArgument &buffer : host_.module.program.buffers) {
    const Array &array = *buffer.array;
    uint32_t flags = (array.role == Array::Role::Output ? uint32_t{sylvite_rt_argument_output} : 0) |
                     (host_.module.target.has_large_buffers() ? uint32_t{sylvite_rt_argument_large} : 0);
    rows.push_back(llvm::ConstantStruct::get(row, host_.text(module_, array.name), builder_.getInt32(array.type.code()),
                                             builder_.getInt32(array.type.bits()),
                                             builder_.getInt32(buffer.passed.size()), builder_.getInt32(flags)));
  }
  return constant_table(module_, row, rows);
}

llvm::Value *HostEmitter::alias_table() {
  const std::vector<BufferArgument> &buffers = host_.module.program.buffers;
  std::vector<llvm::Constant *> pairs;
  for (const BufferArgument &output : buffers) {
    for (const BufferArgument &input : buffers) {
      pairs.push_back(builder_.getInt8(context_.in_place.allows(*output.array, *input.array)));
    }
  }
  return constant_table(module_, builder_.getInt8Ty(), pairs);
}

llvm::Value *HostEmitter::argument(Value *arguments, size_t index) {
  llvm::Type *pointer = builder_.getPtrTy();
  return builder_.CreateLoad(pointer, builder_.CreateConstGEP1_64(pointer, arguments, index));
}

llvm::Value *HostEmitter::dimension_field(Value *descriptor, size_t dimension, size_t offset) {
  Value *shape = builder_.CreateLoad(
      builder_.getPtrTy(), builder_.CreatePtrAdd(descriptor, builder_.getInt64(offsetof(sylvite_buffer_t, dim))));
  return builder_.CreatePtrAdd(shape, builder_.getInt64(dimension * sizeof(sylvite_dimension_t) + offset));
}

void HostEmitter::bind_arguments(Value *arguments) {
  const Program &program = host_.module.program;
  const std::vector<BufferInterface> &interfaces = host_.module.entry.buffers;
  for (size_t i = 0; i < program.buffers.size(); i++) {
    Value *descriptor = argument(arguments, i);
    const std::vector<BufferArgument::Dimension> &passed = program.buffers[i].passed;
    for (size_t d = 0; d < passed.size(); d++) {
      for (const auto &[field, offset] : dimension_fields) {
        bind(passed[d].*field, builder_.CreateLoad(builder_.getInt32Ty(), dimension_field(descriptor, d, offset)));
      }
    }
    if (i < interfaces.size()) {
      auto word_at = [&](size_t offset) {
        return builder_.CreateLoad(builder_.getInt64Ty(), builder_.CreatePtrAdd(descriptor, builder_.getInt64(offset)));
      };
      Value *host = word_at(offsetof(sylvite_buffer_t, host)), *device = word_at(offsetof(sylvite_buffer_t, device));
      bind(interfaces[i].host_pointer, host);
      bind(interfaces[i].is_query, builder_.CreateIsNull(builder_.CreateOr(host, device)));
    }
  }
  for (size_t i = 0; i < program.scalars.size(); i++) {
    const Expr &variable = program.scalars[i].variable;
    if (const Expr &source = program.scalars[i].source; source.defined()) {
      bind(variable, source.op() == Op::Call ? read_entry_value(arguments, source) : value_of(source));
      continue;
    }
    Value *value =
        builder_.CreateLoad(memory_type_of(variable.type()), argument(arguments, program.buffers.size() + i));
    bind(variable, from_memory(value, variable.type()));
  }
}

llvm::Value *HostEmitter::read_entry_value(Value *arguments, const Expr &source) {
  const size_t index = source[0]->payload, dimensions = source->operands.size() - 1;
  Value *position = zeroed_bytes(dimensions * sizeof(int32_t)), *element = zeroed_bytes(sizeof(uint64_t));
  for (size_t d = 0; d < dimensions; d++) {
    store_at_byte(position, d * sizeof(int32_t), value_of(source[d + 1]));
  }
  call_runtime("sylvite_rt_read_element",
               {argument(arguments, index), text(host_.module.program.buffers[index].array->name), position, element});
  return from_memory(builder_.CreateLoad(memory_type_of(source.type()), element), source.type());
}

void HostEmitter::answer_bounds_queries(Value *arguments) {
  // The answers are in terms of values that are already loaded, so writing one cannot change another.
  const std::vector<BufferInterface> &interfaces = host_.module.entry.buffers;
  for (size_t i = 0; i < interfaces.size(); i++) {
    emit_if(value_of(interfaces[i].is_query), [&] {
      Value *descriptor = argument(arguments, i);
      for (size_t d = 0; d < interfaces[i].proposed.size(); d++) {
        for (const auto &[field, offset] : dimension_fields) {
          Value *answer = value_of(interfaces[i].proposed[d].*field);
          builder_.CreateStore(answer, dimension_field(descriptor, d, offset));
        }
      }
    });
  }
}

llvm::Constant *constant_table(llvm::Module &module, llvm::Type *row, const std::vector<llvm::Constant *> &rows) {
  llvm::ArrayType *type = llvm::ArrayType::get(row, rows.size());
  return new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                  llvm::ConstantArray::get(type, rows));
}

} // namespace sylvite::ir
