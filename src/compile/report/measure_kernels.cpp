#include "compile/report/measure_kernels.h"

#include <algorithm>
#include <cstdlib>

#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include "compile/cache/cache.h"
#include "compile/link_modules.h"
#include "compile/quiet_call.h"
#include "runtime/files/write_files.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

using llvm::StringRef;

/// The whole number that ends where `unit` first appears in `text`, or 0.
int64_t number_before(StringRef text, StringRef unit) {
  const StringRef before = text.contains(unit) ? text.split(unit).first : "";
  int64_t value = 0;
  return before.substr(before.find_last_not_of("0123456789") + 1).getAsInteger(10, value) ? 0 : value;
}

/// The local memory that the PTX itself asks for: Stack storage, and the arrays of math functions.
int64_t declared_local_bytes(StringRef ptx, const std::string &entry) {
  // From the start of a line, since a comment may quote any name.
  const StringRef body = ptx.split("\n.visible .entry " + entry + "(").second.split("\n}").first;
  return number_before(body.split("__local_depot").second, "]");
}

void add_occupancy(KernelReport &kernel, int capability) {
  if (!kernel.threads || !kernel.shared_bytes || !kernel.registers) {
    return;
  }
  const Generation &limits = generation_of(capability);
  auto round_up = [](int64_t value, int64_t unit) { return (std::max<int64_t>(value, 1) + unit - 1) / unit * unit; };
  const int64_t warps = round_up(*kernel.threads, 32) / 32;
  // Registers belong to a quarter of the multiprocessor.
  const int64_t by_registers = 4 * (16384 / (32 * round_up(*kernel.registers, 8))) / warps;
  const int64_t shared =
      round_up(*kernel.shared_bytes + limits.reserved_shared_bytes, limits.reserved_shared_bytes > 0 ? 128 : 256);
  const auto blocks = std::min<int64_t>({limits.blocks_per_sm, limits.warps_per_sm / warps, by_registers,
                                         int64_t{limits.shared_kilobytes_per_sm} * 1024 / shared});
  kernel.blocks_per_sm = blocks;
  kernel.occupancy = static_cast<double>(blocks * warps) / limits.warps_per_sm;
}

std::optional<sylvite_device_info_t> real_gpu(const sylvite_rt_module *kernels) {
  const std::optional<sylvite_device_info_t> device = kernels != nullptr ? present_device() : std::nullopt;
  return device && device->is_simulated == 0 ? device : std::nullopt;
}

bool ask_driver(Report &report, const Code &code, sylvite_rt_module *kernels) {
  const std::optional<sylvite_device_info_t> gpu = real_gpu(kernels);
  for (int i = 0; gpu && i < std::ssize(report.kernels); i++) {
    sylvite_rt_kernel_resources resources{};
    if (!quiet_call([&](sylvite_rt_call *call) { return sylvite_rt_query_kernel(call, kernels, i, &resources); })) {
      return false;
    }
    KernelReport &kernel = report.kernels[i];
    kernel.registers = resources.registers;
    kernel.local_bytes = resources.local_bytes;
    kernel.spill_bytes = std::max<int64_t>(resources.local_bytes - declared_local_bytes(code.ptx, kernel.name), 0);
    add_occupancy(kernel, gpu->compute_capability);
  }
  return gpu.has_value();
}

std::string find_ptxas() {
  if (const char *named = std::getenv("SYLVITE_PTXAS"); named != nullptr && *named != '\0') {
    return named;
  }
  if (const auto on_path = llvm::sys::findProgramByName("ptxas")) {
    return *on_path;
  }
  const char *home = std::getenv("CUDA_HOME");
  for (const std::string &path :
       {concat(home != nullptr ? home : "/usr/local/cuda", "/bin/ptxas"), concat(SYLVITE_CONFIGURED_PTXAS)}) {
    if (llvm::sys::fs::can_execute(path)) {
      return path;
    }
  }
  return "";
}

/// What `ptxas -v` prints, if it is there and succeeds.
std::optional<std::string> run_ptxas(const std::string &program, const Code &code) {
  llvm::SmallString<128> input, output, log;
  std::array<llvm::FileRemover, 3> removers;
  size_t made = 0;
  for (llvm::SmallString<128> *path : {&input, &output, &log}) {
    if (llvm::sys::fs::createTemporaryFile("sylvite", "ptx", *path)) {
      return std::nullopt;
    }
    removers[made++].setFile(*path);
  }
  const std::string architecture =
      concat("-arch=sm_", code.capability, code.is_for_one_generation ? Generation::exact_suffix : "");
  std::vector<StringRef> arguments = {program, "-v", architecture, input, "-o", output};
  if (!code.device_imports.empty()) {
    arguments.emplace_back("--compile-only");
  }
  if (runtime::write_files({{input.c_str(), code.ptx}}).has_value() ||
      llvm::sys::ExecuteAndWait(program, arguments, std::nullopt, {StringRef(), log.str(), log.str()}) != 0) {
    return std::nullopt;
  }
  const auto printed = llvm::MemoryBuffer::getFile(log);
  return printed ? std::optional((*printed)->getBuffer().str()) : std::nullopt;
}

