// PipelineModule: a pipeline that has been compiled ahead of time, and can be written out in several forms.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "sylvite/buffer.h"
#include "sylvite/target.h"

namespace sylvite {

namespace ir {
class Library;
}

enum class OutputFileType {
  assembly,
  c_header,
  object,
  static_library,
  /// The kernels' PTX.
  device_code,
  /// These four show the loops after every pass.
  stmt,
  stmt_html,
  conceptual_stmt,
  conceptual_stmt_html,
  // These belong to other compilers. Naming one compiles, and asking for it is an error.
  bitcode,
  c_source,
  compiler_log,
  cpp_stub,
  featurization,
  function_info_header,
  hlpipe,
  llvm_assembly,
  python_extension,
  pytorch_wrapper,
  registration,
  schedule,
};

/// The path to write each form to.
using OutputFiles = std::map<OutputFileType, std::string>;

class PipelineModule {
public:
  /// Of the C function.
  const std::string &name() const;
  const Target &target() const;
  /// Writes all of the files, or none.
  void compile(const OutputFiles &files) const;
  /// The kernels' PTX, as bytes. Undefined if there are no kernels.
  Buffer<> get_device_code_buffer() const;
  Buffer<> get_cuda_ptx_assembly_buffer() const { return get_device_code_buffer(); }

  /// Prints the loops after every pass.
  friend std::ostream &operator<<(std::ostream &stream, const PipelineModule &module);

private:
  friend class Pipeline;
  explicit PipelineModule(std::shared_ptr<ir::Library> library) : library_(std::move(library)) {}

  std::shared_ptr<ir::Library> library_;
};

/// Writes the runtime as a static library, which ahead-of-time code can link in place of sylvite-runtime.
void compile_standalone_runtime(const std::string &filename, const Target &target);

} // namespace sylvite
