#include "sylvite/linker.h"

#include <algorithm>

#include "compile/jit/callable_contents.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/program/parameter.h"

namespace sylvite {

namespace {

using SharedInputs = std::vector<std::pair<size_t, Buffer<>>>;

/// An Argument that was made from a name stands for any input of that name.
bool stands_for(const Argument &argument, const ir::Binding &binding) {
  const auto &parameter = ir::Access::parameter(argument);
  return binding.kind == ir::Binding::Kind::Input &&
         (parameter ? parameter->binding.get() == &binding : argument.name == binding.name);
}

/// Returns whether the pipeline has that input.
bool bind_shared(ir::Snapshot &source, const Argument &input, const Buffer<> &table, SharedInputs &shared) {
  for (size_t place = 0; place < source.signature.size(); place++) {
    const auto [is_buffer, index] = source.signature[place];
    if (!is_buffer || !stands_for(input, *source.buffers[index])) {
      continue;
    }
    const ir::Binding &binding = *source.buffers[index];
    const sylvite_buffer_t *&known = source.program.buffers[index].known;
    if (known != nullptr && known != table.raw_buffer()) {
      ir::user_error(input.name, " is shared twice, the second time as ", table.name(), ". It can be only one table.");
    }
    if (binding.type != table.type() || binding.dimensions != table.dimensions()) {
      ir::user_error(input.name, " takes ", binding.dimensions, " dimensions of ", binding.type, ", but is shared as ",
                     table.name(), ", which has ", table.dimensions(), " of ", table.type(), ".");
    }
    known = table.raw_buffer();
    shared.emplace_back(place, table);
    return true;
  }
  return false;
}

void add_linked_code(std::vector<DeviceCode> &all, const std::vector<DeviceCode> &more) {
  for (const DeviceCode &code : more) {
    if (std::ranges::none_of(all, [&](const DeviceCode &other) { return other.bytes() == code.bytes(); })) {
      all.push_back(code);
    }
  }
}

} // namespace

Linker &Linker::add(const Pipeline &pipeline, const std::vector<Argument> &arguments) {
  pipelines_.emplace_back(pipeline, arguments);
  return *this;
}

Linker &Linker::share(const Buffer<> &table, const std::vector<Argument> &inputs) {
  if (!table.defined() || table.raw_buffer()->is_bounds_query()) {
    ir::user_error("A shared table needs a Buffer that has memory.");
  }
  // A view of its own, whose shape nobody else can change.
  shared_.emplace_back(Buffer<>(*table.get(), table.name()), inputs);
  return *this;
}

std::vector<Callable> Linker::link(const Target &target) const {
  if (pipelines_.empty()) {
    ir::user_error("This Linker has no pipelines. Call add() first.");
  }
  auto options = std::make_shared<CompileOptions>(options_);
  std::map<std::string, JITExtern> externs;
  std::vector<ir::Snapshot> sources;
  for (const auto &[pipeline, arguments] : pipelines_) {
    sources.push_back(ir::snapshot(pipeline, &arguments));
    add_linked_code(options->linked_code, pipeline.compile_options().linked_code);
    for (const auto &[name, function] : pipeline.get_jit_externs()) {
      if (externs.emplace(name, function).first->second.address != function.address) {
        ir::user_error("Two of the linked pipelines supply different C functions named ", name, ". Rename one.");
      }
    }
  }
  std::vector<SharedInputs> shared(sources.size());
  for (const auto &[table, inputs] : shared_) {
    for (const Argument &input : inputs) {
      bool is_found = false;
      for (size_t i = 0; i < sources.size(); i++) {
        is_found = bind_shared(sources[i], input, table, shared[i]) || is_found;
      }
      if (!is_found) {
        ir::user_error(input.name, " is shared as ", table.name(),
                       ", but is not an ImageParam of any linked pipeline.");
      }
    }
  }

  std::vector<ir::Program> programs;
  for (ir::Snapshot &source : sources) {
    source.program.options = options;
    programs.push_back(std::move(source.program));
  }
  const Target requested = ir::or_environment(target);
  const auto module = std::make_shared<const ir::JitModule>(std::move(programs), requested, externs);
  std::vector<Callable> callables;
  for (size_t i = 0; i < sources.size(); i++) {
    auto contents =
        std::make_shared<ir::CallableContents>(ir::CompiledPipeline(std::move(sources[i]), requested, module, i),
                                               ir::contents_of(pipelines_[i].first).handlers);
    contents->shared = std::move(shared[i]);
    callables.push_back(Callable(std::move(contents)));
  }
  return callables;
}

} // namespace sylvite
