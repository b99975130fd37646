#include "lang/program/parameter.h"

#include <bit>
#include <cstring>

#include "ir/traverse.h"
#include "lang/program/limits.h"
#include "lang/schedule/func_contents.h"
#include "sylvite/operators.h"
#include "tables/float_formats.h"

namespace sylvite {

using ir::Binding;
using ir::Field;
using ir::ParameterContents;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

// A Binding's id is followed by two for each of its variables: with and without the owner.
constexpr int ids_per_dimension = 8;

ir::Expr parameter_variable(const std::shared_ptr<Binding> &binding, std::shared_ptr<ParameterContents> owner,
                            Field field, int dimension) {
  const uint64_t id = binding->id + 1 + ids_per_dimension * dimension + 2 * static_cast<int>(field) + (owner ? 1 : 0);
  auto variable = std::make_shared<ir::ParameterVariable>(field_name(binding->name, field, dimension), id);
  variable->binding = binding;
  variable->owner = std::move(owner);
  variable->field = field;
  variable->dimension = dimension;
  return ir::make_node(ir::Op::Variable, field == Field::Value ? binding->type : Int(32), {}, 0, variable);
}

Expr variable_of(const std::shared_ptr<ParameterContents> &parameter, Field field, int dimension = 0) {
  return wrap(parameter_variable(parameter->binding, parameter, field, dimension));
}

/// The same value, in a form that a parameter can store without owning itself or another.
ir::Expr without_constraints(const ir::Expr &e) {
  return rewrite(e, ir::Op::Variable, [](const ir::Expr &node) {
    const auto *variable = ir::entity_as<ir::ParameterVariable>(node);
    return variable != nullptr ? parameter_variable(variable->binding, nullptr, variable->field, variable->dimension)
                               : node;
  });
}

ir::Expr stored_int(const Expr &e, const std::string &what) {
  return e.defined() ? without_constraints(ir::uniform_int(e, what)) : ir::Expr();
}

void constrain(ParameterContents &parameter, Field field, int dimension, const Expr &value) {
  parameter.dimensions[dimension].constraints[static_cast<int>(field)] =
      stored_int(value, "The constraint on " + field_name(parameter.name, field, dimension));
  parameter.edits.note();
}

ir::Expr range_end(const ParameterContents &parameter, const Expr &e) {
  if (!e.defined()) {
    return {};
  }
  const Type type = parameter.binding->type;
  ir::check_uniform(unwrap(e), "The range of " + parameter.name);
  const std::optional<int64_t> known = ir::constant_int(unwrap(e));
  if (known && !type.can_represent(*known)) {
    user_error("The range of ", parameter.name, " ends at ", *known, ", which a ", type, " cannot hold.");
  }
  return without_constraints(unwrap(cast(type, e)));
}

/// Any scalar but a handle. A long double holds every 64-bit integer exactly.
long double read_number(Type type, const void *bytes) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, type.bytes());
  if (type.is_float()) {
    return ir::float_format(type)->from_bits(bits);
  }
  const int spare = 64 - type.bits();
  return type.is_int() ? static_cast<long double>(static_cast<int64_t>(bits << spare) >> spare)
                       : static_cast<long double>(bits);
}

/// The bytes of the nearest float, or of the same integer if the type has it.
std::optional<uint64_t> number_as(Type type, long double number) {
  if (type.is_float()) {
    return ir::float_format(type)->to_bits(static_cast<double>(number));
  }
  if (!(number >= static_cast<long double>(INT64_MIN) && number <= static_cast<long double>(UINT64_MAX))) {
    return std::nullopt;
  }
  const uint64_t wide =
      number < 0 ? static_cast<uint64_t>(static_cast<int64_t>(number)) : static_cast<uint64_t>(number);
  const uint64_t bits = wide & (UINT64_MAX >> (64 - type.bits()));
  return read_number(type, &bits) == number ? std::optional(bits) : std::nullopt;
}

} // namespace

std::shared_ptr<ParameterContents> ir::make_parameter(Binding::Kind kind, const std::string &name, Type type,
                                                      int dimensions) {
  check_value_type(type, name);
  limits::check_dimensions(name, dimensions);
  // Enough for any number of dimensions, since a buffer may gain batch dimensions later.
  const uint64_t id = reserve_ids(1 + ids_per_dimension * (limits::dimensions + 1));
  auto parameter = std::make_shared<ParameterContents>(name, id);
  parameter->claimed_name = kind == Binding::Kind::Output ? nullptr : claim_name(name);
  parameter->binding = std::make_shared<Binding>();
  Binding &binding = *parameter->binding;
  binding.kind = kind;
  binding.id = parameter->id;
  binding.name = name;
  binding.type = type;
  binding.dimensions = dimensions;
  binding.parameter = parameter;
  parameter->alignment = type.bytes();
  parameter->dimensions.resize(dimensions);
  if (dimensions > 0) {
    parameter->dimensions[0].constraints[static_cast<int>(Field::Stride)] = 1;
  }
  return parameter;
}

