// Pipeline and Callable: compiling Funcs, and running them.
#include <nanobind/stl/map.h>

#include "arrays/call.h"
#include "bindings.h"
#include "sylvite/compile_options.h"
#include "sylvite/compiled_module.h"
#include "sylvite/linker.h"

namespace sylvite::python {
namespace {

using Arguments = const std::vector<Argument> &;
using Files = std::map<OutputFileType, Path>;

Target or_ahead_of_time_target(const Target &target) {
  return target == Target() ? get_target_from_environment() : target;
}

void bind_running(nb::handle type) {
  const auto target = "target"_a = nb::none();
  add_method(
      type, "realize",
      "With a list of sizes, computes the outputs into new Buffers, and returns that one or a tuple of them. They are "
      "on the GPU if an input is only there. With an array, a Buffer or a list of them, fills those.",
      [](const AnyPipeline &self, nb::handle outputs, const Target &machine, nb::handle stream) {
        return realize(self, outputs, machine, stream);
      },
      "sizes"_a = nb::tuple(), target, nb::kw_only(), "stream"_a = nb::none());
  add_method(
      type, "infer_input_bounds", "Binds each unbound ImageParam to a new Buffer of the region that the outputs read.",
      [](const AnyPipeline &self, nb::handle outputs, const Target &machine) {
        infer_input_bounds(self, outputs, machine);
      },
      "sizes"_a, target);
  add_method(type, "infer_arguments", "The Params and ImageParams in use: buffers, then scalars, each by name.",
             [](const AnyPipeline &self) { return self.infer_arguments(); });
  add_method(
      type, "compile_jit",
      "Compiles now, instead of at the first realize. A realize that names no target then uses this one.",
      [](AnyPipeline self, const Target &machine) { self.compile_jit(machine); }, target, WithoutGil());
  add_method(
      type, "compiled_module", "What realize runs, compiled if need be: for its report and its device variables.",
      [](const AnyPipeline &self, const Target &machine) { return self.compiled_module(machine); }, target,
      WithoutGil());
  add_method(
      type, "compile_to_callable", "Compiles a function that takes these arguments and then the outputs.",
      [](AnyPipeline self, Arguments arguments, const Target &machine) {
        return BoundCallable(self.compile_to_callable(arguments, machine), self);
      },
      "arguments"_a, target, WithoutGil());
  add_method(
      type, "set_compile_options", "Constant placement, linked device code and the like, for every later compile.",
      [](AnyPipeline self, const CompileOptions &options) { self.set_compile_options(options); }, "options"_a,
      WithoutGil());
}

void bind_outputs(nb::handle type) {
  const auto target = "target"_a = nb::none();
  using Write = void (Pipeline::*)(const std::string &, Arguments, const std::string &, const Target &) const;
  const auto bind_writer = [&](const char *name, const char *doc, const nb::arg &path, Write write) {
    add_method(
        type, name, doc,
        [write](const AnyPipeline &self, const Path &file, Arguments arguments, const std::string &function_name,
                const Target &machine) {
          (self.*write)(file, arguments, function_name, or_ahead_of_time_target(machine));
        },
        path, "arguments"_a, "function_name"_a = "", target, WithoutGil());
  };
  bind_writer("compile_to_static_library", "Writes prefix.h and prefix.a: a C function that needs only the runtime.",
              "prefix"_a, &Pipeline::compile_to_static_library);
  bind_writer("compile_to_file", "Writes prefix.h and prefix.o.", "prefix"_a, &Pipeline::compile_to_file);
  bind_writer("compile_to_object", "Writes an object file.", "filename"_a, &Pipeline::compile_to_object);
  bind_writer("compile_to_header", "Writes a C header.", "filename"_a, &Pipeline::compile_to_header);
  bind_writer("compile_to_assembly", "Writes the host's assembly.", "filename"_a, &Pipeline::compile_to_assembly);
  add_method(
      type, "compile_to_multitarget_static_library", "A static library whose calls run the best of these targets.",
      [](const AnyPipeline &self, const Path &prefix, Arguments arguments, const std::vector<Target> &targets,
         const std::string &function_name) {
        self.compile_to_multitarget_static_library(prefix, arguments, targets, function_name);
      },
      "prefix"_a, "arguments"_a, "targets"_a, "function_name"_a = "", WithoutGil());
  for (const char *name : {"compile_to_lowered_stmt", "compile_to_conceptual_stmt"}) {
    add_method(
        type, name, "Writes the loops that the schedule gives, after every pass.",
        [](AnyPipeline self, const Path &file, Arguments arguments, StmtOutputFormat format, const Target &machine) {
          self.compile_to_lowered_stmt(file, arguments, format, or_ahead_of_time_target(machine));
        },
        "filename"_a, "arguments"_a, "format"_a = Text, target, WithoutGil());
  }
  add_method(
      type, "compile_to_module", "Compiles a C function now, to be written later.",
      [](const AnyPipeline &self, Arguments arguments, const std::string &function_name, const Target &machine) {
        return self.compile_to_module(arguments, function_name, machine);
      },
      "arguments"_a, "function_name"_a = "", target, WithoutGil());
  add_method(
      type, "compile_to", "Writes a file for each of these forms.",
      [](const AnyPipeline &self, const Files &files, Arguments arguments, const std::string &function_name,
         const Target &machine) { self.compile_to({files.begin(), files.end()}, arguments, function_name, machine); },
      "outputs"_a, "arguments"_a, "function_name"_a = "", target, WithoutGil());
  const auto bind_text = [&](const char *name, const char *doc, std::string (Pipeline::*text)(const Target &) const) {
    add_method(
        type, name, doc, [text](const AnyPipeline &self, const Target &machine) { return (self.*text)(machine); },
        target, WithoutGil());
  };
  bind_text("lowered_stmt", "The loops that the schedule gives, after every pass.", &Pipeline::lowered_stmt);
  bind_text("compile_to_ptx", "The PTX of the kernels. It needs no GPU, so no capability means the oldest.",
            &Pipeline::compile_to_ptx);
  add_method(type, "print_loop_nest", "Prints an outline of the loops to the process's standard output.",
             [](const AnyPipeline &self) {
               nb::module_::import_("sys").attr("stdout").attr("flush")();
               self.print_loop_nest();
               std::fflush(stdout);
             });
}

void bind_module(nb::module_ &module) {
  nb::class_<PipelineModule> type(module, "Module", "A pipeline that has been compiled ahead of time.");
  type.def("__str__", to_text<PipelineModule>);
  add_method(type, "name", "The name of its C function.", &PipelineModule::name);
  add_method(type, "target", "What it was compiled for.", [](const PipelineModule &self) { return self.target(); });
  add_method(
      type, "compile", "Writes a file for each of these forms.",
      [](const PipelineModule &self, const Files &files) { self.compile({files.begin(), files.end()}); }, "outputs"_a,
      WithoutGil());
  add_function(
      module, "compile_standalone_runtime", "Writes the runtime as a static library.",
      [](const Path &file, const Target &machine) {
        compile_standalone_runtime(file, or_ahead_of_time_target(machine));
      },
      "filename"_a, "target"_a = nb::none());
}

void bind_linker(nb::module_ &module) {
  struct BoundLinker {
    Linker linker;
    std::vector<Pipeline> pipelines;
  };
  using Receiver = nb::pointer_and_handle<BoundLinker>;
  nb::class_<BoundLinker> type(module, "Linker", "Compiles pipelines into one GPU module, with one constant bank.");
  type.def(
      "__init__", [](BoundLinker *self, const CompileOptions &options) { new (self) BoundLinker{Linker(options), {}}; },
      "options"_a = CompileOptions());
  add_method(
      type, "add", "Adds a pipeline. The arguments are as for compile_to_callable.",
      [](Receiver self, const AnyPipeline &pipeline, Arguments arguments) {
        self.p->linker.add(pipeline, arguments);
        self.p->pipelines.push_back(pipeline);
        return nb::borrow<Self>(self.h);
      },
      "pipeline"_a, "arguments"_a);
  add_method(
      type, "share", "Declares that these ImageParams are one table. A call must give this Buffer for each of them.",
      [](Receiver self, const Buffer<> &table, Arguments inputs) {
        self.p->linker.share(table, inputs);
        return nb::borrow<Self>(self.h);
      },
      "table"_a, "inputs"_a);
  add_method(
      type, "link", "A Callable for each pipeline, in the order in which they were added.",
      [](const BoundLinker &self, const Target &machine) {
        std::vector<BoundCallable> callables;
        for (const Callable &callable : self.linker.link(machine)) {
          callables.emplace_back(callable, self.pipelines[callables.size()]);
        }
        return callables;
      },
      "target"_a = nb::none(), WithoutGil());
}

} // namespace

void bind_pipeline(nb::module_ &module) {
  nb::class_<Pipeline> pipeline(module, "Pipeline", "One or more output Funcs, with all that they depend on.");
  pipeline.def(nb::init<>())
      .def(nb::init<const Func &>(), "output"_a)
      .def(nb::init<const std::vector<Func> &>(), "outputs"_a);
  add_method(pipeline, "defined", "Whether it has outputs.", &Pipeline::defined);
  add_method(pipeline, "outputs", "The output Funcs.", &Pipeline::outputs);
  add_method(pipeline, "get_func", "Counts its Funcs with producers before their consumers.",
             nb::overload_cast<size_t>(&Pipeline::get_func, nb::const_), "index"_a);
  add_method(pipeline, "get_func", "The Func of this name; of several, the one with `rank` others before it.",
             nb::overload_cast<const std::string &, int>(&Pipeline::get_func, nb::const_), "name"_a, "rank"_a = 0);
  add_method(
      pipeline, "add_requirement", "Makes each call fail, with this message, unless a condition on the Params holds.",
      [](Pipeline &self, const Expr &condition, const nb::args &message) {
        self.add_requirement(condition, to_printable(spread(message)));
      },
      "condition"_a, "message"_a);
  add_method(pipeline, "trace_pipeline", "Prints the start and the end of each call.", &Pipeline::trace_pipeline);
  add_method(
      pipeline, "set_jit_externs", "Gives the addresses of the C functions that it calls, which you must keep alive.",
      [](Pipeline &self, const std::map<std::string, uintptr_t> &addresses) {
        std::map<std::string, JITExtern> externs;
        for (const auto &[name, address] : addresses) {
          externs.emplace(name, reinterpret_cast<void (*)()>(address));
        }
        self.set_jit_externs(externs);
      },
      "addresses"_a, WithoutGil());
  add_method(pipeline, "compile_options", "What set_compile_options was given.", &Pipeline::compile_options);
  add_method(pipeline, "invalidate_cache", "Makes the next call compile again. A new schedule does that by itself.",
             &Pipeline::invalidate_cache, WithoutGil());
  bind_module(module);
  for (const nb::handle type : {nb::handle(pipeline), nb::type<Func>()}) {
    bind_running(type);
    bind_outputs(type);
  }
  bind_linker(module);
}

void bind_callable(nb::module_ &module) {
  const nb::class_<BoundCallable> type(module, "Callable",
                                       "A compiled pipeline. Any number of threads may call it at once.");
  add_method(type, "__call__",
             "Takes the inputs and then the outputs, by position or by name, and optionally stream=. Work on a GPU is "
             "queued on the framework's current stream, and may still be running when the call returns.",
             call);
  add_method(type, "arguments", "The inputs, then the outputs.",
             [](const BoundCallable &self) { return self.callable.arguments(); });
  add_method(type, "updates_in_place", "For each output, whether some of its old contents may be read or kept.",
             [](const BoundCallable &self) { return self.is_updated_in_place; });
  add_method(type, "target", "What it was compiled for, with the GPU's capability filled in.",
             [](const BoundCallable &self) { return self.callable.target(); });
  add_method(type, "ptx", "Its kernels, or nothing if none runs on the GPU.",
             [](const BoundCallable &self) { return self.callable.ptx(); });
  add_method(type, "compiled_module", "For its report and its device variables.",
             [](const BoundCallable &self) { return self.callable.compiled_module(); });
}

} // namespace sylvite::python
