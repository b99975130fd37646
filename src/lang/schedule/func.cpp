// What a Func says about itself, and the directives that place and shape its storage.
#include <algorithm>

#include "lang/algorithm/scatter.h"

#include "lang/program/limits.h"

namespace sylvite {

using ir::Access;
using ir::Definition;
using ir::FuncContents;
using ir::user_error;
using ir::wrap;

namespace {

Definition &update_of(FuncContents &func, int index) {
  const int count = std::max(static_cast<int>(func.definitions.size()) - 1, 0);
  if (index < 0 || index >= count) {
    user_error(func.name, " has ", count, " updates, so it has no update(", index, ").");
  }
  return func.definitions[index + 1];
}

/// A stored expression in the form that a user may hold.
ir::Expr owning(const ir::Expr &e) {
  return redirect_calls(nullptr, e, [](FuncContents *callee) { return callee; });
}

/// The RDom that the definition was made with, or one like it if that is gone.
std::shared_ptr<ir::Domain> domain_of(const FuncContents &func, Definition &definition) {
  std::shared_ptr<ir::Domain> domain = definition.domain.lock();
  if (!domain && definition.index == 0) {
    return ir::make_domain(func.name, {}, ir::boolean(true));
  }
  if (!domain) {
    domain = make_domain(stage_name(func, definition), definition.reduction, owning(definition.predicate));
    domain->is_used = true;
    definition.domain = domain;
  }
  return domain;
}

std::vector<Expr> handles_to(const FuncContents &func, Definition &definition, const std::vector<ir::Expr> &parts) {
  const std::shared_ptr<ir::Domain> domain = domain_of(func, definition);
  std::vector<Expr> handles;
  handles.reserve(parts.size());
  for (const ir::Expr &part : parts) {
    handles.push_back(wrap(with_rvars_of(domain, owning(part))));
  }
  return handles;
}

void check_not_tuple(const Func &func, const char *plural) {
  if (func.outputs() != 1) {
    user_error(func.given_name(), " is a Tuple of ", func.outputs(), " elements. Use ", plural, "() instead.");
  }
}

ir::DimensionSchedule &edit_dimension(FuncContents &func, const Var &var, const char *directive) {
  const int dimension = dimension_of(func, var, directive);
  func.edits.note();
  return func.schedule.dimensions[dimension];
}

ir::Expr positive_int(const Expr &e, const std::string &what) {
  ir::Expr value = ir::uniform_int(e, what);
  if (as_int(value).value_or(1) <= 0) {
    user_error(what, " must be positive, but is ", value, ".");
  }
  return value;
}

} // namespace

Func::Func() : Func(std::string()) {}

Func::Func(const std::string &name) : contents_(ir::make_func(name.empty() ? detail::unique_name("f") : name)) {
  contents_->claimed_name = name.empty() ? nullptr : ir::claim_name(name);
}

Func::Func(const Type &type, int dimensions, const std::string &name)
    : Func(std::vector<Type>{type}, dimensions, name) {}

Func::Func(const std::vector<Type> &types, int dimensions, const std::string &name) : Func(name) {
  contents_->types = types;
  contents_->dimensions = dimensions;
  make_output_buffers(*contents_);
}

Func::Func(const Expr &value) : Func() {
  (*this)(_) = value;
}

FuncRef Func::operator()(const std::vector<Expr> &coordinates) const {
  auto call = Access::make<FuncRef>();
  Access::func(call) = contents_;
  Access::coordinates(call) = coordinates;
  return call;
}

FuncRef Func::operator()(const std::vector<Var> &coordinates) const {
  return (*this)(std::vector<Expr>(coordinates.begin(), coordinates.end()));
}

const std::string &Func::name() const {
  return contents_->claimed_name ? *contents_->claimed_name : contents_->name;
}

const std::string &Func::given_name() const {
  return contents_->name;
}
bool Func::defined() const {
  return !contents_->definitions.empty();
}
int Func::outputs() const {
  return static_cast<int>(types().size());
}
int Func::num_update_definitions() const {
  return defined() ? static_cast<int>(contents_->definitions.size()) - 1 : 0;
}

int Func::dimensions() const {
  if (contents_->dimensions == AnyDims) {
    check_defined(*contents_, "its number of dimensions is known");
  }
  return contents_->dimensions;
}

const std::vector<Type> &Func::types() const {
  if (contents_->types.empty()) {
    check_defined(*contents_, "its type is known");
  }
  return contents_->types;
}

const Type &Func::type() const {
  check_not_tuple(*this, "types");
  return types()[0];
}

std::vector<Var> Func::args() const {
  std::vector<Var> vars;
  vars.reserve(contents_->variables.size());
  for (const ir::Expr &variable : contents_->variables) {
    vars.emplace_back(variable->entity->name);
  }
  return vars;
}

Tuple Func::values() const {
  check_defined(*contents_, "its value is known");
  Definition &pure = contents_->definitions[0];
  return Tuple(handles_to(*contents_, pure, pure.values));
}

Expr Func::value() const {
  check_not_tuple(*this, "values");
  return values()[0];
}

std::vector<Expr> Func::update_args(int index) const {
  Definition &definition = update_of(*contents_, index);
  return handles_to(*contents_, definition, definition.args);
}

Tuple Func::update_values(int index) const {
  Definition &definition = update_of(*contents_, index);
  if (is_scatter(*contents_, definition)) {
    user_error(stage_name(*contents_, definition), " scatters to several points, so it has no one value.");
  }
  return Tuple(handles_to(*contents_, definition, definition.values));
}

Expr Func::update_value(int index) const {
  check_not_tuple(*this, "update_values");
  return update_values(index)[0];
}

std::vector<RVar> Func::rvars(int index) const {
  RDom handle;
  Access::domain(handle) = domain_of(*contents_, update_of(*contents_, index));
  std::vector<RVar> found;
  found.reserve(handle.dimensions());
  for (int d = 0; d < handle.dimensions(); d++) {
    found.push_back(handle[d]);
  }
  return found;
}

Stage Func::update(int index) const {
  return handle_to(*contents_, update_of(*contents_, index));
}

Func::operator Stage() const {
  check_defined(*contents_, "its loops are scheduled");
  return handle_to(*contents_, contents_->definitions[0]);
}

std::vector<OutputImageParam> Func::output_buffers() const {
  if (contents_->output_buffers.empty()) {
    user_error(name(), " has no output buffer yet. Define it first, or make it with Func(type, dimensions, name).");
  }
  std::vector<OutputImageParam> buffers;
  for (const auto &parameter : contents_->output_buffers) {
    Access::parameter(buffers.emplace_back()) = parameter;
  }
  return buffers;
}

OutputImageParam Func::output_buffer() const {
  const std::vector<OutputImageParam> buffers = output_buffers();
  check_not_tuple(*this, "output_buffers");
  return buffers[0];
}

Pipeline Func::pipeline() const {
  Pipeline handle;
  Access::contents(handle) = std::shared_ptr<ir::PipelineContents>(contents_, &contents_->pipeline);
  return handle;
}

Func &Func::compute_at(const Func &consumer, const VarOrRVar &var) {
  return compute_at(LoopLevel(consumer, var));
}
Func &Func::compute_root() {
  return compute_at(LoopLevel::root());
}
Func &Func::compute_inline() {
  return compute_at(LoopLevel::inlined());
}
Func &Func::store_at(const Func &consumer, const VarOrRVar &var) {
  return store_at(LoopLevel(consumer, var));
}
Func &Func::store_root() {
  return store_at(LoopLevel::root());
}
Func &Func::hoist_storage(const Func &consumer, const VarOrRVar &var) {
  return hoist_storage(LoopLevel(consumer, var));
}
Func &Func::hoist_storage_root() {
  return hoist_storage(LoopLevel::root());
}

Func &Func::compute_at(const LoopLevel &level) {
  contents_->compute = Access::contents(level);
  contents_->edits.note();
  return *this;
}

Func &Func::store_at(const LoopLevel &level) {
  contents_->store = Access::contents(level);
  contents_->edits.note();
  return *this;
}

Func &Func::hoist_storage(const LoopLevel &level) {
  contents_->hoist = Access::contents(level);
  contents_->edits.note();
  return *this;
}

Func &Func::store_in(MemoryType memory) {
  if (memory >= MemoryType::GPUTexture) {
    user_error(
        "Storing ", given_name(), " in ", memory,
        " is unsupported. The memory types are Auto, Global, Stack, Register, GPUShared, GPUSharedAsync and Constant.");
  }
  contents_->schedule.memory = memory;
  contents_->edits.note();
  return *this;
}

Func &Func::ring_buffer(const Expr &slots) {
  const std::string what = "The number of slots in the ring buffer of " + given_name();
  const std::optional<int64_t> count = as_int(positive_int(slots, what));
  if (!count) {
    user_error(what, " must be a constant.");
  }
  if (*count > ir::limits::ring_slots) {
    user_error(what, " is ", *count, ", but the limit is ", ir::limits::ring_slots, ".");
  }
  contents_->schedule.ring_slots = static_cast<int>(*count);
  contents_->edits.note();
  return *this;
}

Func &Func::memoize(const EvictionKey &eviction_key) {
  const ir::Expr key = ir::unwrap(eviction_key.value);
  if (key.defined()) {
    const std::string what = "The eviction key of " + given_name();
    check_uniform(key, what);
    if (key.type().is_float()) {
      user_error(what, " is a ", key.type(), ", but must be an integer or a handle.");
    }
  }
  contents_->schedule.is_memoized = true;
  contents_->schedule.eviction_key = key;
  contents_->edits.note();
  return *this;
}

void Func::debug_to_file(const std::string &filename) {
  if (filename.find('\0') != std::string::npos) {
    user_error("The path in ", given_name(), ".debug_to_file has a NUL byte in it, which no file's can.");
  }
  contents_->schedule.debug_file = filename;
  contents_->edits.note();
}

Func &Func::async() {
  contents_->schedule.async = true;
  contents_->edits.note();
  return *this;
}

Func &Func::bound(const Var &var, const Expr &min, const Expr &extent) {
  const std::string what = ir::concat(" in ", given_name(), ".bound(", var.name(), ")");
  const ir::Expr checked_min = min.defined() ? ir::uniform_int(min, "The min" + what) : ir::Expr();
  const ir::Expr checked_extent = ir::uniform_int(extent, "The extent" + what);
  if (as_int(checked_extent).value_or(0) < 0) {
    user_error("The extent", what, " is negative: ", checked_extent, ".");
  }
  ir::DimensionSchedule &dimension = edit_dimension(*contents_, var, "bound");
  dimension.min = checked_min.defined() ? checked_min : dimension.min;
  dimension.extent = checked_extent;
  return *this;
}

Func &Func::bound_extent(const Var &var, const Expr &extent) {
  return bound(var, Expr(), extent);
}

Func &Func::align_bounds(const Var &var, const Expr &modulus, const Expr &remainder) {
  const ir::Expr checked_modulus = positive_int(modulus, "The modulus in " + given_name() + ".align_bounds");
  const ir::Expr checked_remainder = ir::uniform_int(remainder, "The remainder in " + given_name() + ".align_bounds");
  ir::DimensionSchedule &dimension = edit_dimension(*contents_, var, "align_bounds");
  dimension.modulus = checked_modulus;
  dimension.remainder = checked_remainder % checked_modulus;
  return *this;
}

Func &Func::align_extent(const Var &var, const Expr &modulus) {
  const ir::Expr checked_modulus = positive_int(modulus, "The modulus in " + given_name() + ".align_extent");
  ir::DimensionSchedule &dimension = edit_dimension(*contents_, var, "align_extent");
  dimension.modulus = checked_modulus;
  dimension.remainder = {};
  return *this;
}

Func &Func::reorder_storage(const std::vector<Var> &vars) {
  std::vector<int> wanted;
  for (const Var &var : vars) {
    const int dimension = dimension_of(*contents_, var, "reorder_storage");
    if (std::find(wanted.begin(), wanted.end(), dimension) != wanted.end()) {
      user_error(given_name(), ".reorder_storage names ", var.name(), " twice.");
    }
    wanted.push_back(dimension);
  }
  auto next = wanted.begin();
  for (int &dimension : contents_->schedule.storage_order) {
    if (std::find(wanted.begin(), wanted.end(), dimension) != wanted.end()) {
      dimension = *next++;
    }
  }
  contents_->edits.note();
  return *this;
}

Func &Func::align_storage(const Var &var, const Expr &elements) {
  edit_dimension(*contents_, var, "align_storage").storage_alignment =
      positive_int(elements, "The alignment in " + given_name() + ".align_storage");
  return *this;
}

Func &Func::pad_storage(const Var &var, int elements) {
  if (elements < 0) {
    user_error("The padding in ", given_name(), ".pad_storage is negative: ", elements, ".");
  }
  edit_dimension(*contents_, var, "pad_storage").storage_padding = elements;
  return *this;
}

Func &Func::bound_storage(const Var &var, const Expr &extent) {
  edit_dimension(*contents_, var, "bound_storage").storage_extent =
      positive_int(extent, "The extent in " + given_name() + ".bound_storage");
  return *this;
}

Func &Func::fold_storage(const Var &var, const Expr &extent, bool fold_forward) {
  const ir::Expr factor = positive_int(extent, "The extent in " + given_name() + ".fold_storage");
  ir::DimensionSchedule &dimension = edit_dimension(*contents_, var, "fold_storage");
  dimension.fold_factor = factor;
  dimension.folds_forward = fold_forward;
  return *this;
}

Func &Func::trace_loads() {
  contents_->schedule.traces_loads = true;
  contents_->edits.note();
  return *this;
}

Func &Func::trace_stores() {
  contents_->schedule.traces_stores = true;
  contents_->edits.note();
  return *this;
}

Func &Func::trace_realizations() {
  contents_->schedule.traces_realizations = true;
  contents_->edits.note();
  return *this;
}

void ImageParam::trace_loads() {
  operator Func().trace_loads();
}

Func &Func::set_estimate(const Var &var, const Expr &min, const Expr &extent) {
  const int dimension = dimension_of(*contents_, var, "set_estimate");
  for (const OutputImageParam &buffer : output_buffers()) {
    buffer.dim(dimension).set_estimate(min, extent);
  }
  return *this;
}

Func &Func::set_estimates(const Region &estimates) {
  for (OutputImageParam &buffer : output_buffers()) {
    buffer.set_estimates(estimates);
  }
  return *this;
}

Func &Func::add_trace_tag(const std::string &tag) {
  contents_->trace_tags.push_back(tag);
  contents_->edits.note();
  return *this;
}

} // namespace sylvite
