// The Driver API's modules and linking. The image that a link makes is a list of its PTX units.
#include "sim/driver/driver.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <sstream>

using namespace sylvite::sim;

namespace {

constexpr std::string_view linked_signature = "\x7fSylvite linked PTX\n";

JitOptions read_options(unsigned count, const CUjit_option *options, void **values) {
  JitOptions result;
  ErrorLog &log = result.log;
  // The options that are not read here steer an optimizer, and there is none.
  for (unsigned i = 0; i < count; i++) {
    const CUjit_option option = (&required(options))[i];
    void *value = (&required(values))[i];
    if (option == CU_JIT_ERROR_LOG_BUFFER) {
      log.buffer = static_cast<char *>(value);
    } else if (option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
      log.size = static_cast<unsigned>(reinterpret_cast<uintptr_t>(value));
    } else if (option == CU_JIT_MAX_REGISTERS) {
      result.max_registers = static_cast<unsigned>(reinterpret_cast<uintptr_t>(value));
    } else if (option == CU_JIT_GLOBAL_SYMBOL_COUNT && value) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator cannot link to symbols of the host");
    }
  }
  return result;
}

void with_log(const ErrorLog &log, const std::function<void()> &body) {
  auto write = [&](const char *message) {
    if (log.buffer) {
      std::snprintf(log.buffer, log.size, "%s", message);
    }
  };
  write("");
  try {
    body();
  } catch (const Error &error) {
    write(error.what());
    throw;
  }
}

void append_field(std::string &image, std::string_view field) {
  image += text(field.size(), " ", field);
}

std::string cut_field(std::string_view &image) {
  size_t size = 0;
  const auto digits =
      static_cast<size_t>(std::from_chars(image.data(), image.data() + image.size(), size).ptr - image.data());
  if (digits == 0 || digits == image.size() || size > image.size() - digits - 1) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the linked image is damaged");
  }
  const std::string_view field = image.substr(digits + 1, size);
  image.remove_prefix(digits + 1 + size);
  return std::string(field);
}

[[noreturn]] void refuse_machine_code() {
  fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator runs PTX text, not a cubin, fatbin, object or library");
}

Units read_image(std::string_view image) {
  if (image.starts_with("\177ELF") || image.starts_with("\x50\xed\x55\xba")) {
    refuse_machine_code();
  }
  if (!image.starts_with(linked_signature)) {
    return {parse_ptx(std::string(image))};
  }
  image.remove_prefix(linked_signature.size());
  Units units;
  while (!image.empty()) {
    std::string name = cut_field(image);
    units.push_back(parse_ptx(cut_field(image), std::move(name)));
  }
  return units;
}

