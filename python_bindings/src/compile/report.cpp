// What a compile made, and the variables of its module.
#include <nanobind/stl/array.h>

#include "arrays/dlpack.h"
#include "bindings.h"
#include "sylvite/compiled_module.h"

namespace sylvite::python {
namespace {

template <class Class, class Member>
void add_field(nb::class_<Class> &type, const char *name, Member Class::*member, const char *doc) {
  type.def_ro(name, member, doc);
}

void bind_kernel_report(nb::module_ &module) {
  nb::class_<KernelReport> kernel(module, "KernelReport",
                                  "The cost of one kernel. A figure that is not known is None.");
  nb::class_<KernelReport::Storage> storage(kernel, "Storage", "The memory of one Func.");
  add_field(storage, "func", &KernelReport::Storage::func, "The Func's name.");
  add_field(storage, "bytes", &KernelReport::Storage::bytes, "Its size.");

  add_field(kernel, "name", &KernelReport::name, "Its name in the PTX.");
  add_field(kernel, "stage", &KernelReport::stage, "The stage that owns its block loops.");
  add_field(kernel, "grid", &KernelReport::grid, "The blocks along x, y and z, as expressions.");
  add_field(kernel, "block", &KernelReport::block, "The threads along x, y and z, as expressions.");
  add_field(kernel, "threads", &KernelReport::threads, "Of a block.");
  add_field(kernel, "shared_bytes", &KernelReport::shared_bytes, "Of a block.");
  add_field(kernel, "shared_storage", &KernelReport::shared_storage, "Funcs with separate lifetimes share bytes.");
  add_field(kernel, "register_storage", &KernelReport::register_storage, "Of a thread.");
  nb::class_<KernelReport::Access> access(kernel, "Access", "The reads, or the writes, of one array in global memory.");
  add_field(access, "array", &KernelReport::Access::array, "Its name.");
  add_field(access, "writes", &KernelReport::Access::writes, "Whether these are the writes.");
  add_field(access, "bytes", &KernelReport::Access::bytes, "The most that one instruction of a thread moves.");
  add_field(access, "reason", &KernelReport::Access::reason, "Why that is not 16.");
  add_field(kernel, "accesses", &KernelReport::accesses, "Without those of asynchronous copies.");
  add_field(kernel, "barriers", &KernelReport::barriers, "In the code, however often each runs.");
  add_field(kernel, "register_limit", &KernelReport::register_limit, "The most that a thread may have.");
  add_field(kernel, "registers", &KernelReport::registers, "Of a thread.");
  add_field(kernel, "local_bytes", &KernelReport::local_bytes, "Of a thread.");
  add_field(kernel, "spill_bytes", &KernelReport::spill_bytes, "Part of the local bytes.");
  add_field(kernel, "blocks_per_sm", &KernelReport::blocks_per_sm, "How many blocks fit on a multiprocessor.");
  add_field(kernel, "occupancy", &KernelReport::occupancy, "The share of its warps that they fill.");
}

void bind_whole_report(nb::module_ &module) {
  nb::class_<TableReport> table(module, "TableReport", "A table, or a constant of linked code.");
  add_field(table, "name", &TableReport::name, "Its name.");
  add_field(table, "pipeline", &TableReport::pipeline, "Empty for linked code.");
  add_field(table, "memory", &TableReport::memory, "Constant or Global.");
  add_field(table, "offset", &TableReport::offset, "In the bank.");
  add_field(table, "bytes", &TableReport::bytes, "Its size.");
  add_field(table, "reason", &TableReport::reason, "Why it is there.");

  nb::class_<PassReport> pass(module, "PassReport", "One step of the compile.");
  add_field(pass, "name", &PassReport::name, "Its name.");
  add_field(pass, "seconds", &PassReport::seconds, "How long it took.");

  nb::class_<Report> report(module, "Report", "Each kernel's cost, the constant bank's map, and where the time went.");
  add_field(report, "name", &Report::name, "The pipeline's name.");
  add_field(report, "target", &Report::target, "What it was compiled for.");
  add_field(report, "measured_by", &Report::measured_by, "Where register figures come from: driver, ptxas or nowhere.");
  add_field(report, "kernels", &Report::kernels, "One for each kernel.");
  add_field(report, "tables", &Report::tables, "Those in the bank by offset, then the others.");
  add_field(report, "constant_bytes", &Report::constant_bytes, "Padding included.");
  add_field(report, "passes", &Report::passes, "In order.");
  add_field(report, "warnings", &Report::warnings, "What the compile warned of.");
  add_method(report, "to_text", "For people.", &Report::to_text);
  add_method(report, "to_json", "For programs.", &Report::to_json);
  add_method(report, "__str__", "", &Report::to_text);
}

JITUserContext on_stream(nb::handle stream) {
  return {{}, stream.is_none() ? nullptr : to_stream(stream)};
}

void bind_compiled_module(nb::module_ &module) {
  nb::class_<DeviceVariable> variable(module, "DeviceVariable", "A __device__ or __constant__ variable.");
  add_field(variable, "address", &DeviceVariable::address, "On the GPU.");
  add_field(variable, "bytes", &DeviceVariable::bytes, "Its size.");

  const nb::class_<CompiledModule> type(module, "CompiledModule",
                                        "The kernels, constant bank and device variables of a compiled pipeline. Each "
                                        "CUDA context has its own variables, and these methods use the current one's.");
  add_method(type, "report", "Takes register figures from the driver, or from ptxas where there is no GPU.",
             &CompiledModule::report, WithoutGil());
  add_method(type, "find_variable", "A variable of the linked code.", &CompiledModule::find_variable, "name"_a,
             WithoutGil());
  add_method(
      type, "read_variable", "The bytes of a variable. It waits for the stream.",
      [](const CompiledModule &self, const std::string &name, nb::handle stream) {
        JITUserContext context = on_stream(stream);
        std::string bytes;
        {
          const ReleasedGil no_gil;
          bytes.resize(self.find_variable(name).bytes);
          self.read_variable(name, bytes.data(), bytes.size(), 0, &context);
        }
        return nb::bytes(bytes.data(), bytes.size());
      },
      "name"_a, nb::kw_only(), "stream"_a = nb::none());
  add_method(
      type, "write_variable", "Writes bytes into a variable, in the order of the stream, and waits.",
      [](const CompiledModule &self, const std::string &name, const nb::bytes &data, size_t offset, nb::handle stream) {
        JITUserContext context = on_stream(stream);
        const std::string_view bytes(data.c_str(), data.size());
        const ReleasedGil no_gil;
        self.write_variable(name, bytes.data(), bytes.size(), offset, &context);
      },
      "name"_a, "data"_a, "offset"_a = 0, nb::kw_only(), "stream"_a = nb::none());
  add_method(
      type, "write_profile", "Writes how often each table has been read. It needs Placement(count_reads=True).",
      [](const CompiledModule &self, const Path &path) { self.write_profile(path); }, "path"_a, WithoutGil());
}

} // namespace

void bind_report(nb::module_ &module) {
  bind_kernel_report(module);
  bind_whole_report(module);
  bind_compiled_module(module);
}

} // namespace sylvite::python