std::optional<std::string> ptxas_log(const Code &code) {
  const std::string program = find_ptxas();
  llvm::sys::fs::file_status file;
  if (llvm::sys::fs::status(program, file)) {
    return std::nullopt;
  }
  const auto ask = [&] { return run_ptxas(program, code); };
  // The PTX has its architecture and its imports, from which the flags follow.
  const std::string question = concat("ptxas ", program, '\0', file.getSize(), " ",
                                      file.getLastModificationTime().time_since_epoch().count(), " ", code.ptx);
  return may_use_cache(!code.bitcode.empty()) ? cached_answer(question, ask) : ask();
}

bool ask_ptxas(Report &report, const Code &code) {
  const std::optional<std::string> log = ptxas_log(code);
  if (!log) {
    return false;
  }
  for (KernelReport &kernel : report.kernels) {
    const StringRef figures = StringRef(*log).split("Function properties for " + kernel.name + "\n").second;
    if (figures.empty()) {
      return false;
    }
    const int64_t frame = number_before(figures, " bytes stack frame"),
                  stored = number_before(figures, " bytes spill stores");
    const int64_t beyond_declared = frame - declared_local_bytes(code.ptx, kernel.name);
    kernel.registers = number_before(figures, " registers");
    kernel.local_bytes = frame;
    // An array that ptxas does away with leaves its room to the spills.
    kernel.spill_bytes = stored > 0 && beyond_declared > 0 ? beyond_declared : std::min(stored, frame);
    add_occupancy(kernel, code.capability);
  }
  return true;
}

int64_t stored_registers(const KernelReport &kernel) {
  int64_t bytes = 0;
  for (const KernelReport::Storage &storage : kernel.register_storage) {
    bytes += storage.bytes.value_or(0);
  }
  return (bytes + 3) / 4;
}

bool is_worth_measuring(const Code &code, const sylvite_rt_module *kernels) {
  auto has_storage = [](const KernelReport &kernel) { return !kernel.register_storage.empty(); };
  // ptxas takes longer than the rest of a compile, so code for the simulator waits for it only if it is near the limit.
  auto is_near_limit = [&](const KernelReport &kernel) {
    return has_storage(kernel) && stored_registers(kernel) + 48 > kernel.register_limit;
  };
  return std::ranges::any_of(code.report.kernels, has_storage) &&
         (code.fails_on_spill || kernels == nullptr || std::ranges::any_of(code.report.kernels, is_near_limit) ||
          real_gpu(kernels));
}

} // namespace

Report measured_report(const Code &code, sylvite_rt_module *kernels) {
  Report report = code.report;
  if (report.measured_by.empty() && !report.kernels.empty()) {
    report.measured_by = ask_driver(report, code, kernels) ? "driver" : ask_ptxas(report, code) ? "ptxas" : "";
  }
  return report;
}

void check_spills(Code &code, sylvite_rt_module *kernels) {
  if (!is_worth_measuring(code, kernels)) {
    return;
  }
  Report &report = code.report = measured_report(code, kernels);
  if (report.measured_by.empty() && code.fails_on_spill) {
    user_error("fail_on_spill is set, but the spills of ", report.name,
               " cannot be counted: there is no GPU, and ptxas ",
               "is missing or refused the PTX. Put ptxas on the PATH, or name it in SYLVITE_PTXAS.");
  }
  for (const KernelReport &kernel : report.kernels) {
    if (kernel.register_storage.empty() || kernel.spill_bytes.value_or(0) == 0) {
      continue;
    }
    // The version for unaligned calls takes a few more registers, which is no reason to change a schedule.
    constexpr int few_bytes = 64;
    const auto is_clean_version = [&](const KernelReport &other) {
      return other.stage == kernel.stage && other.spill_bytes == 0;
    };
    // Nor is it one that the assembler spilled a little to fit more warps, with registers to spare.
    const bool is_by_choice = 2 * kernel.registers.value_or(kernel.register_limit) <= kernel.register_limit;
    if (!code.fails_on_spill && kernel.spill_bytes <= few_bytes &&
        (is_by_choice || std::any_of(std::as_const(report).kernels.data(), &kernel, is_clean_version))) {
      continue;
    }
    std::vector<std::string> funcs;
    funcs.reserve(kernel.register_storage.size());
    for (const KernelReport::Storage &storage : kernel.register_storage) {
      funcs.push_back(storage.func);
    }
    const std::string message =
        concat("The kernel of ", kernel.stage, " spills ", kernel.spill_bytes.value_or(0),
               " bytes a thread to local memory. ", "Its Register storage (", join(funcs), ") takes ",
               stored_registers(kernel), " registers, and a thread may have ", kernel.register_limit,
               " in all. Give each thread a smaller tile, or allow more registers: with a smaller ",
               "block, a lower gpu_blocks_per_sm or a higher gpu_max_registers.");
    if (code.fails_on_spill) {
      user_error(message);
    }
    add_warnings(report, {message});
  }
}

} // namespace sylvite::ir
