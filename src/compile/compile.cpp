#include "compile/compile.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <unistd.h>

#include "codegen/common/names.h"
#include "compile/cache/cache.h"
#include "compile/link_modules.h"
#include "compile/passes.h"
#include "compile/placement_files.h"
#include "compile/report/measure_kernels.h"
#include "compile/targets.h"
#include "compile/text_files.h"
#include "ir/c_string.h"
#include "ir/support.h"
#include "runtime/files/write_files.h"
#include "sylvite/compile_options.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

/// The files that SYLVITE_DUMP asks of one compile.
class Dump {
public:
  explicit Dump(const std::string &pipeline) {
    static std::atomic<int> compiles = 0;
    if (!folder().empty()) {
      stem_ = folder() / concat(as_identifier(pipeline), "-", getpid(), "-", compiles++);
    }
  }

  static std::filesystem::path folder() {
    const char *path = std::getenv("SYLVITE_DUMP");
    return path != nullptr ? path : "";
  }

  bool wanted() const { return !stem_.empty(); }

  void write(const char *extension, const std::string &text) const {
    std::error_code failure; // Shows up when the file is written.
    std::filesystem::create_directories(stem_.parent_path(), failure);
    if (const auto failed = runtime::write_files({{stem_.string() + extension, text}})) {
      report_warning("SYLVITE_DUMP is set, but " + failed->path + " cannot be written. " + failed->reason + ".");
    }
  }

private:
  std::filesystem::path stem_;
};

void check_target(const Target &target) {
  check_supported(target);
  if (target.has_feature(Target::Debug)) {
    report_warning("The target feature debug logs nothing. Set SYLVITE_DUMP to a folder to see the generated code.");
  }
}

/// Lowers the programs, and passes on the modules with the start of their report.
void with_lowered(std::vector<Program> programs, const Target &target,
                  Callback<void(std::vector<Module> &, Report &, const Dump &)> use) {
  Dump dump(programs[0].name);
  run_on_large_stack([&] {
    Report report;
    report.target = target.to_string();
    std::vector<Module> modules;
    std::string text;
    for (Program &program : programs) {
      report.name += (modules.empty() ? "" : ", ") + program.name;
      std::vector<PassTime> times;
      Module &module = modules.emplace_back(lower(std::move(program), target, &times));
      report.passes.resize(times.size());
      for (size_t i = 0; i < times.size(); i++) {
        report.passes[i] = {times[i].name, report.passes[i].seconds + times[i].seconds};
      }
      add_warnings(report, std::exchange(module.warnings, {}));
      text += dump.wanted() ? concat(module.entry.checks, module.body) : "";
    }
    if (dump.wanted()) {
      dump.write(".stmt", text);
    }
    use(modules, report, dump);
  });
}

std::vector<Program> alone(Program program) {
  std::vector<Program> programs;
  programs.push_back(std::move(program));
  return programs;
}

/// Uses up the programs.
Code compile_anew(CompileRequest &request) {
  Code code;
  with_lowered(std::move(request.programs), request.target,
               [&](std::vector<Module> &modules, Report &report, const Dump &dump) {
                 code = link_modules(modules, request, std::move(report));
                 if (dump.wanted() && !code.ptx.empty()) {
                   dump.write(".ptx", code.ptx);
                 }
               });
  return code;
}

} // namespace

bool may_use_cache(bool is_ahead_of_time) {
  const char *verifies = std::getenv("SYLVITE_VERIFY");
  return !is_ahead_of_time && Dump::folder().empty() && (verifies == nullptr || std::string_view(verifies) != "1");
}

void check_shared_memory(const Code &code, const Target &target) {
  const Generation &gpu = generation_of(target);
  for (const KernelInfo &kernel : code.kernels) {
    if (names_generation(target) && kernel.shared_bytes > gpu.shared_bytes_per_block()) {
      user_error("The kernel of ", kernel.stage, " needs ", kernel.shared_bytes,
                 " bytes of shared memory a block, but sm_", gpu.capability, " allows ", gpu.shared_bytes_per_block(),
                 ". ", kernel.resource_summary, " Use smaller tiles or shorter rings, or store a Func in Global.");
    }
  }
}

Code compile(Program program, const Target &target, const CodeOptions &options) {
  return compile(alone(std::move(program)), target, options);
}

Code compile(std::vector<Program> programs, const Target &target, const CodeOptions &options) {
  check_target(target);
  CompileRequest request{std::move(programs), target, options};
  if (target.has_feature(Target::CUDA)) {
    const auto &asked = request.programs[0].options;
    const Placement placement = asked ? asked->placement : Placement();
    request.rules = gather_rules(placement);
    if (!placement.profile.empty()) {
      request.profile = parse_profile(read_whole_file(placement.profile, "The profile"), placement.profile);
    }
  }
  Code code = may_use_cache(options.make_bitcode) ? cached_code(request, [&] { return compile_anew(request); })
                                                  : compile_anew(request);
  // The JIT's target names a generation even if the user's did not.
  if (!target.has_feature(Target::JIT)) {
    check_shared_memory(code, target);
  }
  // Code for the JIT is checked once it is loaded, since the driver may know better.
  if (options.make_bitcode || (!options.make_object && code.fails_on_spill)) {
    check_spills(code, nullptr);
  }
  return code;
}

std::string compile_to_text(Program program, const Target &target) {
  check_target(target);
  std::string text;
  with_lowered(alone(std::move(program)), target,
               [&](std::vector<Module> &modules, Report &, const Dump &) { text = concat(modules[0].body); });
  return text;
}

} // namespace sylvite::ir
