#include "compile/link_modules.h"

#include <algorithm>

#include "codegen/common/names.h"
#include "codegen/common/stopwatch.h"
#include "compile/linked_symbols.h"
#include "compile/placement_files.h"
#include "compile/quiet_call.h"
#include "ir/traverse.h"
#include "sylvite/compile_options.h"

namespace sylvite::ir {

namespace {

std::vector<Table> gather_tables(std::vector<Module> &modules, Report &report) {
  std::vector<Table> tables;
  StableNames stable_name;
  std::set<std::string> keys;
  for (size_t i = 0; i < modules.size(); i++) {
    for (Table &table : find_tables(modules[i])) {
      table.module = i;
      // A key is the same in every process.
      const std::string key =
          as_profile_key(stable_name(concat(modules.size() > 1 ? table.pipeline + "/" : "", table.array->name)));
      table.key = key;
      for (int repeat = 2; !keys.insert(table.key).second; repeat++) {
        table.key = concat(key, " (", repeat, ")");
      }
      tables.push_back(std::move(table));
    }
    add_warnings(report, std::exchange(modules[i].warnings, {}));
  }
  return tables;
}

/// Has the driver link the kernels with no tables, to see what the inputs that only it can read put in the bank.
void count_opaque_constants(const std::vector<Module> &modules, CodeOptions options, LinkedSymbols &symbols) {
  const std::optional<sylvite_device_info_t> device = present_device();
  if (!device || device->compute_capability < modules[0].target.get_cuda_capability_lower_bound()) {
    return;
  }
  options.make_object = false;
  int64_t bytes = constant_bytes_when_linked(generate_code(modules, options), options.linked_code);
  for (const LinkedConstant &known : symbols.constants) {
    bytes -= known.bytes;
  }
  if (bytes > 0) {
    // Their padding is in that figure too.
    for (LinkedConstant &known : symbols.constants) {
      known.alignment = 1;
    }
    symbols.constants.push_back({"the constants", join(symbols.opaque_inputs), bytes});
  }
}

void check_resolved(const Code &code, const LinkedSymbols &symbols, const std::vector<DeviceCode> &linked) {
  for (const std::string &name : code.device_imports) {
    if (symbols.opaque_inputs.empty() && !symbols.functions.contains(name)) {
      std::vector<std::string> inputs(linked.size());
      std::ranges::transform(linked, inputs.begin(), &DeviceCode::name);
      user_error("The device function ", name, " is unresolved: none of the linked code (", join(inputs),
                 ") exports it. ", "Declare it extern \"C\" __device__, and compile it with nvcc -rdc=true.");
    }
  }
}

} // namespace

void add_warnings(Report &report, const std::vector<std::string> &warnings) {
  for (const std::string &warning : warnings) {
    report_warning(warning);
    report.warnings.push_back(warning);
  }
}

Code link_modules(std::vector<Module> &modules, const CompileRequest &request, Report report) {
  CodeOptions options = request.options;
  const CompileOptions asked = modules[0].program.options ? *modules[0].program.options : CompileOptions();
  Stopwatch stopwatch;
  options.linked_code = asked.linked_code;
  std::vector<Table> tables = gather_tables(modules, report);
  LinkedSymbols symbols;
  if (std::ranges::any_of(modules, [](const Module &module) { return contains(module.body, StmtKind::Launch); })) {
    symbols = scan_linked_code(asked.linked_code);
    // Ahead of time, the layout must not depend on whether this machine has a GPU.
    if (!symbols.opaque_inputs.empty() && options.make_object && !options.make_bitcode) {
      count_opaque_constants(modules, options, symbols);
    }
    options.bank = pack_constants(
        {std::move(tables), symbols.constants, asked.placement, request.rules, request.profile, options.make_bitcode});
    add_warnings(report, options.bank.warnings);
  }
  report.passes.push_back({"pack_constants", stopwatch.lap()});

  Code code = generate_code(modules, options);
  check_resolved(code, symbols, asked.linked_code);
  report.kernels = std::move(code.report.kernels);
  report.tables = options.bank.map;
  report.constant_bytes = options.bank.bytes;
  report.passes.insert(report.passes.end(), code.report.passes.begin(), code.report.passes.end());
  code.report = std::move(report);
  code.fails_on_spill = asked.fail_on_spill;
  return code;
}

} // namespace sylvite::ir
