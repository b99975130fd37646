// The parts of Pipeline that neither compile nor run it.
#include <algorithm>

#include "lang/algorithm/messages.h"
#include "lang/program/snapshot.h"
#include "lang/schedule/func_contents.h"
#include "sylvite/compile_options.h"

namespace sylvite {

ir::PipelineContents &ir::contents_of(const Pipeline &pipeline) {
  if (!pipeline.defined()) {
    user_error("This Pipeline is undefined. Make it from one or more output Funcs.");
  }
  return *Access::contents(pipeline);
}

ir::PipelineContents &Pipeline::contents() const {
  return ir::contents_of(*this);
}

Pipeline::RealizationArg::RealizationArg(const Realization &buffers) {
  for (size_t i = 0; i < buffers.size(); i++) {
    several_.push_back(descriptor_of(buffers[i]));
  }
}

Pipeline::Pipeline(const Func &output) : Pipeline(std::vector<Func>{output}) {}

Pipeline::Pipeline(const std::vector<Func> &outputs) : contents_(std::make_shared<ir::PipelineContents>()) {
  if (outputs.empty()) {
    ir::user_error("A Pipeline needs at least one output.");
  }
  for (const Func &output : outputs) {
    ir::FuncContents *func = &ir::contents_of(output);
    if (std::find(contents_->outputs.begin(), contents_->outputs.end(), func) != contents_->outputs.end()) {
      ir::user_error(func->name, " is listed twice among the outputs of a Pipeline. For a second copy, list its in().");
    }
    contents_->outputs.push_back(func);
    contents_->owned.push_back(share(*func));
  }
}

std::vector<Func> Pipeline::outputs() const {
  std::vector<Func> funcs;
  for (const ir::FuncContents *output : contents().outputs) {
    funcs.push_back(handle_to(*output));
  }
  return funcs;
}

Func Pipeline::get_func(size_t index) const {
  const std::vector<ir::FuncContents *> funcs = producers_first(contents().outputs);
  if (index >= funcs.size()) {
    ir::user_error("This Pipeline has ", funcs.size(), " Funcs, so it has no Func ", index, ".");
  }
  return handle_to(*funcs[index]);
}

Func Pipeline::get_func(const std::string &name, int rank) const {
  int count = 0;
  for (const ir::FuncContents *func : producers_first(contents().outputs)) {
    const bool has_claimed_it = func->claimed_name && *func->claimed_name == name;
    if ((func->name == name || has_claimed_it || ir::without_generated_numbers(func->name) == name) &&
        count++ == rank) {
      return handle_to(*func);
    }
  }
  ir::user_error("This Pipeline has ", count == 0 ? "no Func" : ir::concat("only ", count, " Funcs"), " called ", name,
                 '.');
}

std::vector<Argument> Pipeline::infer_arguments() const {
  const ir::Snapshot taken = ir::snapshot(*this);
  std::vector<Argument> arguments;
  for (const auto [is_buffer, index] : taken.signature) {
    const ir::Binding &binding = *(is_buffer ? taken.buffers : taken.scalars)[index];
    if (binding.kind == ir::Binding::Kind::Output) {
      continue;
    }
    const auto parameter = binding.parameter.lock();
    const Argument::Kind kind = is_buffer ? Argument::InputBuffer : Argument::InputScalar;
    arguments.push_back(parameter ? argument_for(parameter)
                                  : Argument(binding.name, kind, binding.type, binding.dimensions));
  }
  return arguments;
}

void Pipeline::add_requirement(const Expr &condition, const std::vector<Expr> &message) {
  const ir::Expr checked = ir::unwrap(condition, "add_requirement");
  if (!checked.type().is_bool()) {
    ir::user_error("The condition of a requirement is a ", checked.type(), ", but must be a bool.");
  }
  check_uniform(checked, "The condition of a requirement");
  const std::vector<ir::Expr> parts = ir::unwrap(message, "add_requirement");
  for (const ir::Expr &part : parts) {
    check_uniform(part, "The message of a requirement");
  }
  contents().requirements.push_back({checked, failure_message(checked, parts)});
  invalidate_cache();
}

void Pipeline::trace_pipeline() {
  contents().is_traced = true;
  invalidate_cache();
}

JITHandlers &Pipeline::jit_handlers() {
  return contents().handlers;
}

void Pipeline::set_jit_externs(const std::map<std::string, JITExtern> &externs) {
  contents().externs = externs;
  invalidate_cache();
}

const std::map<std::string, JITExtern> &Pipeline::get_jit_externs() const {
  return contents().externs;
}

void Pipeline::set_compile_options(const CompileOptions &options) {
  contents().options = std::make_shared<const CompileOptions>(options);
  invalidate_cache();
}

const CompileOptions &Pipeline::compile_options() const {
  static const CompileOptions defaults;
  return contents().options ? *contents().options : defaults;
}

void Pipeline::invalidate_cache() {
  contents().edits.note();
}

} // namespace sylvite