std::string ir::field_name(const std::string &parameter, Field field, int dimension) {
  constexpr const char *names[] = {".min.", ".extent.", ".stride."};
  return field == Field::Value ? parameter : parameter + names[static_cast<int>(field)] + std::to_string(dimension);
}

std::string ir::never_set(const std::string &name) {
  return concat("The Param ", name, " has no value. Call ", name, ".set() first.");
}

Argument ir::argument_for(const std::shared_ptr<ParameterContents> &parameter) {
  const Binding &binding = *parameter->binding;
  const Argument::Kind kind = binding.kind == Binding::Kind::Scalar   ? Argument::InputScalar
                              : binding.kind == Binding::Kind::Output ? Argument::OutputBuffer
                                                                      : Argument::InputBuffer;
  Argument argument(binding.name, kind, binding.type, binding.dimensions);
  Access::parameter(argument) = parameter;
  return argument;
}

void ir::check_value_type(Type type, const std::string &what) {
  if (!type.is_scalar() || !Target().supports_type(type)) {
    user_error(what, " cannot have the type ", type,
               ". The types are bool, integers of 8, 16, 32 and 64 bits, floats of 16, 32 and 64 bits, bfloat16, "
               "float8 and handles.");
  }
}

ParamBase::ParamBase(Type type, const std::string &name)
    : parameter_(ir::make_parameter(Binding::Kind::Scalar, name.empty() ? detail::unique_name("p") : name, type, 0)) {}

const std::string &ParamBase::name() const {
  return parameter_->name;
}
Type ParamBase::type() const {
  return parameter_->binding->type;
}
Expr ParamBase::min_value() const {
  return wrap(parameter_->min_value);
}
Expr ParamBase::max_value() const {
  return wrap(parameter_->max_value);
}
ParamBase::operator Expr() const {
  if (parameter_->applied_value.defined()) {
    return ir::wrap(parameter_->applied_value);
  }
  return variable_of(parameter_, Field::Value);
}
ParamBase::operator Argument() const {
  return argument_for(parameter_);
}

void ParamBase::set_range(const Expr &min, const Expr &max) {
  set_min_value(min);
  set_max_value(max);
}

void ParamBase::set_min_value(const Expr &min) {
  parameter_->min_value = range_end(*parameter_, min);
  parameter_->edits.note();
}

void ParamBase::set_max_value(const Expr &max) {
  parameter_->max_value = range_end(*parameter_, max);
  parameter_->edits.note();
}

void ParamBase::store_estimate(Type type, const void *value) {
  parameter_->estimate = static_cast<double>(read_number(type, value));
}

void ParamBase::store(Type type, const void *value) {
  Binding &binding = *parameter_->binding;
  if (type == binding.type) {
    uint64_t bits = 0;
    std::memcpy(&bits, value, type.bytes());
    binding.value.set(bits);
    return;
  }
  if (type.is_handle() || binding.type.is_handle()) {
    check_type(type);
  }
  const long double number = read_number(type, value);
  const std::optional<uint64_t> bits = number_as(binding.type, number);
  if (!bits) {
    user_error("The Param ", name(), " is a ", binding.type, ", which cannot hold ", number, ".");
  }
  binding.value.set(bits);
}

void ParamBase::load(Type type, void *value) const {
  check_type(type);
  const std::optional<uint64_t> bits = parameter_->binding->value.get();
  if (!bits) {
    throw RuntimeError(ir::never_set(name()));
  }
  std::memcpy(value, &*bits, type.bytes());
}

void ParamBase::check_type(Type type) const {
  if (type != this->type()) {
    user_error("The Param ", name(), " is a ", this->type(), ", not a ", type, ".");
  }
}

Dimension::Dimension(std::shared_ptr<ParameterContents> parameter, int index)
    : parameter_(std::move(parameter)), index_(index) {
  if (index < 0 || index >= parameter_->binding->dimensions) {
    user_error(parameter_->name, " has ", parameter_->binding->dimensions, " dimensions, so it has no dimension ",
               index, ".");
  }
}

Expr Dimension::min() const {
  return variable_of(parameter_, Field::Min, index_);
}
Expr Dimension::extent() const {
  return variable_of(parameter_, Field::Extent, index_);
}
Expr Dimension::stride() const {
  return variable_of(parameter_, Field::Stride, index_);
}
Expr Dimension::max() const {
  return min() + extent() - 1;
}
Dimension Dimension::dim(int index) const {
  return {parameter_, index};
}
Expr Dimension::min_estimate() const {
  return wrap(parameter_->dimensions[index_].min_estimate);
}
Expr Dimension::extent_estimate() const {
  return wrap(parameter_->dimensions[index_].extent_estimate);
}

Dimension Dimension::set_min(const Expr &min) {
  constrain(*parameter_, Field::Min, index_, min);
  return *this;
}

Dimension Dimension::set_extent(const Expr &extent) {
  constrain(*parameter_, Field::Extent, index_, extent);
  return *this;
}

