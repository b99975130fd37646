// CompiledModule: the kernels, constant bank and device variables of one pipeline, or of several that were linked.
#pragma once

#include <memory>

#include "sylvite/jit.h"
#include "sylvite/report.h"

namespace sylvite {

namespace ir {
struct Access;
struct JitModule;
} // namespace ir

/// A `__device__` or `__constant__` variable in one CUDA context.
struct DeviceVariable {
  uint64_t address = 0;
  size_t bytes = 0;
};

/// A shared handle that keeps the module loaded. Each CUDA context has its own copy of the variables; these methods
/// use the one that a call would. The JITUserContext, which may be null, gives the stream. Failures throw RuntimeError.
class CompiledModule {
public:
  /// Takes register figures from the driver, or from ptxas where there is no GPU.
  Report report() const;

  DeviceVariable find_variable(const std::string &name) const;
  /// These copy in the order of the stream, and wait.
  void read_variable(const std::string &name, void *destination, size_t bytes, size_t offset = 0,
                     JITUserContext *context = nullptr) const;
  void write_variable(const std::string &name, const void *source, size_t bytes, size_t offset = 0,
                      JITUserContext *context = nullptr) const;

  /// Writes how often each table has been read so far. It needs `Placement::count_reads`.
  void write_profile(const std::string &path) const;

private:
  friend struct ir::Access;
  explicit CompiledModule(std::shared_ptr<const ir::JitModule> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const ir::JitModule> contents_;
};

} // namespace sylvite
