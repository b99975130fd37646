// PTX: the simulator's parser and decoder, and the compiler's scan of the code that a user links.
#include <algorithm>
#include <cstdlib>

#include "compile/linked_symbols.h"
#include "parsers/parsers.h"
#include "sim/error.h"
#include "sim/ptx/syntax.h"
#include "sylvite/sim.h"

namespace sylvite::fuzz {

namespace {

void start_simulator() {
  [[maybe_unused]] static const bool is_started = [] {
    setenv("SYLVITE_SIM_QUIET", "1", 1);
    CUcontext context = nullptr;
    expect(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
               cuCtxSetCurrent(context) == CUDA_SUCCESS,
           "the simulator starts");
    return true;
  }();
}

size_t free_device_bytes() {
  size_t free = 0, total = 0;
  expect(cuMemGetInfo(&free, &total) == CUDA_SUCCESS, "a bad module leaves the context usable");
  return free;
}

CUresult load_and_unload(const std::string &ptx) {
  const size_t free_before = free_device_bytes();
  CUmodule module = nullptr;
  const CUresult result = cuModuleLoadData(&module, ptx.c_str());
  if (result == CUDA_SUCCESS) {
    expect(cuModuleUnload(module) == CUDA_SUCCESS, "a module unloads");
  } else {
    constexpr CUresult refusals[] = {CUDA_ERROR_INVALID_PTX, CUDA_ERROR_INVALID_IMAGE, CUDA_ERROR_NO_BINARY_FOR_GPU,
                                     CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_OUT_OF_MEMORY};
    const std::string reason = sylvite_sim_last_error();
    expect(std::ranges::count(refusals, result) == 1 && !reason.empty(), "a refusal has a known code: " + reason);
  }
  expect(free_device_bytes() == free_before, "a module's variables are freed");
  return result;
}

/// What the compiler needs to know of linked code: each constant with its size, and each function that can be called.
using Inventory = std::multiset<std::pair<std::string, int64_t>>;
constexpr int64_t a_function = -1;

/// The scan stops counting far above the bank's size.
int64_t capped(uint64_t bytes) {
  return static_cast<int64_t>(std::min<uint64_t>(bytes, INT32_MAX));
}

/// Nothing for what the simulator refuses, or takes though it is not PTX.
std::optional<Inventory> inventory_by_simulator(const std::string &ptx) {
  // It skips annotations unread, and lets any word have the colons of a modifier.
  for (const char *mark : {".file", ".loc", ".section", ".pragma", "::"}) {
    if (ptx.find(mark) != std::string::npos) {
      return std::nullopt;
    }
  }
  Inventory inventory;
  const auto note = [&](const sim::Variable &variable) {
    if (variable.space == sim::Space::Constant && variable.linkage != sim::Linkage::External) {
      inventory.emplace(variable.name, capped(variable.size));
    }
  };
  try {
    const auto unit = sim::parse_ptx(ptx);
    std::ranges::for_each(unit->variables, note);
    for (const sim::Function &function : unit->functions) {
      const bool is_exported = function.linkage == sim::Linkage::Visible || function.linkage == sim::Linkage::Weak;
      if (const std::pair entry(std::string(function.name), a_function);
          is_exported && !function.is_entry && !inventory.contains(entry)) {
        inventory.insert(entry);
      }
      for (const sim::Statement &statement : function.body) {
        if (statement.variable) {
          note(*statement.variable);
        }
      }
    }
  } catch (const sim::Error &) {
    return std::nullopt;
  }
  return inventory;
}

} // namespace

bool check_ptx(const std::string &input) {
  start_simulator();
  const CUresult result = load_and_unload(input);
  if (result == CUDA_SUCCESS && !input.starts_with('\x7f')) {
    expect(load_and_unload("/* .entry */\r\n" + input + "\n// }") == result, "comments change nothing");
  }
  return result == CUDA_SUCCESS;
}

bool check_linked_ptx(const std::string &input) {
  std::vector<DeviceCode> code;
  // LLVM reads the other kinds.
  if (!is_accepted([&] { code.push_back(DeviceCode::from_memory(input, "input")); }) ||
      code[0].kind() != DeviceCode::Kind::PTX) {
    return false;
  }
  const ir::LinkedSymbols symbols = ir::scan_linked_code(code);
  Inventory scanned;
  for (const ir::LinkedConstant &constant : symbols.constants) {
    expect(constant.bytes >= 0 && constant.alignment >= 1, "a constant has a size and an alignment");
    scanned.emplace(constant.name, capped(constant.bytes));
  }
  for (const std::string &function : symbols.functions) {
    scanned.emplace(function, a_function);
  }
  const std::optional<Inventory> parsed = inventory_by_simulator(code[0].bytes());
  expect(!parsed || *parsed == scanned, "the scan finds the constants and functions that the simulator does");
  return parsed.has_value();
}

} // namespace sylvite::fuzz
