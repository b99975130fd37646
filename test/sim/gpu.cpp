#include "gpu.h"

#include <algorithm>
#include <stdexcept>

namespace sylvite::test {

void Portable::SetUp() {
  static CUcontext context = nullptr;
  if (!context) {
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
  }
  check(cuCtxSetCurrent(context));
  sylvite_sim_set_quiet(1);
  sylvite_sim_reset_counts();
}

void Simulated::SetUp() {
  Portable::SetUp();
  char name[64];
  check(cuDeviceGetName(name, sizeof name, 0));
  if (!std::string_view(name).starts_with("Sylvite")) {
    GTEST_SKIP() << "the real driver is preloaded";
  }
}

void check(CUresult result) {
  if (result != CUDA_SUCCESS) {
    const char *name = nullptr;
    cuGetErrorName(result, &name);
    throw std::runtime_error(join(name, ": ", sylvite_sim_last_error()));
  }
}

DeviceWords::DeviceWords(const Words &words) : count(words.size()) {
  check(cuMemAlloc(&address, count * 4));
  check(cuMemcpyHtoD(address, words.data(), count * 4));
}

Words DeviceWords::read() const {
  Words words(count);
  check(cuMemcpyDtoH(words.data(), address, count * 4));
  return words;
}

CUfunction LoadedPtx::function(const char *name) const {
  CUfunction found = nullptr;
  check(cuModuleGetFunction(&found, module, name));
  return found;
}

std::string TestKernel::ptx() const {
  return join(ptx_header, declarations, R"(
// @buffer test param 0 "in"
// @buffer test param 1 "out"
// @buffer test param 2 "tensor"
// @buffer test shared 0 )",
              shared_bytes, R"( "tile"
.extern .shared .align 1024 .b8 tile[];
.visible .entry test(.param .u64 in, .param .u64 out, .param .align 64 .b8 map[128]) {
  .reg .b32 %t, %tile, %my_tile, %r<200>;
  .reg .b64 %in, %out, %map, %my_in, %my_out, %d<16>;
  .reg .b16 %h<8>;
  .reg .pred %first, %low, %p<8>;
  mov.u32 %t, %tid.x;
  ld.param.u64 %in, [in];
  ld.param.u64 %out, [out];
  mov.b64 %map, map;
  cvta.param.u64 %map, %map;
  mov.u32 %tile, tile;
  mad.wide.u32 %my_in, %t, 4, %in;
  mad.wide.u32 %my_out, %t, 4, %out;
  mad.lo.u32 %my_tile, %t, 4, %tile;
  setp.eq.u32 %first, %t, 0;
  setp.lt.u32 %low, %t, 32;
)",
              body, "\n  ret;\n}\n");
}

Words TestKernel::run() const {
  const LoadedPtx loaded(ptx());
  DeviceWords in(input), out(Words(output_words != 0 ? output_words : threads));
  CUtensorMap tensor = map.value_or(CUtensorMap{});
  void *arguments[] = {&in.address, &out.address, &tensor};
  check(cuLaunchKernel(loaded.function(), blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr, arguments, nullptr));
  return out.read();
}

std::string TestKernel::fault() const {
  try {
    run();
    return "no fault";
  } catch (const std::runtime_error &error) {
    return error.what();
  }
}

TestKernel TestKernel::with(const std::string &from, const std::string &to) const {
  TestKernel changed = *this;
  changed.body.replace(body.find(from), from.size(), to);
  return changed;
}

std::string TestKernel::line_of(const std::string &part) const {
  const std::string text = ptx();
  const std::string before = text.substr(0, text.find(part));
  return join("PTX line ", std::count(before.begin(), before.end(), '\n') + 1);
}

} // namespace sylvite::test
