// The methods of Pipeline that compile it to text and to files.
#include "codegen/common/names.h"
#include "compile/aot/c_header.h"
#include "compile/aot/output_files.h"
#include "compile/compile.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/program/snapshot.h"
#include "sylvite/func.h"

namespace sylvite {

namespace {

/// The first output's name, changed as little as makes it fit for a C function.
std::string default_name(const Pipeline &pipeline) {
  std::string name = pipeline.outputs()[0].given_name();
  if (ir::function_name_fault(name).empty()) {
    return name;
  }
  const std::string identifier = ir::as_identifier(name);
  return ir::function_name_fault(identifier).empty() ? identifier : "pipeline_" + identifier;
}

ir::Library library_of(const Pipeline &pipeline, const std::vector<Argument> &arguments, const std::string &name,
                       const std::vector<Target> &targets) {
  std::vector<ir::Variant> variants;
  variants.reserve(targets.size());
  for (const Target &target : targets) {
    variants.push_back({target == Target() ? get_target_from_environment() : target, pipeline, arguments});
  }
  return {name.empty() ? default_name(pipeline) : name, std::move(variants)};
}

} // namespace

std::string Pipeline::compile_to_ptx(const Target &target) const {
  Target chosen = ir::or_environment(target);
  if (!chosen.has_feature(Target::CUDA)) {
    ir::user_error("compile_to_ptx needs a target with CUDA, not ", chosen.to_string(),
                   ". Try Target(\"host-cuda-cuda_capability_80\").");
  }
  return ir::compile(ir::snapshot(*this).program, chosen, {.make_object = false}).ptx;
}

std::string Pipeline::lowered_stmt(const Target &target) const {
  return ir::compile_to_text(ir::snapshot(*this).program, ir::or_environment(target));
}

void Pipeline::compile_to_lowered_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                                       StmtOutputFormat format, const Target &target) {
  ir::Snapshot source = ir::snapshot(*this, arguments.empty() ? nullptr : &arguments);
  std::string text = ir::compile_to_text(std::move(source.program), ir::or_environment(target));
  ir::write_files({{filename, format == HTML ? ir::as_html(text) : text}});
}

void Pipeline::compile_to_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                         const std::string &function_name, const Target &target) const {
  compile_to_multitarget_static_library(prefix, arguments, {target}, function_name);
}

void Pipeline::compile_to_multitarget_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                                     const std::vector<Target> &targets,
                                                     const std::string &function_name) const {
  ir::Library library = library_of(*this, arguments, function_name, targets);
  ir::write_files({{prefix + ".h", ir::c_header(library.signature())}, {prefix + ".a", library.archive()}});
}

void Pipeline::compile_to_file(const std::string &prefix, const std::vector<Argument> &arguments,
                               const std::string &function_name, const Target &target) const {
  ir::Library library = library_of(*this, arguments, function_name, {target});
  ir::write_files({{prefix + ".h", ir::c_header(library.signature())}, {prefix + ".o", library.object()}});
}

void Pipeline::compile_to_object(const std::string &filename, const std::vector<Argument> &arguments,
                                 const std::string &function_name, const Target &target) const {
  ir::write_files({{filename, library_of(*this, arguments, function_name, {target}).object()}});
}

void Pipeline::compile_to_header(const std::string &filename, const std::vector<Argument> &arguments,
                                 const std::string &function_name, const Target &target) const {
  ir::write_files({{filename, ir::c_header(library_of(*this, arguments, function_name, {target}).signature())}});
}

void Pipeline::compile_to_assembly(const std::string &filename, const std::vector<Argument> &arguments,
                                   const std::string &function_name, const Target &target) const {
  ir::write_files({{filename, library_of(*this, arguments, function_name, {target}).assembly()}});
}

PipelineModule Pipeline::compile_to_module(const std::vector<Argument> &arguments, const std::string &function_name,
                                           const Target &target) const {
  const auto library = std::make_shared<ir::Library>(library_of(*this, arguments, function_name, {target}));
  library->object();
  return PipelineModule(library);
}

const std::string &PipelineModule::name() const {
  return library_->signature().name;
}

const Target &PipelineModule::target() const {
  return library_->signature().targets[0];
}

void PipelineModule::compile(const OutputFiles &files) const {
  const auto contents_of = [&](OutputFileType type, const std::string &path) {
    switch (type) {
    case OutputFileType::assembly:
      return library_->assembly();
    case OutputFileType::c_header:
      return ir::c_header(library_->signature());
    case OutputFileType::object:
      return library_->object();
    case OutputFileType::static_library:
      return library_->archive();
    case OutputFileType::device_code:
      return library_->ptx();
    case OutputFileType::stmt:
    case OutputFileType::conceptual_stmt:
      return library_->lowered_stmt();
    case OutputFileType::stmt_html:
    case OutputFileType::conceptual_stmt_html:
      return ir::as_html(library_->lowered_stmt());
    default:
      ir::user_error("The kind of output that ", path,
                     " is to hold is unsupported. There are assembly, c_header, object, static_library, device_code, "
                     "stmt and stmt_html.");
    }
  };
  std::vector<ir::OutputFile> made;
  for (const auto &[type, path] : files) {
    made.push_back({path, contents_of(type, path)});
  }
  ir::write_files(made);
}

Buffer<> PipelineModule::get_device_code_buffer() const {
  const std::string ptx = library_->ptx();
  if (ptx.empty()) {
    return {};
  }
  Buffer<uint8_t> bytes(static_cast<int>(ptx.size()));
  std::ranges::copy(ptx, bytes.data());
  return bytes;
}

std::ostream &operator<<(std::ostream &stream, const PipelineModule &module) {
  return stream << module.library_->lowered_stmt();
}

void compile_standalone_runtime(const std::string &filename, const Target &target) {
  ir::write_files({{filename, ir::static_runtime(target)}});
}

} // namespace sylvite
