// Funcs: their definitions, and the directives that say where they are computed and stored.
#include "bindings.h"
#include "lang/algorithm/access.h"
#include "language/accumulation.h"
#include "language/operators.h"
#include "language/wrappers.h"
#include "sylvite/operators.h"

namespace sylvite::python {
namespace {

std::vector<Type> types_of(const FuncRef &call) {
  std::vector<Type> types;
  try {
    const Tuple values = call;
    for (const Expr &value : values.as_vector()) {
      types.push_back(value.type());
    }
  } catch (const CompileError &) {
    return {}; // The Func has no definition yet.
  }
  return types;
}

void define(FuncRef call, nb::handle value) {
  const Accumulation *accumulation = instance<Accumulation>(value);
  if (accumulation && accumulation->target.equivalent_to(call)) {
    (call.*accumulation->update)(accumulation->terms);
  } else {
    call = to_tuple(value, types_of(call));
  }
}

void bind_calls(nb::module_ &module) {
  const nb::class_<Accumulation, Expr> accumulation(module, "Accumulation", "The value of `f[x] += y`.");

  nb::class_<FuncTupleElementRef> element(module, "FuncTupleElementRef",
                                          "f[x, y][i]. Assigning to it leaves the other elements as they are.");
  add_operators(element);
  add_method(element, "index", "Which element it is.", &FuncTupleElementRef::index);

  nb::class_<FuncRef> call(module, "FuncRef", "f[x, y]: a call when it is a value, and a definition when assigned to.");
  add_operators(call);
  // `f[x] = f[x] + y` on an undefined Func is `f[x] += y`.
  const auto bind_first_update = [&](const char *name, Accumulation::Update update, BinaryFunction function) {
    nb::delattr(call, name);
    add_method(
        call, name, "",
        [update, function](nb::pointer_and_handle<FuncRef> self, const Operand &terms) {
          const bool is_defined = ir::Access::make<Func>(ir::Access::func(*self.p)).defined();
          return nb::borrow<nb::typed<nb::object, Expr>>(
              is_defined ? nb::cast(function(self.h, terms))
                         : nb::cast(Accumulation{Expr(), *self.p, update, to_tuple(terms, {})}));
        },
        nb::is_operator());
  };
  bind_first_update("__add__", &FuncRef::operator+=, SYLVITE_BINARY(a + b));
  bind_first_update("__sub__", &FuncRef::operator-=, SYLVITE_BINARY(a - b));
  bind_first_update("__mul__", &FuncRef::operator*=, SYLVITE_BINARY(a * b));
  bind_first_update("__truediv__", &FuncRef::operator/=, SYLVITE_BINARY(a / b));
  call.def("__repr__", to_text<FuncRef>).def("__len__", &FuncRef::size);
  call.def("__getitem__", [](const FuncRef &self, int index) {
    if (index < 0 || static_cast<size_t>(index) >= self.size()) {
      throw nb::index_error((to_text(self) + " has no tuple element " + std::to_string(index) + ".").c_str());
    }
    return self[index];
  });
  call.def("__setitem__", [](const FuncRef &self, int index, const Operand &value) {
    const nb::handle object = value;
    self[index] = to_exprs(std::span(&object, 1), {Expr(self[index]).type()})[0];
  });
  add_method(call, "size", "The number of tuple elements.", &FuncRef::size);
  add_method(call, "types", "The type of each tuple element.",
             [](const FuncRef &self) { return ir::Access::make<Func>(ir::Access::func(self)).types(); });
  for (const nb::handle type : {nb::handle(call), nb::handle(element)}) {
    add_method(type, "type", "The type of its value.", &Expr::type);
  }

  const auto bind_update = [&](const char *name, Accumulation::Update update, BinaryFunction function) {
    add_method(call, name, "", [update, function](nb::pointer_and_handle<FuncRef> self, nb::handle terms) {
      const std::vector<Type> types = types_of(*self.p);
      const Expr value = types.size() == 1 && !is_tuple(terms) ? function(self.h, terms) : Expr();
      return nb::borrow<Any>(nb::cast(Accumulation{value, *self.p, update, to_tuple(terms, types)}));
    });
  };
  bind_update("__iadd__", &FuncRef::operator+=, SYLVITE_BINARY(a + b));
  bind_update("__isub__", &FuncRef::operator-=, SYLVITE_BINARY(a - b));
  bind_update("__imul__", &FuncRef::operator*=, SYLVITE_BINARY(a * b));
  bind_update("__itruediv__", &FuncRef::operator/=, SYLVITE_BINARY(a / b));
}

ExternFuncArgument to_extern_argument(nb::handle object) {
  if (const Func *func = instance<Func>(object)) {
    return *func;
  }
  if (const ImageParam *image = instance<ImageParam>(object)) {
    return *image;
  }
  const Buffer<> *buffer = instance<Buffer<>>(object);
  return buffer ? ExternFuncArgument(*buffer) : ExternFuncArgument(convert<Expr>(object));
}

void define_extern(Func &func, const std::string &name, const std::vector<Any> &arguments, const Any &types,
                   const Any &dimensions, NameMangling mangling, DeviceAPI device) {
  std::vector<ExternFuncArgument> converted;
  converted.reserve(arguments.size());
  for (const nb::handle argument : arguments) {
    converted.push_back(to_extern_argument(argument));
  }
  std::vector<Type> all_types;
  if (const Type *type = instance<Type>(types)) {
    all_types = {*type};
  } else if (!nb::try_cast(types, all_types)) {
    throw nb::type_error("The types of an extern stage must be a Type or a list of them.");
  }
  if (const std::optional<int> count = as_small_int(dimensions)) {
    func.define_extern(name, converted, all_types, *count, mangling, device);
  } else if (std::vector<Var> vars; nb::try_cast(dimensions, vars)) {
    func.define_extern(name, converted, all_types, vars, mangling, device);
  } else {
    throw nb::type_error("The dimensions of an extern stage must be a number or a list of Vars.");
  }
}

void bind_definitions(nb::class_<Func> &func) {
  func.def(nb::init<>()).def(nb::init<const std::string &>(), "name"_a);
  func.def(nb::init<const Type &, int, const std::string &>(), "type"_a, "dimensions"_a, "name"_a);
  func.def(nb::init<const std::vector<Type> &, int, const std::string &>(), "types"_a, "dimensions"_a, "name"_a);
  func.def(nb::init<const Expr &>(), "value"_a);
  func.def("__init__", [](Func *self, const Source &source) { new (self) Func(source.func); }, "source"_a);
  func.def("__repr__", [](const Func &self) { return "<Func " + self.given_name() + ">"; });
  func.def("__getitem__", [](const Func &self, nb::handle key) { return self(to_exprs(subscripts_of(key))); });
  func.def("__setitem__", [](const Func &self, nb::handle key, nb::handle value) {
    define(self(to_exprs(subscripts_of(key))), value);
  });
  forbid_iteration(func);

  add_method(func, "name", "Its name, with a $ and a number if another Func or a Param had that at the time.",
             &Func::name);
  add_method(func, "given_name", "The name that it was made with, which messages, placement files and profiles use.",
             &Func::given_name);
  add_method(func, "defined", "Whether it has a definition.", &Func::defined);
  add_method(func, "same_as", "Whether the two are one Func.", &Func::same_as);
  add_method(func, "dimensions", "How many coordinates it takes.", &Func::dimensions);
  add_method(func, "outputs", "The number of tuple elements.", &Func::outputs);
  add_method(func, "type", "The type of its one value.", &Func::type);
  add_method(func, "types", "The type of each tuple element.", &Func::types);
  add_method(func, "args", "The Vars of the pure definition.", &Func::args);
  add_method(func, "value", "The value of the pure definition.", &Func::value);
  add_method(func, "values", "The values of the pure definition.", &Func::values);
  add_method(func, "has_update_definition", "Whether it has an update.", &Func::has_update_definition);
  add_method(func, "num_update_definitions", "How many updates it has.", &Func::num_update_definitions);
  add_method(func, "update_args", "The coordinates of an update.", &Func::update_args, "index"_a = 0);
  add_method(func, "update_value", "The value of an update.", &Func::update_value, "index"_a = 0);
  add_method(func, "update_values", "The values of an update.", &Func::update_values, "index"_a = 0);
  add_method(func, "rvars", "The RVars of an update.", &Func::rvars, "index"_a = 0);
  add_method(func, "update", "An update, to schedule its loops.", &Func::update, "index"_a = 0);
  add_method(func, "define_extern", "Has a C function compute it, from these arguments and a buffer for each type.",
             define_extern, "function_name"_a, "arguments"_a, "types"_a, "dimensions"_a,
             "mangling"_a = NameMangling::Default, "device"_a = DeviceAPI::Host);
  add_method(func, "is_extern", "Whether a C function computes it.", &Func::is_extern);
  add_method(func, "extern_function_name", "The name of that function.", &Func::extern_function_name);
  add_method(func, "output_buffer", "For constraints on the buffer that it fills as an output.", &Func::output_buffer);
  add_method(func, "output_buffers", "The same for each tuple element.", &Func::output_buffers);
  add_method(func, "pipeline", "The Pipeline whose only output it is.", &Func::pipeline);
}

void bind_levels(nb::handle func) {
  const auto bind_level = [&](const char *name, const char *doc,
                              Func &(Func::*at_loop)(const Func &, const VarOrRVar &),
                              Func &(Func::*at_level)(const LoopLevel &)) {
    add_method(func, name, doc, chained(at_loop), "consumer"_a, "var"_a);
    add_method(func, name, doc, chained(at_level), "level"_a);
  };
  bind_level("compute_at", "Computes what one iteration of a consumer's loop needs, at the start of that iteration.",
             &Func::compute_at, &Func::compute_at);
  bind_level("store_at", "Keeps values across the iterations of the loops between this level and the compute level.",
             &Func::store_at, &Func::store_at);
  bind_level("hoist_storage", "Moves the allocation outwards, without keeping values from one iteration to the next.",
             &Func::hoist_storage, &Func::hoist_storage);
  add_method(func, "compute_root", "Computes all of it before its consumers.", chained(&Func::compute_root));
  add_method(func, "compute_inline", "The default: computes each value where used.", chained(&Func::compute_inline));
  add_method(func, "store_root", "store_at, outside all loops.", chained(&Func::store_root));
  add_method(func, "hoist_storage_root", "hoist_storage, outside all loops.", chained(&Func::hoist_storage_root));
  add_method(func, "async_", "Computes it in threads of its own.", chained(&Func::async));

  add_wrappers<Func>(func);
  const char *clones = "Like in_, but the new Func repeats this one's definitions and schedule instead of reading it.";
  add_method(func, "clone_in", clones, nb::overload_cast<const Func &>(&Func::clone_in, nb::const_), "consumer"_a);
  add_method(func, "clone_in", clones, nb::overload_cast<const std::vector<Func> &>(&Func::clone_in, nb::const_),
             "consumers"_a);
  add_method(func, "cache_write",
             "Moves its definitions to a new Func, which is returned, and makes it a copy of that.",
             &Func::cache_write);
  add_method(func, "copy_to_device", "Makes a Func that only reads another a copy in the GPU's memory.",
             &Func::copy_to_device, "device"_a = DeviceAPI::Default_GPU);
  add_method(func, "copy_to_host", "Makes a Func that only reads another a copy in the host's memory.",
             &Func::copy_to_host);
}

void bind_storage(nb::handle func) {
  add_method(func, "store_in", "Where its values are kept.", chained(&Func::store_in), "memory"_a);
  add_method(func, "ring_buffer", "Keeps this many copies of the storage, so that computing can run ahead.",
             chained(&Func::ring_buffer), "slots"_a);
  add_method(func, "bound", "Computes exactly this range of a dimension. A call that needs more fails.",
             chained(&Func::bound), "var"_a, "min"_a, "extent"_a);
  add_method(func, "bound_extent", "Computes exactly this extent.", chained(&Func::bound_extent), "var"_a, "extent"_a);
  add_method(func, "align_bounds", "Widens the range until its min is `remainder`, and its extent 0, modulo `modulus`.",
             chained(&Func::align_bounds), "var"_a, "modulus"_a, "remainder"_a = 0);
  add_method(func, "align_extent", "Widens the range to a multiple of `modulus`.", chained(&Func::align_extent),
             "var"_a, "modulus"_a);
  add_method(
      func, "reorder_storage", "Puts these dimensions, innermost first, into the places in memory that they have.",
      [](nb::pointer_and_handle<Func> self, const nb::args &vars) {
        std::vector<Var> order;
        if (!nb::try_cast(spread(vars), order)) {
          throw nb::type_error("reorder_storage takes Vars.");
        }
        self.p->reorder_storage(order);
        return nb::borrow<Self>(self.h);
      },
      "vars"_a);
  add_method(func, "align_storage", "Rounds the stored extent of a dimension up to a multiple of this many elements.",
             chained(&Func::align_storage), "var"_a, "elements"_a);
  add_method(func, "pad_storage", "Adds unused elements after each run along a dimension, as against bank conflicts.",
             chained(&Func::pad_storage), "var"_a, "elements"_a);
  add_method(func, "bound_storage", "Allocates exactly this extent. A call that needs more fails.",
             chained(&Func::bound_storage), "var"_a, "extent"_a);
  add_method(func, "fold_storage", "Stores a dimension modulo `extent`. A call that needs more of it at once fails.",
             chained(&Func::fold_storage), "var"_a, "extent"_a, "fold_forward"_a = true);

  add_method(
      func, "gpu_scan",
      "Makes a scan parallel, for a consumer in which each iteration of `tile` has `threads` threads of `points` "
      "points.",
      [](nb::pointer_and_handle<Func> self, const LoopLevel &tile, int threads, int points,
         const std::optional<LoopLevel> &row, const Expr &origin) {
        self.p->gpu_scan(tile, threads, points, row.value_or(LoopLevel::root()), origin);
        return nb::borrow<Self>(self.h);
      },
      "tile"_a, "threads"_a, "points"_a, "row"_a = nb::none(), "origin"_a = 0);

  add_method(func, "memoize", "Keeps its results from call to call, by its region and the Params that it depends on.",
             chained(&Func::memoize), "eviction_key"_a = EvictionKey());
  add_method(
      func, "debug_to_file",
      "Writes its values each time that it is computed: as .npy, .tiff or .mat, or else raw after a header.",
      [](Func &self, const Path &file) { self.debug_to_file(file); }, "filename"_a);
  add_method(func, "trace_loads", "Prints each read.", chained(&Func::trace_loads));
  add_method(func, "trace_stores", "Prints each write.", chained(&Func::trace_stores));
  add_method(func, "trace_realizations", "Prints each allocation and computation.", chained(&Func::trace_realizations));
  add_method(func, "add_trace_tag", "A trace starts with the tags.", chained(&Func::add_trace_tag), "tag"_a);
  const char *estimates = "The usual bounds of an output, for the autoscheduler.";
  add_method(func, "set_estimate", estimates, chained(&Func::set_estimate), "var"_a, "min"_a, "extent"_a);
  add_method(func, "set_estimates", estimates, chained(&Func::set_estimates), "estimates"_a);
}

void bind_loop_level(nb::module_ &module) {
  nb::class_<LoopLevel> level(module, "LoopLevel",
                              "A place in the loop nest. A schedule can use one that is undefined, and `set` later.");
  level.def(nb::init<>())
      .def(nb::init<const Func &, const VarOrRVar &, int>(), "func"_a, "var"_a, "stage_index"_a = -1);
  level.def("__repr__", &LoopLevel::to_string).def("__eq__", &LoopLevel::operator==, nb::is_operator());
  level.attr("__hash__") = nb::none();
  add_function(level, "inlined", "Where each value is used.", LoopLevel::inlined);
  add_function(level, "root", "Outside all loops.", LoopLevel::root);
  add_method(level, "set", "Gives it, and every use of it, the other's place.", &LoopLevel::set, "other"_a);
  add_method(level, "defined", "Whether it has a place.", &LoopLevel::defined);
  add_method(level, "is_inlined", "Whether it is inlined().", &LoopLevel::is_inlined);
  add_method(level, "is_root", "Whether it is root().", &LoopLevel::is_root);
  add_method(level, "func", "The name of the loop's Func.", &LoopLevel::func);
  add_method(level, "var", "The loop's variable.", &LoopLevel::var);
  add_method(level, "stage_index", "0 for the pure definition, or -1 for every stage.", &LoopLevel::stage_index);
  add_method(level, "to_string", "The place as text.", &LoopLevel::to_string);
}

} // namespace

void bind_func(nb::module_ &module) {
  nb::class_<Func> func(module, "Func",
                        "A value at every point of a grid, and the schedule that says where it is computed and "
                        "stored. The first `f[x, y] = value` is the pure definition, and each later one an update.");
  nb::class_<EvictionKey>(module, "EvictionKey",
                          "An integer that memoization_cache_evict finds a memoized Func's results by.")
      .def(nb::init<>())
      .def(nb::init<const Expr &>(), "value"_a);
  bind_calls(module);
  bind_definitions(func);
  bind_levels(func);
  bind_storage(func);
  bind_loop_level(module);
}

} // namespace sylvite::python
