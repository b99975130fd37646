// Func::copy_to_device and Func::copy_to_host. Arrays move to whichever side uses them, so a copy is a stage that is
// made to run on one side.
#include "lang/schedule/func_contents.h"

namespace sylvite {

namespace {

/// A copy is bound by memory, so any block of a few warps will do.
constexpr int copy_threads = 128;

void check_is_plain_copy(const ir::FuncContents &func, const char *directive) {
  check_defined(func, "it is made a copy");
  const ir::Definition &pure = func.definitions[0];
  bool is_copy = func.definitions.size() == 1;
  for (const ir::Expr &value : pure.values) {
    is_copy = is_copy && value.op() == ir::Op::Reference && value->operands == func.variables;
  }
  if (!is_copy) {
    ir::user_error(func.name, ".", directive, " needs a Func that only reads another at the same coordinates. Call it ",
                   "on a wrapper: ", func.name, ".in().", directive, "().");
  }
  if (pure.is_scheduled) {
    ir::user_error(func.name, ".", directive, " chooses the loops of ", func.name, ", but they are already scheduled.");
  }
}

} // namespace

Func Func::copy_to_host() {
  check_is_plain_copy(*contents_, "copy_to_host");
  contents_->schedule.is_host_copy = true;
  contents_->frozen_because = "it is a copy";
  contents_->edits.note();
  return *this;
}

Func Func::copy_to_device(DeviceAPI device) {
  if (device == DeviceAPI::Host) {
    return copy_to_host();
  }
  check_is_plain_copy(*contents_, "copy_to_device");
  if (device != DeviceAPI::Default_GPU && device != DeviceAPI::CUDA) {
    ir::user_error(given_name(), ".copy_to_device: DeviceAPI::", device, " is unsupported. Use DeviceAPI::CUDA.");
  }
  contents_->frozen_because = "it is a copy";
  const std::vector<Var> vars = args();
  if (vars.empty()) {
    return gpu_single_thread();
  }
  const Var block, thread;
  split(vars[0], block, thread, copy_threads, TailStrategy::GuardWithIf);
  for (size_t d = 1; d < vars.size(); d++) {
    fuse(block, vars[d], block);
  }
  return gpu(block, thread);
}

} // namespace sylvite
