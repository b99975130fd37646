// Pipeline: one or more output Funcs, with all that they depend on, ready to compile and run.
#pragma once

#include <map>

#include "sylvite/autoschedule.h"
#include "sylvite/jit.h"
#include "sylvite/param.h"
#include "sylvite/pipeline_module.h"
#include "sylvite/target.h"

namespace sylvite {

namespace ir {
struct PipelineContents;
} // namespace ir

class Callable;
class CompiledModule;
struct CompileOptions;

enum StmtOutputFormat { Text, HTML };

class Pipeline {
public:
  /// The buffers to fill: one for each tuple element of each output. It borrows them for one call.
  class RealizationArg {
  public:
    RealizationArg(const Realization &buffers);
    template <class Descriptor>
      requires std::is_same_v<Descriptor, sylvite_buffer_t>
    RealizationArg(Descriptor *descriptor) : only_(descriptor) {}
    template <class T, int Dims>
    RealizationArg(const Runtime::Buffer<T, Dims> &buffer) : only_(descriptor_of(buffer)) {}
    template <class T, int Dims>
    RealizationArg(const Buffer<T, Dims> &buffer) : only_(descriptor_of(buffer)) {}
    template <class T, int Dims, class Second, class... Rest>
    RealizationArg(const Buffer<T, Dims> &first, const Second &second, const Rest &...rest)
        : several_{descriptor_of(first), descriptor_of(second), descriptor_of(rest)...} {}

    size_t size() const { return several_.empty() ? 1 : several_.size(); }
    sylvite_buffer_t *operator[](size_t index) const { return several_.empty() ? only_ : several_[index]; }

  private:
    template <class AnyBuffer>
    static sylvite_buffer_t *descriptor_of(const AnyBuffer &buffer) {
      static_assert(!std::is_const_v<typename AnyBuffer::ElemType>,
                    "A pipeline cannot fill a Buffer of const elements");
      return const_cast<sylvite_buffer_t *>(buffer.raw_buffer());
    }

    sylvite_buffer_t *only_ = nullptr;
    std::vector<sylvite_buffer_t *> several_;
  };

  Pipeline() = default;
  Pipeline(const Func &output);
  Pipeline(const std::vector<Func> &outputs);

  bool defined() const { return contents_ != nullptr; }
  std::vector<Func> outputs() const;
  /// Counts the pipeline's Funcs with producers before their consumers.
  Func get_func(size_t index) const;
  /// The Func of this name; of several, the one that has `rank` others before it in that order.
  Func get_func(const std::string &name, int rank = 0) const;

  /// Schedules each Func that has no schedule yet, for the sizes that the estimates give, and returns what it did.
  Schedule autoschedule(const Target &target = Target()) const;
  AutoSchedulerResults apply_autoscheduler(const Target &target, const AutoschedulerParams &parameters) const;
  /// The same by timing candidates for about this long, on the Params' present values and on outputs like these. No
  /// buffer changes. The result is kept in the cache.
  Schedule tune(const RealizationArg &outputs, double seconds = 60, const Target &target = Target()) const;
  /// Throws, and changes nothing, if the Schedule does not match this pipeline.
  void apply(const Schedule &schedule) const;
  /// The Params and ImageParams that the pipeline uses: buffers, then scalars, each in order of name.
  std::vector<Argument> infer_arguments() const;

  /// Makes each call fail, with this message, unless a condition on the Params holds.
  void add_requirement(const Expr &condition, const std::vector<Expr> &message);
  template <detail::Printable... Parts>
  void add_requirement(const Expr &condition, const Parts &...message) {
    add_requirement(condition, std::vector<Expr>{detail::printable(message)...});
  }

  /// Reports the start and the end of each call, even if no Func is traced.
  void trace_pipeline();

  JITHandlers &jit_handlers();
  /// Supplies the C functions that the pipeline calls. Others are looked up in the running program.
  void set_jit_externs(const std::map<std::string, JITExtern> &externs);
  const std::map<std::string, JITExtern> &get_jit_externs() const;
  /// Constant placement, linked device code and the like, for every later compile of this pipeline.
  void set_compile_options(const CompileOptions &options);
  const CompileOptions &compile_options() const;
  /// Makes the next call compile again. Changing a definition or a schedule does that by itself.
  void invalidate_cache();