Dimension Dimension::set_stride(const Expr &stride) {
  constrain(*parameter_, Field::Stride, index_, stride);
  return *this;
}

Dimension Dimension::set_bounds(const Expr &min, const Expr &extent) {
  return set_min(min).set_extent(extent);
}

Dimension Dimension::set_estimate(const Expr &min, const Expr &extent) {
  const std::string what = "The estimate for " + parameter_->name;
  parameter_->dimensions[index_].min_estimate = stored_int(min, what);
  parameter_->dimensions[index_].extent_estimate = stored_int(extent, what);
  return *this;
}

ParameterContents &OutputImageParam::contents() const {
  if (!parameter_) {
    user_error(
        "This ImageParam is undefined. Give it a type and a number of dimensions, as in ImageParam(Float(32), 2).");
  }
  return *parameter_;
}

const std::string &OutputImageParam::name() const {
  return contents().name;
}
Type OutputImageParam::type() const {
  return contents().binding->type;
}
int OutputImageParam::dimensions() const {
  return contents().binding->dimensions;
}
int OutputImageParam::host_alignment() const {
  return contents().alignment;
}

Dimension OutputImageParam::dim(int index) const {
  contents();
  return {parameter_, index};
}

OutputImageParam::operator Argument() const {
  contents();
  return argument_for(parameter_);
}

OutputImageParam &OutputImageParam::set_host_alignment(int bytes) {
  if (bytes <= 0 || !std::has_single_bit(static_cast<unsigned>(bytes))) {
    user_error("The alignment of ", name(), " must be a power of two, not ", bytes, ".");
  }
  contents().alignment = std::max(bytes, type().bytes());
  contents().edits.note();
  return *this;
}

OutputImageParam &OutputImageParam::set_estimates(const Region &estimates) {
  if (static_cast<int>(estimates.size()) != dimensions()) {
    user_error(name(), " has ", dimensions(), " dimensions, but was given ", estimates.size(), " estimates.");
  }
  for (int d = 0; d < dimensions(); d++) {
    dim(d).set_estimate(estimates[d].min, estimates[d].extent);
  }
  return *this;
}

OutputImageParam &OutputImageParam::store_in(MemoryType memory) {
  if (memory == MemoryType::Constant && contents().binding->kind == Binding::Kind::Output) {
    user_error(name(), " is an output, and kernels cannot write to Constant. Store it in Global.");
  }
  if (memory != MemoryType::Auto && memory != MemoryType::Global && memory != MemoryType::Constant) {
    user_error(name(), " is passed in global memory, so storing it in ", memory,
               " is unsupported. To stage a copy there, schedule its in().");
  }
  contents().table.memory = memory;
  contents().edits.note();
  return *this;
}

ImageParam &ImageParam::set_max_size_in_bytes(int64_t bytes) {
  if (bytes < 1) {
    user_error("The maximum size of ", name(), " must be at least 1 byte, not ", bytes, ".");
  }
  contents().table.max_bytes = bytes;
  contents().edits.note();
  return *this;
}

ImageParam &ImageParam::set_immutable(bool is_immutable) {
  contents().table.is_immutable = is_immutable;
  contents().edits.note();
  return *this;
}

ImageParam::ImageParam(Type type, int dimensions, const std::string &name) {
  parameter_ =
      ir::make_parameter(Binding::Kind::Input, name.empty() ? detail::unique_name("p") : name, type, dimensions);
  const std::vector<ir::Expr> variables = ir::expand_placeholder({unwrap(_)}, dimensions, parameter_->name);
  func_ = ir::make_func(parameter_->name);
  func_->is_image = true;
  define(*func_, variables, {ir::make_node(ir::Op::Reference, type, variables, 0, parameter_)});
  func_->frozen_because = "it stands for an ImageParam";
}

void ImageParam::set(const Buffer<> &buffer) {
  if (buffer.defined() && (buffer.type() != type() || buffer.dimensions() != dimensions())) {
    user_error("The ImageParam ", name(), " has ", dimensions(), " dimensions of ", type(), ", but the Buffer ",
               buffer.name(), " has ", buffer.dimensions(), " of ", buffer.type(), ".");
  }
  contents().binding->bound.set(buffer);
}

Buffer<> ImageParam::get() const {
  return contents().binding->bound.get();
}
void ImageParam::reset() {
  set({});
}

ImageParam::operator Func() const {
  contents();
  return handle_to(*func_);
}

Expr ImageParam::operator()(const std::vector<Expr> &coordinates) const {
  return operator Func()(coordinates);
}
Expr ImageParam::operator()(const std::vector<Var> &coordinates) const {
  return operator Func()(coordinates);
}
Func ImageParam::in() const {
  return operator Func().in();
}
Func ImageParam::in(const Func &consumer) const {
  return operator Func().in(consumer);
}
Func ImageParam::in(const std::vector<Func> &consumers) const {
  return operator Func().in(consumers);
}

ImageParam &ImageParam::add_trace_tag(const std::string &tag) {
  operator Func().add_trace_tag(tag);
  return *this;
}

} // namespace sylvite
