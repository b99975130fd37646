#include "sylvite/generator_ports.h"

#include "compile/aot/generator.h"
#include "lang/program/parameter.h"
#include "lang/schedule/func_contents.h"

namespace sylvite {

using detail::Port;
using ir::concat;
using ir::user_error;

namespace {

std::string title(const Port &port) {
  return concat(port.is_output ? "The Output " : "The Input ", port.name);
}

std::string element_name(const Port &port, size_t index) {
  return port.is_array ? concat(port.name, "_", index) : port.name;
}

[[noreturn]] void refuse_unknown(const Port &port, const char *what, const char *example, const char *setter) {
  user_error(title(port), " has no ", what, ". Give it in the declaration, call ", setter, " in configure(), or pass ",
             port.name, example, ".");
}

/// An Output's Func, if there is just one and it has been defined.
const Func *definition_of(const Port &port) {
  return port.is_output && port.func && port.func->defined() ? port.func : nullptr;
}

/// Changing a Port makes new handles, which would drop a definition.
void check_not_defined(const Port &port) {
  if (std::any_of(port.funcs.begin(), port.funcs.end(), [&](const Func &f) { return port.is_output && f.defined(); })) {
    user_error(title(port), " is already defined, so its type and dimensions cannot be set. Set them in configure().");
  }
}

void check_matches(const Port &port, const std::string &source, const std::vector<Type> &types, int dimensions) {
  if (!port.types.empty() && types != port.types) {
    user_error(title(port), " has the type ", ir::join(port.types), ", but ", source, " has ", ir::join(types), ".");
  }
  if (port.dimensions != Port::unknown && dimensions != port.dimensions) {
    user_error(title(port), " has ", port.dimensions, " dimensions, but ", source, " has ", dimensions, ".");
  }
}

/// Whether anything constrains an output buffer or refers to its shape.
bool is_in_use(const std::shared_ptr<ir::ParameterContents> &buffer) {
  const ir::Binding &binding = *buffer->binding;
  const auto fresh = ir::make_parameter(binding.kind, binding.name, binding.type, binding.dimensions);
  const auto same_constraints = [](const auto &a, const auto &b) { return a.constraints == b.constraints; };
  return buffer.use_count() > 1 || buffer->binding.use_count() > 1 || buffer->alignment != fresh->alignment ||
         !std::equal(buffer->dimensions.begin(), buffer->dimensions.end(), fresh->dimensions.begin(), same_constraints);
}

bool has_buffer_in_use(const ir::FuncContents &func) {
  return std::any_of(func.output_buffers.begin(), func.output_buffers.end(), is_in_use);
}

/// Reads a field's text as a GeneratorParam would.
template <class T, class... Limits>
T parse(const std::string &key, const std::string &text, const T &initial, const Limits &...limits) {
  ir::GeneratorContents *open = std::exchange(ir::open_generator(), nullptr);
  GeneratorParam<T> parameter(key, initial, limits...);
  ir::open_generator() = open;
  parameter.set_from_string(text);
  return parameter.value();
}

} // namespace

Port::Port(std::string name, Kind kind, bool is_output, bool is_array)
    : name(std::move(name)), kind(kind), is_output(is_output), is_array(is_array) {
  if (!ir::open_generator()) {
    user_error(title(*this), " is not a member of a generator. Make it one, or add it in configure().");
  }
  ir::open_generator()->ports.push_back(this);
}

void Port::set_types(const Types &given) {
  if (given.empty() || given == types) {
    return;
  }
  if (!types.empty()) {
    user_error(title(*this), " has the type ", ir::join(types), ", so it cannot be given ", ir::join(given), ".");
  }
  if (!is_output && given.size() > 1) {
    user_error(title(*this), " cannot be a Tuple. Use an Input for each element.");
  }
  check_not_defined(*this);
  types = given;
  refresh();
}

void Port::set_dimensions(int given) {
  if (given == unknown || given == dimensions) {
    return;
  }
  if (dimensions != unknown) {
    user_error(title(*this), " has ", dimensions, " dimensions, so it cannot be given ", given, ".");
  }
  check_not_defined(*this);
  dimensions = given;
  refresh();
}

void Port::set_size(int given) {
  if (given == unknown || given == size) {
    return;
  }
  if (size != unknown || given < 0) {
    user_error(title(*this),
               !is_array         ? " is not an array"
               : size == unknown ? " is an array"
                                 : concat(" has the size ", size),
               ", so it cannot be given the size ", given, ".");
  }
  size = given;
  refresh();
}

void Port::refresh() {
  scalars.clear();
  images.clear();
  funcs.clear();
  if (!is_output && (types.empty() || dimensions == unknown)) {
    return;
  }
  for (int i = 0; i < size; i++) {
    if (is_output) {
      funcs.emplace_back(types, dimensions, element_name(*this, i));
    } else if (kind == Kind::Scalar) {
      scalars.emplace_back(types[0], element_name(*this, i)).set_range(min_value, max_value);
      if (set_to_default) {
        set_to_default(scalars.back());
      }
    } else {
      funcs.push_back(images.emplace_back(types[0], dimensions, element_name(*this, i)));
    }
  }
  if (scalar) {
    *scalar = scalars[0];
  } else if (image) {
    *image = images[0];
  } else if (func) {
    *func = funcs[0];
  }
}

const Type &Port::known_type() const {
  if (const Func *definition = definition_of(*this)) {
    return definition->type();
  }
  if (types.empty()) {
    refuse_unknown(*this, "type", ".type=float32", "set_type");
  }
  if (types.size() > 1) {
    user_error(title(*this), " is a Tuple, so it has no one type. Use types().");
  }
  return types[0];
}

int Port::known_dimensions() const {
  if (const Func *definition = definition_of(*this)) {
    return definition->dimensions();
  }
  if (dimensions == unknown) {
    refuse_unknown(*this, "number of dimensions", ".dim=2", "set_dimensions");
  }
  return dimensions;
}

size_t Port::known_size() const {
  if (size == unknown) {
    refuse_unknown(*this, "size", ".size=2", is_output ? "resize" : "set_array_size");
  }
  if (!is_output) {
    // Without these there are no elements yet.
    known_type();
    known_dimensions();
  }
  return size;
}

size_t Port::checked_index(size_t index) const {
  if (index >= known_size()) {
    user_error(title(*this), " has ", size, " elements, so it has no element ", index, ".");
  }
  return index;
}

void Port::replace(const Func &replacement) {
  if (func->defined()) {
    user_error(title(*this), " is already defined, so it cannot be assigned ", replacement.name(), ".");
  }
  if (!replacement.defined()) {
    user_error(title(*this), " is assigned ", replacement.name(), ", which is not defined. Define that first.");
  }
  check_matches(*this, replacement.name(), replacement.types(), replacement.dimensions());
  ir::FuncContents &declared = ir::contents_of(*func), &given = ir::contents_of(replacement);
  if (given.is_image) {
    (*func)(_) = replacement(_);
    return;
  }
  // What was said of the Output's buffer before it had a Func still holds.
  if (has_buffer_in_use(declared)) {
    if (has_buffer_in_use(given)) {
      user_error(title(*this), " is assigned ", replacement.name(),
                 ", but both have a buffer whose shape is constrained or used. Use only that of ", name, ".");
    }
    given.output_buffers = declared.output_buffers;
    given.edits.note();
  }
  *func = funcs[0] = replacement;
}

void Port::replace(const ImageParam &replacement) {
  check_matches(*this, replacement.name(), {replacement.type()}, replacement.dimensions());
  set_types(replacement.type());
  set_dimensions(replacement.dimensions());
  funcs[0] = *image = images[0] = replacement;
}

void Port::bind(const InputSource &source) {
  if (kind == Kind::Scalar) {
    if (source.values.empty()) {
      user_error(title(*this), " is a scalar, so apply must give it an Expr.");
    }
    set_size(static_cast<int>(source.values.size()));
    std::vector<Expr> values = source.values;
    for (Expr &value : values) {
      const std::optional<int64_t> literal = ir::constant_int(ir::unwrap(value, "apply"));
      value = literal && !types.empty() && types[0].can_represent(*literal) ? cast(types[0], value) : value;
      set_types(value.type());
    }
    for (size_t i = 0; i < values.size(); i++) {
      ir::Access::parameter(scalars[i])->applied_value = ir::unwrap(values[i]);
    }
    return;
  }
  std::vector<Func> given = source.funcs;
  given.insert(given.end(), source.images.begin(), source.images.end());
  if (!source.values.empty() || (kind == Kind::Buffer && !source.funcs.empty())) {
    user_error(title(*this), kind == Kind::Buffer
                                 ? " is a buffer, so apply must give it an ImageParam or another such Input."
                                 : " is a Func, so apply must give it one.");
  }
  set_size(static_cast<int>(given.size()));
  for (const Func &element : given) {
    check_matches(*this, element.given_name(), element.types(), element.dimensions());
    types = element.types();
    dimensions = element.dimensions();
  }
  images = source.images;
  funcs = given;
  if (image) {
    *image = images[0];
  } else if (func) {
    *func = funcs[0];
  }
}

void Port::set_estimate(const Var &var, const Expr &min, const Expr &extent) {
  for (const ImageParam &element : images) {
    element.dim(ir::dimension_of(ir::contents_of(Func(element)), var, "set_estimate")).set_estimate(min, extent);
  }
}

std::string ir::describe(const Port &port) {
  std::string text = port.name;
  if (port.is_array) {
    text += port.size == Port::unknown ? concat("[", port.name, ".size]") : concat("[", port.size, "]");
  }
  text += concat(": ", port.types.empty() ? port.name + ".type" : join(port.types));
  if (port.kind != Port::Kind::Scalar) {
    text +=
        concat(", ", port.dimensions == Port::unknown ? port.name + ".dim" : concat(port.dimensions), " dimensions");
  }
  if (port.min_value.defined()) {
    text += concat(", from ", port.min_value, " to ", port.max_value);
  }
  return port.default_value.defined() ? concat(text, ", usually ", port.default_value) : text;
}

bool ir::set_field(Port &port, const std::string &field, const std::string &text) {
  const std::string key = port.name + "." + field;
  if (field == "type") {
    detail::Types types;
    std::istringstream words(text + ",");
    for (std::string word; std::getline(words, word, ',');) {
      types.push_back(parse(key, word, Type()));
    }
    port.set_types(types);
  } else if (field == "dim") {
    port.set_dimensions(parse(key, text, 0, 0, UINT8_MAX));
  } else if (field == "size") {
    port.set_size(parse(key, text, 0, 0, UINT16_MAX));
  } else {
    return false;
  }
  return true;
}

std::vector<Argument> ir::arguments_of(const Port &input) {
  input.known_size();
  std::vector<Argument> arguments(input.images.begin(), input.images.end());
  arguments.insert(arguments.end(), input.scalars.begin(), input.scalars.end());
  return arguments;
}

std::vector<Func> ir::defined_funcs(const Port &output) {
  output.known_size();
  const std::vector<Func> funcs = output.func ? std::vector{*output.func} : output.funcs;
  for (size_t i = 0; i < funcs.size(); i++) {
    const std::string name = element_name(output, i);
    if (!funcs[i].defined()) {
      user_error("The Output ", name, " is not defined. Define it in generate().");
    }
    check_matches(output, funcs[i].name(), funcs[i].types(), funcs[i].dimensions());
    // Headers and messages go by the Output's name, whichever Func it was assigned.
    const auto &buffers = contents_of(funcs[i]).output_buffers;
    for (size_t element = 0; element < buffers.size(); element++) {
      buffers[element]->binding->name = buffers.size() == 1 ? name : concat(name, ".", element);
    }
  }
  return funcs;
}

} // namespace sylvite
