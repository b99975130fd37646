#include "codegen/hand_built.h"

#include "compile/jit/jit.h"
#include "compile/targets.h"

namespace sylvite::ir {

std::ostream &operator<<(std::ostream &stream, Where where) {
  constexpr const char *names[] = {"Scalar", "Vector", "PlainVector", "OldestGPU", "GPU"};
  return stream << names[static_cast<int>(where)];
}

HandBuilt::HandBuilt(Where where) : where_(where) {
  Target host = get_host_target();
  module.target = where == Where::PlainVector ? Target(host.os, host.arch, host.bits)
                  : where == Where::OldestGPU ? Target("host-cuda-cuda_capability_75")
                  : where == Where::GPU       ? for_this_machine(Target("host-cuda"))
                                              : host;
}

ArrayRef HandBuilt::argument(const Runtime::Buffer<> &buffer, const std::string &name, Array::Role role) {
  BufferArgument &argument = module.program.buffers.emplace_back();
  argument.array = module.program.symbols.array(name, buffer.type(), role, MemoryType::Global);
  argument.shape = argument.passed = {{variable(), variable(), variable()}};
  buffers_.push_back(buffer);
  return argument.array;
}

ArrayRef HandBuilt::input(const Runtime::Buffer<> &buffer, const std::string &name) {
  return argument(buffer, name, Array::Role::Input);
}

ArrayRef HandBuilt::output(const Runtime::Buffer<> &buffer, const std::string &name) {
  return argument(buffer, name, Array::Role::Output);
}

Expr HandBuilt::scalar(int value) {
  scalars_.push_back(value);
  module.program.scalars.push_back({variable(), {}, {}});
  return module.program.scalars.back().variable;
}

ArrayRef HandBuilt::temporary(Type type, MemoryType memory, const std::string &name) {
  return module.program.symbols.array(name, type, Array::Role::Temporary, memory);
}

Stmt HandBuilt::loop(const Expr &extent, Callback<Stmt(const Expr &)> body, LoopKind kind) {
  Expr index = variable();
  return For{index, extent, kind, body(index)};
}

Launch HandBuilt::launch(const Expr &blocks, int threads, Callback<Stmt(const Expr &, const Expr &)> body) {
  Launch launch;
  launch.name = "stage";
  for (int axis = 0; axis < 3; axis++) {
    launch.blocks[axis] = {variable(), axis == 0 ? blocks : 1};
    launch.threads[axis] = {variable(), axis == 0 ? threads : 1};
  }
  launch.body = body(launch.blocks[0].variable, launch.threads[0].variable);
  return launch;
}

Stmt HandBuilt::for_each(int count, Callback<Stmt(const Expr &)> body) {
  if (where_ == Where::Scalar) {
    return loop(count, body);
  }
  if (where_ == Where::Vector || where_ == Where::PlainVector) {
    return loop(count / 8, [&](const Expr &i) { return body(ramp(i * 8, 1, 8)); });
  }
  return launch(count / 32, 32, [&](const Expr &block, const Expr &thread) { return body(block * 32 + thread); });
}

Code HandBuilt::generate(const Stmt &body) {
  module.body = body;
  Code code;
  run_on_large_stack([&] { code = generate_code(module); });
  return code;
}

int HandBuilt::run(const Stmt &body, const sylvite_context_t &context) {
  LoadedCode loaded(generate(body));
  std::vector<void *> arguments;
  arguments.reserve(buffers_.size() + scalars_.size());
  for (Runtime::Buffer<> &buffer : buffers_) {
    arguments.push_back(buffer.raw_buffer());
  }
  for (int &scalar : scalars_) {
    arguments.push_back(&scalar);
  }
  return loaded.entry()(&context, arguments.data());
}

Runtime::Buffer<int> counting(int count) {
  Runtime::Buffer<int> buffer(count);
  for (int i = 0; i < count; i++) {
    buffer(i) = i;
  }
  return buffer;
}

int occurrences(const std::string &text, const std::string &part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    count++;
  }
  return count;
}

} // namespace sylvite::ir
