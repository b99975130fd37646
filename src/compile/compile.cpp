#include "compile/compile.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <unistd.h>

#include "codegen/names.h"
#include "compile/passes.h"
#include "compile/targets.h"
#include "ir/support.h"

namespace sylvite::ir {

namespace {

void warn(const std::string &message) {
  std::fprintf(stderr, "Warning: %s\n", message.c_str());
}

/// The files that SYLVITE_DUMP asks of one compile.
class Dump {
public:
  explicit Dump(const std::string &pipeline) {
    static std::atomic<int> compiles = 0;
    if (const char *folder = std::getenv("SYLVITE_DUMP"); folder && *folder) {
      stem_ = std::filesystem::path(folder) / concat(as_identifier(pipeline), "-", getpid(), "-", compiles++);
    }
  }

  bool wanted() const { return !stem_.empty(); }

  void write(const char *extension, const std::string &text) const {
    std::error_code failure; // Shows up when the file is written.
    std::filesystem::create_directories(stem_.parent_path(), failure);
    std::string path = stem_.string() + extension;
    if (!(std::ofstream(path) << text << std::flush)) {
      warn("SYLVITE_DUMP is set, but " + path + " cannot be written.");
    }
  }

private:
  std::filesystem::path stem_;
};

void with_lowered(Program program, const Target &target, Callback<void(const Module &, const Dump &)> use) {
  check_supported(target);
  if (target.has_feature(Target::Debug)) {
    warn("The target feature debug logs nothing. Set SYLVITE_DUMP to a folder to see the generated code.");
  }
  Dump dump(program.name);
  run_on_large_stack([&] {
    Module module = lower(std::move(program), target);
    for (const std::string &warning : module.warnings) {
      warn(warning);
    }
    if (dump.wanted()) {
      dump.write(".stmt", concat(module.entry.checks, module.body));
    }
    use(module, dump);
  });
}

} // namespace

Code compile(Program program, const Target &target, const CodeOptions &options) {
  Code code;
  with_lowered(std::move(program), target, [&](const Module &module, const Dump &dump) {
    code = generate_code(module, options);
    if (dump.wanted() && !code.ptx.empty()) {
      dump.write(".ptx", code.ptx);
    }
  });
  return code;
}

std::string compile_to_text(Program program, const Target &target) {
  std::string text;
  with_lowered(std::move(program), target, [&](const Module &module, const Dump &) { text = concat(module.body); });
  return text;
}

} // namespace sylvite::ir