std::string read_file(const char *path) {
  const std::ifstream file(&required(path), std::ios::binary);
  if (!file) {
    fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot open ", quote(path));
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

void load(Driver &state, CUmodule &handle, std::string_view image) {
  const uint64_t context = state.context().id;
  auto module = std::make_shared<const Module>(read_image(image), *state.device, state.memory, context);
  handle = state.modules.add(std::make_shared<LoadedModule>(LoadedModule{context, std::move(module), {}}));
}

void add_input(Link &link, const JitOptions &own, CUjitInputType type, std::string_view data, const char *name) {
  with_log(link.options.log, [&] {
    if (type != CU_JIT_INPUT_PTX) {
      refuse_machine_code();
    }
    link.units.push_back(parse_ptx(std::string(data.substr(0, data.find('\0'))),
                                   name && *name ? name : text("input ", link.units.size() + 1)));
    link.max_registers.push_back(own.max_registers != 0 ? own.max_registers : link.options.max_registers);
  });
}

/// The registers that a kernel's bounds leave each thread. A quarter of a multiprocessor has 512 for each lane.
uint32_t register_limit_of(const Function &kernel) {
  const auto &[x, y, z] = kernel.required_threads;
  const uint32_t warps = (std::max({kernel.max_threads, x * y * z, 1U}) + 31) / 32 * std::max(kernel.min_blocks, 1U);
  return std::min(512 / ((warps + 3) / 4) / 8 * 8, kernel.max_registers != 0 ? kernel.max_registers : 255);
}

/// Only ptxas allocates registers, so a function is taken to need all that it declares.
uint32_t declared_registers(const Function &function) {
  uint32_t count = 0;
  for (const Statement &statement : function.body) {
    if (statement.variable && statement.variable->space == Space::Register) {
      count += std::max(statement.variable->range, 1U);
    }
  }
  return std::min(count, 255U);
}

bool calls(const Function &caller, std::string_view callee) {
  return std::ranges::any_of(caller.body, [&](const Statement &statement) {
    return statement.name.starts_with("call") && std::ranges::count(statement.operands, callee, &Operand::name) > 0;
  });
}

/// Each unit is compiled alone, so nothing but CU_JIT_MAX_REGISTERS tells it the limit of a kernel in another.
void check_register_limits(const Link &link, const Unit &home, const Function &kernel) {
  const uint32_t limit = register_limit_of(kernel);
  for (size_t i = 0; i < link.units.size(); i++) {
    if (link.units[i].get() == &home || (link.max_registers[i] != 0 && link.max_registers[i] <= limit)) {
      continue;
    }
    for (const Function &callee : link.units[i]->functions) {
      if (declared_registers(callee) > limit && calls(kernel, callee.name)) {
        fail(CUDA_ERROR_INVALID_PTX, "kernel ", quote(kernel.name), " has ", limit, " registers a thread, but calls ",
             quote(callee.name), ", which may use more; link that with CU_JIT_MAX_REGISTERS");
      }
    }
  }
}

} // namespace

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count, CUjit_option *options, void **values) {
  return api([&](Driver &state) {
    with_log(read_options(count, options, values).log,
             [&] { load(state, required(handle), &required(static_cast<const char *>(image))); });
  });
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  return cuModuleLoadDataEx(handle, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoad(CUmodule *handle, const char *path) {
  return api([&](Driver &state) { load(state, required(handle), read_file(path)); });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api([&](Driver &state) {
    const auto loaded = state.modules.get(handle);
    refuse_during_capture(state, "cuModuleUnload");
    if (*loaded->queued_launches > 0) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the module is unloaded while a kernel of it may still run; wait for its stream");
    }
    for (const auto &[name, function] : loaded->functions) {
      state.functions.remove(function);
    }
    state.modules.remove(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
  const auto get = [&](Driver &state) {
    LoadedModule &loaded = *state.modules.get(handle);
    for (const Kernel &kernel : loaded.module->kernels()) {
      if (kernel.name != &required(name)) {
        continue;
      }
      CUfunction &known = loaded.functions[kernel.name];
      if (!known) {
        const uint32_t dynamic_bytes =
            Device::shared_bytes_default - std::min(kernel.static_shared_bytes, Device::shared_bytes_default);
        known = state.functions.add(std::make_shared<LoadedFunction>(
            LoadedFunction{loaded.context, loaded.module, &kernel, dynamic_bytes, loaded.queued_launches}));
      }
      required(function) = known;
      return;
    }
    fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel ", quote(&required(name)));
  };
  return api(get, Call::Query);
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule handle, const char *name) {
  const auto get = [&](Driver &state) {
    const Allocation *variable = state.modules.get(handle)->module->variable_named(&required(name));
    if (!variable) {
      fail(CUDA_ERROR_NOT_FOUND, "the module has no variable ", quote(name));
    }
    if (address) {
      *address = variable->address;
    }
    if (size) {
      *size = variable->size;
    }
  };
  return api(get, Call::Query);
}

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *handle) {
  return api([&](Driver &state) {
    state.context();
    CUlinkState &result = required(handle);
    result = state.links.add(std::make_shared<Link>(Link{read_options(count, options, values), {}, {}, ""}));
  });
}

CUresult cuLinkAddData(CUlinkState handle, CUjitInputType type, void *data, size_t size, const char *name,
                       unsigned count, CUjit_option *options, void **values) {
  return api([&](Driver &state) {
    const JitOptions own = read_options(count, options, values);
    with_log(own.log, [&] {
      add_input(*state.links.get(handle), own, type, {&required(static_cast<char *>(data)), size}, name);
    });
  });
}

CUresult cuLinkAddFile(CUlinkState handle, CUjitInputType type, const char *path, unsigned count, CUjit_option *options,
                       void **values) {
  return api([&](Driver &state) {
    const JitOptions own = read_options(count, options, values);
    with_log(own.log, [&] { add_input(*state.links.get(handle), own, type, read_file(path), path); });
  });
}

CUresult cuLinkComplete(CUlinkState handle, void **image, size_t *size) {
  return api([&](Driver &state) {
    Link &link = *state.links.get(handle);
    with_log(link.options.log, [&] {
      const Module trial(link.units, *state.device, state.memory, 0);
      for (const auto &unit : link.units) {
        for (const Function &function : unit->functions) {
          if (function.is_entry) {
            check_register_limits(link, *unit, function);
          }
        }
      }
    });
    link.image = linked_signature;
    for (const auto &unit : link.units) {
      append_field(link.image, unit->name);
      append_field(link.image, unit->text);
    }
    required(image) = link.image.data();
    if (size) {
      *size = link.image.size() + 1;
    }
  });
}

CUresult cuLinkDestroy(CUlinkState handle) {
  return api([&](Driver &state) { state.links.remove(handle); }, Call::Cleanup);
}
