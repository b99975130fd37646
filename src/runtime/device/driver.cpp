#include "runtime/device/driver.h"

#include "runtime/call/failure.h"

#include <atomic>
#include <climits>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <string_view>
#include <unistd.h>

#define SYLVITE_QUOTE(text) #text
#define SYLVITE_SYMBOL_OF(function) SYLVITE_QUOTE(function)

namespace sylvite::runtime {
namespace {

std::atomic<bool> is_open = false;

constexpr int no_gpu = sylvite_error_code_gpu_device_error;
constexpr const char *ways_forward =
    "Install the NVIDIA driver on a machine with a GPU, set SYLVITE_DEVICE=sim to run on the simulator, or compile for "
    "the CPU (target \"host\").";

std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}

std::string runtime_folder() {
  Dl_info info{};
  return dladdr(reinterpret_cast<void *>(&driver), &info) != 0 && info.dli_fname ? folder_of(info.dli_fname) : "";
}

std::string program_folder() {
  char path[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof(path));
  return length > 0 ? folder_of({path, static_cast<size_t>(length)}) : "";
}

void *open_simulator() {
  // The empty folder, last, means the loader's own search path.
  for (const std::string &folder : {runtime_folder(), program_folder(), std::string()}) {
    const std::string path = folder + "libsylvite_sim.so";
    if (folder.empty() || access(path.c_str(), F_OK) == 0) {
      if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
        return library;
      }
      break;
    }
  }
  fail(no_gpu,
       "SYLVITE_DEVICE=sim, but the simulator could not be opened (%s). Put libsylvite_sim.so beside "
       "Sylvite's runtime library, beside the program, or on the library path.",
       dlerror());
}

void *open_real_driver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fail(no_gpu, "This needs a GPU, but there is no CUDA driver (%s). %s", dlerror(), ways_forward);
  }
  return library;
}

bool simulator_requested() {
  const char *value = std::getenv("SYLVITE_DEVICE");
  const std::string_view device = value ? value : "";
  if (!device.empty() && device != "sim" && device != "gpu") {
    fail(no_gpu, "SYLVITE_DEVICE is \"%s\", but must be \"gpu\" (the default) or \"sim\".", value);
  }
  return device == "sim";
}

template <typename Function>
void find_function(const Driver &table, Function &function, const char *symbol, bool required) {
  function = reinterpret_cast<Function>(dlsym(table.library, symbol));
  if (!function && required) {
    fail(no_gpu, "The %s has no %s. Sylvite needs the interface of CUDA 12.0 or later.",
         table.is_simulator ? "simulator" : "CUDA driver", symbol);
  }
}

const char *error_name(const Driver &table, CUresult result) {
  const char *name = nullptr;
  return table.cuGetErrorName(result, &name) == CUDA_SUCCESS && name ? name : "an unknown CUDA error";
}

/// What an error's name does not say.
const char *advice_for(const Driver &table, CUresult result) {
  switch (result) {
  case CUDA_ERROR_NOT_INITIALIZED:
    return " A process that is forked after its parent has used CUDA cannot use the GPU. Start it afresh instead (in "
           "Python's multiprocessing, with \"spawn\").";
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return " Update the NVIDIA driver.";
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
    return table.is_simulator ? ""
                              : " An earlier kernel of this process, which need not be Sylvite's, has faulted. The "
                                "driver now refuses all work until the process is restarted. compute-sanitizer, or "
                                "SYLVITE_DEVICE=sim, can find the fault.";
  default:
    return "";
  }
}

Driver open_driver() {
  Driver table;
  table.is_simulator = simulator_requested();
  table.library = table.is_simulator ? open_simulator() : open_real_driver();
#define SYLVITE_REQUIRE(function) find_function(table, table.function, SYLVITE_SYMBOL_OF(function), true);
  SYLVITE_DRIVER_FUNCTIONS(SYLVITE_REQUIRE)
  find_function(table, table.simulator_error, "sylvite_sim_last_error", false);
  // The simulator's messages go into ours, so it need not print them too.
  void (*set_quiet)(int) = nullptr;
  find_function(table, set_quiet, "sylvite_sim_set_quiet", false);
  if (set_quiet) {
    set_quiet(1);
  }

  if (const CUresult result = table.cuInit(0); result != CUDA_SUCCESS) {
    if (table.is_simulator) {
      fail(no_gpu, "The simulator did not start: %s. %s", error_name(table, result),
           table.simulator_error ? table.simulator_error() : "");
    }
    const char *advice = advice_for(table, result);
    fail(no_gpu, "This needs a GPU, but the CUDA driver found none to use (%s).%s%s", error_name(table, result),
         *advice ? advice : " ", *advice ? "" : ways_forward);
  }
  return table;
}

} // namespace

Driver &driver() {
  static Driver table = [] {
    const Driver opened = open_driver();
    is_open = true;
    return opened;
  }();
  return table;
}

bool driver_is_open() {
  return is_open;
}

void fail_driver_call(CUresult result, int code, const char *action, const char *subject) {
  const Driver &table = driver();
  const char *detail = table.simulator_error ? table.simulator_error() : nullptr;
  const bool has_detail = detail && *detail;
  fail(code, "Could not %s%s%s: %s.%s%s%s", action, subject ? " " : "", subject ? subject : "",
       error_name(table, result), advice_for(table, result), has_detail ? " " : "", has_detail ? detail : "");
}

bool RelaxedCapture::exchange() {
  return driver().cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS;
}

} // namespace sylvite::runtime
