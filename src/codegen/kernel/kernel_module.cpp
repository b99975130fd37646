#include "codegen/kernel/kernel_module.h"

#include <llvm/IR/Module.h>

#include "codegen/kernel/describe_kernel.h"
#include "codegen/kernel/kernel_emitter.h"
#include "codegen/kernel/libdevice.h"
#include "codegen/kernel/link_bitcode.h"
#include "codegen/kernel/split_long_runs.h"
#include "codegen/kernel/unchain_extremes.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

KernelParameters parameters_of(const Launch &launch, Analyzer &analyzer) {
  Uses uses = find_kernel_uses(launch);
  KernelParameters parameters{std::move(uses.arrays), std::move(uses.values), {}};
  for (int axis : {1, 2}) {
    std::optional<int64_t> most = analyzer.range(launch.blocks[axis].extent).max;
    if (!most || *most > grid_height_limit) {
      parameters.split_axes.push_back(axis);
    }
  }
  // No parameter takes more than 8 bytes of the 4,096 that every driver allows.
  size_t bytes = 8 * parameters.arrays.size();
  auto add = [&](size_t size) { bytes = llvm::alignTo(bytes, size) + size; };
  for (const Expr &value : parameters.values) {
    add(value.type().bytes());
  }
  for (size_t i = 0; i < parameters.split_axes.size(); i++) {
    add(4);
  }
  parameters.tensor_maps = launch.tensor_maps.size();
  bytes = launch.tensor_maps.empty()
              ? bytes
              : llvm::alignTo(bytes, tensor_map_alignment) + tensor_map_bytes * parameters.tensor_maps;
  if (constexpr size_t limit = 4096; bytes > limit) {
    user_error(
        "The kernel of ", launch.name, " takes ", bytes, " bytes of parameters (", parameters.arrays.size(),
        " buffers and ", parameters.values.size(), " scalars), but the limit is ", limit,
        ". Put the Params in a buffer, or compute some of its stages in kernels of their own with compute_root().");
  }
  return parameters;
}

} // namespace

KernelModule::KernelModule(llvm::LLVMContext &context, int capability, const CodeOptions &options)
    : options_(options), capability_(capability), machine_(LlvmMachine::gpu(capability)),
      module_(machine_.new_module(context)) {
  declare_tables();
}

KernelModule::~KernelModule() = default;

KernelModule::Kernel KernelModule::add(const Stmt &s, EmitContext &context) {
  const Launch &launch = *s.as<Launch>();
  Kernel kernel{static_cast<int>(kernels_.size()), parameters_of(launch, context.analyzer)};
  // The number keeps the entry apart from other kernels, PTX's own words and the libraries' names.
  KernelInfo info{.entry = concat("kernel", kernel.index, "_", as_identifier(stable_name_(launch.name))),
                  .stage = launch.name,
                  .resource_summary = launch.resource_summary,
                  .threads = 1,
                  .shared_bytes = as_int(launch.shared_bytes).value_or(0)};
  for (const Launch::Axis &axis : launch.threads) {
    info.threads *= std::clamp<int64_t>(as_int(axis.extent).value_or(0), 0, 1 << 20);
  }
  reports_.push_back(describe_kernel(launch, info.entry, generation_of(capability_), context.analyzer));
  kernels_.push_back(std::move(info));
  has_tensor_copies_ = has_tensor_copies_ || !launch.tensor_maps.empty();
  KernelEmitter(*this, kernel.parameters, context).emit_kernel(s);
  return kernel;
}

void KernelModule::label_buffer(const std::string &place, const Array &array) {
  std::string label =
      concat("// @buffer ", kernels_.back().entry, " ", place, " ", as_json(stable_name_(array.name)), "\n");
  if (labelled_.insert(label).second) {
    labels_ += label;
  }
}

std::vector<std::string> KernelModule::imports() const {
  constexpr llvm::StringRef from_the_driver[] = {"vprintf", "malloc", "free", "__assertfail"};
  std::vector<std::string> names;
  for (const llvm::Function &function : *module_) {
    if (function.isDeclaration() && !function.isIntrinsic() && !function.use_empty() &&
        !llvm::is_contained(from_the_driver, function.getName())) {
      names.push_back(function.getName().str());
    }
  }
  return names;
}

std::string KernelModule::compile_to_ptx() {
  link_bitcode(*module_, options_.linked_code);
  link_libdevice(*module_);
  const int for_copies = generation_of(capability_).ptx_version;
  const int version = for_copies > 0 && has_vector_atomics_ ? 81 : has_tensor_copies_ ? for_copies : 0;
  std::string ptx =
      split_long_runs(unchain_extremes(LlvmMachine::gpu(capability_, is_exact_, version).compile(*module_)));
  size_t end_of_header = ptx.find('\n', ptx.find(".address_size")) + 1;
  return ptx.insert(end_of_header, "\n" + labels_);
}

} // namespace sylvite::ir
