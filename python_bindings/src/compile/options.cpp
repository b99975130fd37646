// The choices that belong to a whole compile: constant placement, linked code and the cache.
#include <nanobind/stl/function.h>

#include "bindings.h"
#include "sylvite/cache.h"
#include "sylvite/compile_options.h"

namespace sylvite::python {
namespace {

void bind_placement(nb::module_ &module) {
  module.attr("constant_bank_bytes") = constant_bank_bytes;
  nb::class_<TableCandidate>(module, "TableCandidate", "A table that automatic placement may put into the bank.")
      .def_ro("name", &TableCandidate::name, "The table's name.")
      .def_ro("pipeline", &TableCandidate::pipeline, "The pipeline that reads it.")
      .def_ro("bytes", &TableCandidate::bytes, "Its size.")
      .def_ro("alignment", &TableCandidate::alignment, "In bytes.")
      .def_ro("reads", &TableCandidate::reads, "From the profile, or 0.");

  nb::class_<PlacementRule>(module, "PlacementRule", "Forces tables into Constant or Global, whatever their store_in.")
      .def(nb::init<std::string, MemoryType>(), "pattern"_a, "memory"_a = MemoryType::Constant)
      .def_ro("pattern", &PlacementRule::pattern, "A name or a glob, matched against table and pipeline/table.")
      .def_ro("memory", &PlacementRule::memory, "Constant or Global.");

  using Chooser = decltype(Placement::choose);
  nb::class_<Placement>(module, "Placement",
                        "Which tables go into the GPU's constant bank. For the Custom strategy, choose(candidates, "
                        "free_bytes) returns indices of candidates, the most wanted first.")
      .def(
          "__init__",
          [](Placement *self, PlacementStrategy strategy, const Path &profile, const std::optional<Chooser> &choose,
             const std::vector<PlacementRule> &rules, const std::vector<Any> &files, bool count_reads) {
            Placement placement{strategy, profile, choose.value_or(nullptr), rules, {}, count_reads};
            for (const nb::handle file : files) {
              placement.files.push_back(convert<Path>(file));
            }
            new (self) Placement(placement);
          },
          "strategy"_a = PlacementStrategy::Explicit, nb::kw_only(), "profile"_a = "", "choose"_a = nb::none(),
          "rules"_a = nb::tuple(), "files"_a = nb::tuple(), "count_reads"_a = false)
      .def_ro("strategy", &Placement::strategy, "How to fill the room that explicit requests leave.")
      .def_ro("profile", &Placement::profile, "The path of a file that write_profile wrote.")
      .def_ro("rules", &Placement::rules, "The last rule that matches a table wins.")
      .def_ro("files", &Placement::files, "Files of further rules.")
      .def_ro("count_reads", &Placement::count_reads, "Whether kernels count their reads, for write_profile.");
}

void bind_device_code(nb::module_ &module) {
  const nb::class_<DeviceCode> code(module, "DeviceCode",
                                    "GPU code of your own, for call_extern: PTX, a cubin, a fatbin, an object file, an "
                                    "archive or LLVM bitcode.");
  add_function(
      code, "from_file", "Reads a file, and tells its kind from its contents.",
      [](const Path &path) { return DeviceCode::from_file(path); }, "path"_a);
  add_function(code, "from_memory", "Takes the text of PTX or of LLVM's IR.", DeviceCode::from_memory, "code"_a,
               "name"_a);
  add_function(
      code, "from_memory", "Takes the bytes of any kind.",
      [](const nb::bytes &bytes, const std::string &name) {
        return DeviceCode::from_memory(std::string(bytes.c_str(), bytes.size()), name);
      },
      "code"_a, "name"_a);
  add_function(code, "from_flags", "Takes a linker's arguments: paths, -Lfolder and -lname.", DeviceCode::from_flags,
               "flags"_a);
  add_method(code, "kind", "What it is.", &DeviceCode::kind);
  add_method(code, "name", "The path of a file.", &DeviceCode::name);
  add_method(code, "bytes", "Its contents.",
             [](const DeviceCode &self) { return nb::bytes(self.bytes().data(), self.bytes().size()); });
}

void bind_cache(nb::module_ &module) {
  nb::class_<CacheStatistics>(module, "CacheStatistics", "How this process's compiles fared in the cache.")
      .def_ro("hits", &CacheStatistics::hits, "Those that it spared.")
      .def_ro("misses", &CacheStatistics::misses, "Those that it did not.");
  add_function(module, "set_cache_enabled", "Turns the cache on disk off, or on again unless SYLVITE_CACHE is 0.",
               set_cache_enabled, "enabled"_a);
  add_function(module, "cache_enabled", "Whether both the program and the environment allow the cache.", cache_enabled);
  add_function(module, "cache_directory", "The cache's folder, which need not exist yet.", cache_directory);
  add_function(module, "clear_cache", "Removes the cache's entries.", clear_cache);
  add_function(module, "cache_statistics", "The cache's hits and misses so far.", cache_statistics);
}

} // namespace

void bind_options(nb::module_ &module) {
  bind_placement(module);
  bind_device_code(module);
  bind_cache(module);
  nb::class_<CompileOptions>(module, "CompileOptions", "The choices that belong to a whole GPU module.")
      .def(nb::init<Placement, std::vector<DeviceCode>, bool>(), "placement"_a = Placement(),
           "linked_code"_a = nb::tuple(), "fail_on_spill"_a = false)
      .def_ro("placement", &CompileOptions::placement, "Which tables go into the constant bank.")
      .def_ro("linked_code", &CompileOptions::linked_code, "Device code of your own.")
      .def_ro("fail_on_spill", &CompileOptions::fail_on_spill, "Whether a spill of Register storage is an error.");
}

} // namespace sylvite::python
