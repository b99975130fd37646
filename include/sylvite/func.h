// Func: a value at every point of a grid, and the schedule that says where it is computed and stored.
#pragma once

#include "sylvite/extern_stage.h"
#include "sylvite/pipeline.h"
#include "sylvite/stage.h"

namespace sylvite {

class FuncTupleElementRef;

/// `f(x, y)`: a call when it is used as a value, and a definition when it is assigned to.
class FuncRef {
public:
  FuncRef(const FuncRef &) = default;

  /// The first definition is the pure one, and each later one is an update.
  Stage operator=(const Expr &value);
  Stage operator=(const Tuple &values);
  Stage operator=(const FuncRef &values);

  /// On an undefined Func, these start from 0.
  Stage operator+=(const Expr &value);
  Stage operator+=(const Tuple &values);
  Stage operator+=(const FuncRef &values);
  Stage operator-=(const Expr &value);
  Stage operator-=(const Tuple &values);
  Stage operator-=(const FuncRef &values);
  /// On an undefined Func, these start from 1.
  Stage operator*=(const Expr &value);
  Stage operator*=(const Tuple &values);
  Stage operator*=(const FuncRef &values);
  Stage operator/=(const Expr &value);
  Stage operator/=(const Tuple &values);
  Stage operator/=(const FuncRef &values);

  operator Expr() const;
  FuncTupleElementRef operator[](int index) const;
  /// The number of tuple elements.
  size_t size() const;
  bool equivalent_to(const FuncRef &other) const;

private:
  friend struct ir::Access;
  FuncRef() = default;

  std::shared_ptr<ir::FuncContents> func_;
  std::vector<Expr> coordinates_;
};

/// `f(x, y)[i]`. Assigning to it is an update that leaves the other elements as they are.
class FuncTupleElementRef {
public:
  Stage operator=(const Expr &value);
  Stage operator=(const FuncRef &value);
  Stage operator=(const FuncTupleElementRef &value);
  Stage operator+=(const Expr &value);
  Stage operator-=(const Expr &value);
  Stage operator*=(const Expr &value);
  Stage operator/=(const Expr &value);

  FuncTupleElementRef(const FuncTupleElementRef &) = default;
  operator Expr() const;
  int index() const { return index_; }

private:
  friend class FuncRef;
  FuncTupleElementRef(const FuncRef &call, int index) : call_(call), index_(index) {}

  FuncRef call_;
  int index_;
};

/// An integer that `sylvite_memoization_cache_evict` finds a memoized Func's results by.
struct EvictionKey {
  explicit EvictionKey(Expr value = Expr()) : value(std::move(value)) {}

  Expr value;
};

/// A shared handle: copies are the same Func.
class Func : public LoopDirectives<Func> {
public:
  Func();
  explicit Func(const std::string &name);
  /// A Func whose definition must have these types and this many dimensions. No types, or AnyDims, allows any.
  explicit Func(const Type &type, int dimensions, const std::string &name);
  explicit Func(const std::vector<Type> &types, int dimensions, const std::string &name);
  /// Defined over the implicit variables in `value`.
  explicit Func(const Expr &value);
  template <class T, int Dims>
  explicit Func(const Buffer<T, Dims> &buffer) : Func() {
    (*this)(_) = buffer(_);
  }

  FuncRef operator()(const std::vector<Expr> &coordinates) const;
  FuncRef operator()(const std::vector<Var> &coordinates) const;
  template <detail::ExprLike... Args>
  FuncRef operator()(Args &&...coordinates) const {
    return (*this)(detail::to_exprs(std::forward<Args>(coordinates)...));
  }

  /// The given name, with a `$` and a number if another Func or a Param had that name at the time.
  const std::string &name() const;
  /// The name that it was made with, which messages, placement files and profiles use.
  const std::string &given_name() const;
  bool defined() const;
  bool same_as(const Func &other) const { return contents_.get() == other.contents_.get(); }
  int dimensions() const;
  /// The number of tuple elements.
  int outputs() const;
  const Type &type() const;
  const std::vector<Type> &types() const;
  std::vector<Var> args() const;
  Expr value() const;
  Tuple values() const;

