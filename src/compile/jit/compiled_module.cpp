#include "sylvite/compiled_module.h"

#include "compile/aot/output_files.h"
#include "compile/jit/compiled_pipeline.h"
#include "compile/report/measure_kernels.h"
#include "ir/support.h"
#include "sylvite/errors.h"
#include "sylvite/runtime/module.h"

namespace sylvite {

namespace {

void run(const ir::JitModule &module, JITUserContext *context,
         ir::Callback<int(const sylvite_context_t *, sylvite_module_t *)> body) {
  const ir::Call call(context, {});
  if (const int code = body(call.runtime_context(), reinterpret_cast<sylvite_module_t *>(module.loaded.kernels()))) {
    throw RuntimeError(sylvite_last_error(), code);
  }
}

} // namespace

Report CompiledModule::report() const {
  return ir::measured_report(contents_->code, contents_->loaded.kernels());
}

DeviceVariable CompiledModule::find_variable(const std::string &name) const {
  DeviceVariable variable;
  run(*contents_, nullptr, [&](const sylvite_context_t *call, sylvite_module_t *module) {
    return sylvite_find_variable(call, module, name.c_str(), &variable.address, &variable.bytes);
  });
  return variable;
}

void CompiledModule::read_variable(const std::string &name, void *destination, size_t bytes, size_t offset,
                                   JITUserContext *context) const {
  run(*contents_, context, [&](const sylvite_context_t *call, sylvite_module_t *module) {
    return sylvite_read_variable(call, module, name.c_str(), destination, bytes, offset);
  });
}

void CompiledModule::write_variable(const std::string &name, const void *source, size_t bytes, size_t offset,
                                    JITUserContext *context) const {
  run(*contents_, context, [&](const sylvite_context_t *call, sylvite_module_t *module) {
    return sylvite_write_variable(call, module, name.c_str(), source, bytes, offset);
  });
}

void CompiledModule::write_profile(const std::string &path) const {
  ir::check_path(path);
  run(*contents_, nullptr, [&](const sylvite_context_t *call, sylvite_module_t *module) {
    return sylvite_write_profile(call, module, path.c_str());
  });
}

} // namespace sylvite
