#include "compile/aot/library.h"

#include <llvm/Object/ArchiveWriter.h>

#include "compile/aot/c_functions.h"
#include "compile/aot/c_header.h"
#include "compile/compile.h"
#include "compile/report/measure_kernels.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/program/binding.h"

namespace sylvite::ir {

namespace {

std::vector<Argument> arguments_of(const Variant &variant) {
  const Snapshot source = snapshot(variant.pipeline, &variant.inputs);
  std::vector<Argument> arguments;
  for (const auto [is_buffer, index] : source.signature) {
    const Binding &binding = *(is_buffer ? source.buffers : source.scalars)[index];
    const Argument::Kind kind = binding.kind == Binding::Kind::Output ? Argument::OutputBuffer
                                : is_buffer                           ? Argument::InputBuffer
                                                                      : Argument::InputScalar;
    arguments.emplace_back(binding.name, kind, binding.type, binding.dimensions);
  }
  return arguments;
}

void check_targets(const std::vector<Variant> &variants) {
  if (variants.empty()) {
    user_error("A library needs at least one target. Try \"host\" or \"host-cuda\".");
  }
  const Target &first = variants[0].target;
  for (const Variant &variant : variants) {
    const Target &target = variant.target;
    check_supported(target);
    if (target.arch != first.arch ||
        target.has_feature(Target::UserContext) != first.has_feature(Target::UserContext)) {
      user_error("The targets ", first.to_string(), " and ", target.to_string(),
                 " cannot be in one library, whose targets must agree in architecture and in user_context.");
    }
  }
}

std::string describe_all(const std::vector<Argument> &arguments) {
  std::vector<std::string> texts;
  texts.reserve(arguments.size());
  for (const Argument &argument : arguments) {
    texts.push_back(describe(argument));
  }
  return join(texts, "; ");
}

} // namespace

Library::Library(const std::string &name, std::vector<Variant> variants) : variants_(std::move(variants)) {
  if (const std::string fault = function_name_fault(name); !fault.empty()) {
    user_error("The function cannot be called \"", name, "\": ", fault,
               ". Choose another name (for a generator, with -f or FUNCTION_NAME).");
  }
  check_targets(variants_);
  const Variant &first = variants_[0];
  signature_ = {name, arguments_of(first), first.target.has_feature(Target::UserContext), {first.target}};
  for (size_t i = 1; i < variants_.size(); i++) {
    const Target &target = signature_.targets.emplace_back(variants_[i].target);
    if (const std::vector<Argument> arguments = arguments_of(variants_[i]); arguments != signature_.arguments) {
      user_error(name, " must have the same arguments for every target. For ", first.target.to_string(), " they are (",
                 describe_all(signature_.arguments), "), but for ", target.to_string(), " (", describe_all(arguments),
                 ").");
    }
  }
}

const std::vector<CompiledVariant> &Library::compiled() {
  for (size_t i = compiled_.size(); i < variants_.size(); i++) {
    const Variant &variant = variants_[i];
    Snapshot source = snapshot(variant.pipeline, &variant.inputs);
    // The dot keeps the symbol apart from any C name.
    const CodeOptions options{.entry_symbol = concat(signature_.name, ".", i), .make_bitcode = true};
    try {
      Code code = compile(std::move(source.program), variant.target, options);
      compiled_.push_back({variant.target, std::move(source), std::move(code)});
    } catch (const CompileError &error) {
      user_error(variants_.size() > 1 ? concat("For the target ", variant.target.to_string(), ": ") : "", error.what());
    }
  }
  return compiled_;
}

const std::string &Library::object() {
  if (object_.empty()) {
    object_ = link_c_functions(signature_, compiled(), false);
  }
  return object_;
}

std::string Library::assembly() {
  return link_c_functions(signature_, compiled(), true);
}

std::string Library::archive() {
  const std::string member_name = signature_.name + ".o";
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object(), member_name));
  auto archive = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) {
    internal_error("LLVM cannot make an archive: ", llvm::toString(archive.takeError()));
  }
  return (*archive)->getBuffer().str();
}

std::string Library::heading(const Target &target) const {
  return variants_.size() > 1 ? concat("// For the target ", target.to_string(), "\n") : "";
}

std::string Library::ptx() {
  std::string text;
  for (const CompiledVariant &variant : compiled()) {
    text += heading(variant.target) + variant.code.ptx;
  }
  return text;
}

std::string Library::report(bool as_json) {
  std::vector<std::string> texts;
  for (const CompiledVariant &variant : compiled()) {
    const Report report = measured_report(variant.code, nullptr);
    texts.push_back(as_json ? report.to_json() : report.to_text());
  }
  return as_json ? concat("[", join(texts, ","), "]\n") : join(texts, "\n");
}

std::string Library::schedule_source() const {
  std::string text;
  for (const Variant &variant : variants_) {
    text += heading(variant.target);
    text += variant.schedule_source.empty() ? "// No autoscheduler was used.\n" : variant.schedule_source;
  }
  return text;
}

std::string Library::lowered_stmt() const {
  std::string text;
  for (const Variant &variant : variants_) {
    text += heading(variant.target);
    text += compile_to_text(snapshot(variant.pipeline, &variant.inputs).program, variant.target);
  }
  return text;
}

} // namespace sylvite::ir