  bool has_update_definition() const { return num_update_definitions() > 0; }
  int num_update_definitions() const;
  std::vector<Expr> update_args(int index = 0) const;
  Expr update_value(int index = 0) const;
  Tuple update_values(int index = 0) const;
  std::vector<RVar> rvars(int index = 0) const;
  Stage update(int index = 0) const;
  /// The pure definition.
  operator Stage() const;

  /// Has a C function compute this Func. It gets these arguments, and then a buffer for each type.
  /// See docs/reference/scheduling.md.
  void define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments,
                     const std::vector<Type> &types, const std::vector<Var> &vars,
                     NameMangling mangling = NameMangling::Default, DeviceAPI device = DeviceAPI::Host);
  void define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments,
                     const std::vector<Type> &types, int dimensions, NameMangling mangling = NameMangling::Default,
                     DeviceAPI device = DeviceAPI::Host);
  void define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments, Type type,
                     const std::vector<Var> &vars, NameMangling mangling = NameMangling::Default,
                     DeviceAPI device = DeviceAPI::Host) {
    define_extern(function_name, arguments, std::vector<Type>{type}, vars, mangling, device);
  }
  void define_extern(const std::string &function_name, const std::vector<ExternFuncArgument> &arguments, Type type,
                     int dimensions, NameMangling mangling = NameMangling::Default,
                     DeviceAPI device = DeviceAPI::Host) {
    define_extern(function_name, arguments, std::vector<Type>{type}, dimensions, mangling, device);
  }
  bool is_extern() const;
  const std::string &extern_function_name() const;

  /// For constraints on the buffers that this Func fills as an output.
  OutputImageParam output_buffer() const;
  std::vector<OutputImageParam> output_buffers() const;

  /// A copy stage with a schedule of its own, which every consumer without a wrapper of its own reads instead.
  Func in() const;
  /// The same for these consumers only, or for the Funcs through which they read this one.
  Func in(const Func &consumer) const;
  Func in(const std::vector<Func> &consumers) const;
  /// Like `in`, but the new Func repeats this one's definitions and schedule instead of reading it.
  Func clone_in(const Func &consumer) const;
  Func clone_in(const std::vector<Func> &consumers) const;

  /// Moves this Func's definitions to a new Func, which is returned, and makes this one a plain copy of that. So an
  /// output can be summed in registers, or stored by TMA.
  Func cache_write();

  /// For a Func that only reads another, as a wrapper does: makes it a copy in the GPU's memory, or in the host's.
  Func copy_to_device(DeviceAPI device = DeviceAPI::Default_GPU);
  Func copy_to_host();

  /// Computes what one iteration of a consumer's loop needs, at the start of that iteration.
  Func &compute_at(const Func &consumer, const VarOrRVar &var);
  Func &compute_at(const LoopLevel &level);
  Func &compute_root();
  /// The default: computes each value where it is used.
  Func &compute_inline();
  /// Keeps values across the iterations of the loops between this level and the compute level.
  Func &store_at(const Func &consumer, const VarOrRVar &var);
  Func &store_at(const LoopLevel &level);
  Func &store_root();
  /// Moves the allocation outwards, without keeping values from one iteration to the next.
  Func &hoist_storage(const Func &consumer, const VarOrRVar &var);
  Func &hoist_storage(const LoopLevel &level);
  Func &hoist_storage_root();
  Func &store_in(MemoryType memory);
  /// Keeps this many copies of the storage, so that computing can run ahead of the consumer.
  Func &ring_buffer(const Expr &slots);
  /// Computes this Func in threads of its own.
  Func &async();
  /// Keeps its results from call to call, by its region and the Params that it uses. See docs/reference/scheduling.md.
  Func &memoize(const EvictionKey &eviction_key = EvictionKey());
  /// Writes its values to a file each time that it is computed: as .npy, .tiff or .mat, or else raw after a header.
  void debug_to_file(const std::string &filename);
  /// There is no profiler to leave it out of.
  Func &no_profiling() { return *this; }
  /// The loops of the pure definition, innermost first.
  std::vector<VarOrRVar> split_vars() const { return Stage(*this).split_vars(); }

  /// Makes a scan parallel. Its Func becomes a pure one, for a consumer in which each iteration of `tile` has `threads`
  /// threads of `points` neighbouring points each. Tiles start at `origin`. A block takes the tiles of each iteration
  /// of `row` in turn; if that is the root, the tiles may be blocks. See docs/guides/reductions.md.
  Func &gpu_scan(const LoopLevel &tile, int threads, int points, const LoopLevel &row = LoopLevel::root(),
                 const Expr &origin = 0);

  /// Computes exactly this range of a dimension. A call that needs more fails.
  Func &bound(const Var &var, const Expr &min, const Expr &extent);
  Func &bound_extent(const Var &var, const Expr &extent);
  /// Widens the range until its min is `remainder` modulo `modulus`, and its extent is a multiple of `modulus`.
  Func &align_bounds(const Var &var, const Expr &modulus, const Expr &remainder = 0);
  Func &align_extent(const Var &var, const Expr &modulus);

  /// Puts these dimensions, innermost first, into the places in memory that they now have between them.
  Func &reorder_storage(const std::vector<Var> &vars);
  template <class... Rest>
  Func &reorder_storage(const Var &first, const Var &second, const Rest &...rest) {
    return reorder_storage(std::vector<Var>{first, second, rest...});
  }
  /// Rounds the stored extent of a dimension up to a multiple of this many elements.
  Func &align_storage(const Var &var, const Expr &elements);
  /// Adds unused elements after each run along a dimension, as against bank conflicts.
  Func &pad_storage(const Var &var, int elements);
  /// Allocates exactly this extent. A call that needs more fails.
  Func &bound_storage(const Var &var, const Expr &extent);
  /// Stores a dimension modulo `extent`. A call that needs more of it at once fails. `fold_forward` says which way the
  /// window moves, where that cannot be proved.
  Func &fold_storage(const Var &var, const Expr &extent, bool fold_forward = true);

  /// Reports each access, or each allocation and computation, to the `custom_trace` handler, or else prints it.
  Func &trace_loads();
  Func &trace_stores();
  Func &trace_realizations();

  /// The usual bounds of an output, for the autoscheduler. They never change a result.
  Func &set_estimate(const Var &var, const Expr &min, const Expr &extent);
  Func &set_estimates(const Region &estimates);
  /// A trace starts with the tags.
  Func &add_trace_tag(const std::string &tag);

  /// The Pipeline whose only output is this Func. The methods below are its.
  Pipeline pipeline() const;

  Schedule autoschedule(const Target &target = Target()) const { return pipeline().autoschedule(target); }
  Realization realize(const std::vector<int32_t> &sizes = {}, const Target &target = Target()) const {
    return pipeline().realize(sizes, target);
  }
  Realization realize(std::initializer_list<int32_t> sizes, const Target &target = Target()) const {
    return pipeline().realize(sizes, target);
  }
  Realization realize(JITUserContext *context, const std::vector<int32_t> &sizes = {},
                      const Target &target = Target()) const {
    return pipeline().realize(context, sizes, target);
  }
  void realize(const Pipeline::RealizationArg &buffers, const Target &target = Target()) const {
    pipeline().realize(buffers, target);
  }
  void realize(JITUserContext *context, const Pipeline::RealizationArg &buffers,
               const Target &target = Target()) const {
    pipeline().realize(context, buffers, target);
  }
  void infer_input_bounds(const std::vector<int32_t> &sizes, const Target &target = Target()) const {
    pipeline().infer_input_bounds(sizes, target);
  }
  void infer_input_bounds(JITUserContext *context, const std::vector<int32_t> &sizes,
                          const Target &target = Target()) const {
    pipeline().infer_input_bounds(context, sizes, target);
  }
  void infer_input_bounds(const Pipeline::RealizationArg &buffers, const Target &target = Target()) const {
    pipeline().infer_input_bounds(buffers, target);
  }
  void infer_input_bounds(JITUserContext *context, const Pipeline::RealizationArg &buffers,
                          const Target &target = Target()) const {
    pipeline().infer_input_bounds(context, buffers, target);
  }
  std::vector<Argument> infer_arguments() const { return pipeline().infer_arguments(); }
  JITHandlers &jit_handlers() const { return pipeline().jit_handlers(); }
  void compile_jit(const Target &target = Target()) const { pipeline().compile_jit(target); }
  void set_compile_options(const CompileOptions &options) const { pipeline().set_compile_options(options); }
  CompiledModule compiled_module(const Target &target = Target()) const;
  Callable compile_to_callable(const std::vector<Argument> &arguments, const Target &target = Target()) const;
  void compile_to_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                 const std::string &function_name = "",
                                 const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_static_library(prefix, arguments, function_name, target);
  }
  void compile_to_multitarget_static_library(const std::string &prefix, const std::vector<Argument> &arguments,
                                             const std::vector<Target> &targets,
                                             const std::string &function_name = "") const {
    pipeline().compile_to_multitarget_static_library(prefix, arguments, targets, function_name);
  }
  void compile_to_file(const std::string &prefix, const std::vector<Argument> &arguments,
                       const std::string &function_name = "",
                       const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_file(prefix, arguments, function_name, target);
  }
  void compile_to_object(const std::string &filename, const std::vector<Argument> &arguments,
                         const std::string &function_name = "",
                         const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_object(filename, arguments, function_name, target);
  }
  void compile_to_object(const std::string &filename, const std::vector<Argument> &arguments,
                         const Target &target) const {
    compile_to_object(filename, arguments, "", target);
  }
  void compile_to_header(const std::string &filename, const std::vector<Argument> &arguments,
                         const std::string &function_name = "",
                         const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_header(filename, arguments, function_name, target);
  }
  void compile_to_assembly(const std::string &filename, const std::vector<Argument> &arguments,
                           const std::string &function_name = "",
                           const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_assembly(filename, arguments, function_name, target);
  }
  void compile_to_assembly(const std::string &filename, const std::vector<Argument> &arguments,
                           const Target &target) const {
    compile_to_assembly(filename, arguments, "", target);
  }
  void compile_to_lowered_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                               StmtOutputFormat format = Text,
                               const Target &target = get_target_from_environment()) const {
    pipeline().compile_to_lowered_stmt(filename, arguments, format, target);
  }
  void compile_to_conceptual_stmt(const std::string &filename, const std::vector<Argument> &arguments,
                                  StmtOutputFormat format = Text,
                                  const Target &target = get_target_from_environment()) const {
    compile_to_lowered_stmt(filename, arguments, format, target);
  }
  PipelineModule compile_to_module(const std::vector<Argument> &arguments, const std::string &function_name = "",
                                   const Target &target = get_target_from_environment()) const {
    return pipeline().compile_to_module(arguments, function_name, target);
  }
  void compile_to(const OutputFiles &files, const std::vector<Argument> &arguments,
                  const std::string &function_name = "", const Target &target = get_target_from_environment()) const {
    pipeline().compile_to(files, arguments, function_name, target);
  }
  void print_loop_nest() const { pipeline().print_loop_nest(); }
  std::string lowered_stmt(const Target &target = Target()) const { return pipeline().lowered_stmt(target); }
  std::string compile_to_ptx(const Target &target = Target()) const { return pipeline().compile_to_ptx(target); }

private:
  friend struct ir::Access;
  explicit Func(std::shared_ptr<ir::FuncContents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<ir::FuncContents> contents_;
};

/// A Func defined on the spot, over these Vars and then the implicit ones in `value`.
Func lambda(const Expr &value);
Func lambda(const Var &x, const Expr &value);
Func lambda(const Var &x, const Var &y, const Expr &value);
Func lambda(const Var &x, const Var &y, const Var &z, const Expr &value);
Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, const Expr &value);
Func lambda(const Var &x, const Var &y, const Var &z, const Var &w, const Var &v, const Expr &value);

} // namespace sylvite