  /// Computes the outputs into new Buffers of these sizes.
  Realization realize(const std::vector<int32_t> &sizes = {}, const Target &target = Target());
  /// Keeps `{0}` from being taken for a null context.
  Realization realize(std::initializer_list<int32_t> sizes, const Target &target = Target()) {
    return realize(std::vector<int32_t>(sizes), target);
  }
  Realization realize(JITUserContext *context, const std::vector<int32_t> &sizes = {}, const Target &target = Target());
  /// Computes the outputs over the bounds of these buffers.
  void realize(const RealizationArg &outputs, const Target &target = Target());
  void realize(JITUserContext *context, const RealizationArg &outputs, const Target &target = Target());

  /// Binds each unbound ImageParam to a new Buffer of the region that these outputs read.
  void infer_input_bounds(const std::vector<int32_t> &sizes, const Target &target = Target());
  void infer_input_bounds(JITUserContext *context, const std::vector<int32_t> &sizes, const Target &target = Target());
  void infer_input_bounds(const RealizationArg &outputs, const Target &target = Target());
  void infer_input_bounds(JITUserContext *context, const RealizationArg &outputs, const Target &target = Target());

  /// Compiles now, instead of at the first `realize`. This becomes the target of a `realize`, `infer_input_bounds` or
  /// `compiled_module` that names none.
  void compile_jit(const Target &target = Target());
  /// What `realize` runs for this target, which is compiled if need be: for its report and its device variables.
  CompiledModule compiled_module(const Target &target = Target()) const;
  /// Compiles a function that takes these arguments and then the outputs.
  Callable compile_to_callable(const std::vector<Argument> &arguments, const Target &target = Target());

  /// Writes `prefix.h` and `prefix.a`: a C function that takes these arguments and then the outputs, and needs only
  /// the runtime. Without a name, it has that of the first output. See docs/guides/generators.md.
  void compile_to_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                 const std::string &function_name = "",
                                 const Target &target = get_target_from_environment()) const;
  /// The same with code for each target, of which a call runs the best that the machine can.
  void compile_to_multitarget_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                             const std::vector<Target> &targets,
                                             const std::string &function_name = "") const;
  /// Writes `prefix.h` and `prefix.o`.
  void compile_to_file(const std::string &prefix, const std::vector<Argument> &arguments,
                       const std::string &function_name = "",
                       const Target &target = get_target_from_environment()) const;
  /// These write one file each.
  void compile_to_object(const std::string &filename, const std::vector<Argument> &arguments,
                         const std::string &function_name = "",
                         const Target &target = get_target_from_environment()) const;
  void compile_to_header(const std::string &filename, const std::vector<Argument> &arguments,
                         const std::string &function_name = "",
                         const Target &target = get_target_from_environment()) const;
  void compile_to_assembly(const std::string &filename, const std::vector<Argument> &arguments,
                           const std::string &function_name = "",
                           const Target &target = get_target_from_environment()) const;

  /// Compiles such a function now, to be written later.
  PipelineModule compile_to_module(const std::vector<Argument> &arguments, const std::string &function_name = "",
                                   const Target &target = get_target_from_environment()) const;
  void compile_to(const OutputFiles &files, const std::vector<Argument> &arguments,
                  const std::string &function_name = "", const Target &target = get_target_from_environment()) const {
    compile_to_module(arguments, function_name, target).compile(files);
  }

  /// Prints an outline of the loops, and of where each Func is stored and computed, to stdout.
  void print_loop_nest() const;
  /// Writes the loops that the schedule gives, after every pass.
  void compile_to_lowered_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                               StmtOutputFormat format = Text, const Target &target = get_target_from_environment());
  void compile_to_conceptual_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                                  StmtOutputFormat format = Text,
                                  const Target &target = get_target_from_environment()) {
    compile_to_lowered_stmt(filename, arguments, format, target);
  }
  /// The same text as a string.
  std::string lowered_stmt(const Target &target = Target()) const;
  /// The PTX of the pipeline's kernels, or nothing if it has none. This needs no GPU, so a target that names no
  /// capability means the oldest.
  std::string compile_to_ptx(const Target &target = Target()) const;

private:
  friend struct ir::Access;
  ir::PipelineContents &contents() const;

  std::shared_ptr<ir::PipelineContents> contents_;
};

} // namespace sylvite
