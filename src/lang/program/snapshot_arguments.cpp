#include "lang/program/snapshot_arguments.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"

namespace sylvite::ir {

namespace {

using Kind = Binding::Kind;

constexpr Field shape_fields[] = {Field::Min, Field::Extent, Field::Stride};

Expr &field_of(BufferArgument::Dimension &dimension, Field field) {
  return field == Field::Min ? dimension.min : field == Field::Extent ? dimension.extent : dimension.stride;
}

} // namespace

TableRequest table_request_of(const Buffer<> &buffer) {
  return {.memory = Access::contents(buffer)->memory, .is_immutable = Access::contents(buffer)->is_immutable};
}

SnapshotArguments::Entry &SnapshotArguments::add(const std::shared_ptr<Binding> &binding, const std::string &name) {
  Entry &entry = entries_.emplace_back();
  by_id_.emplace(binding->id, &entry);
  entry.binding = binding;
  entry.parameter = binding->parameter.lock();
  if (entry.parameter) {
    snapshot_.observers.emplace_back(entry.parameter->edits);
  }
  Symbols &symbols = snapshot_.program.symbols;
  const std::string unique = names_(name);
  if (binding->kind == Kind::Scalar) {
    entry.scalar.variable = symbols.variable(unique, binding->type);
    return entry;
  }
  const Array::Role role = binding->kind == Kind::Output ? Array::Role::Output : Array::Role::Input;
  entry.buffer.array = symbols.array(unique, binding->type, role, MemoryType::Global);
  entry.buffer.alignment = entry.parameter ? entry.parameter->alignment : binding->type.bytes();
  entry.buffer.table = entry.parameter ? entry.parameter->table : TableRequest();
  entry.buffer.passed.resize(binding->dimensions);
  entry.buffer.shape.resize(binding->dimensions);
  for (int d = 0; d < binding->dimensions; d++) {
    for (const Field field : shape_fields) {
      field_of(entry.buffer.passed[d], field) = symbols.variable(field_name(unique, field, d));
    }
  }
  return entry;
}

std::vector<ArrayRef> SnapshotArguments::add_output(const std::vector<std::shared_ptr<ParameterContents>> &elements) {
  std::vector<Entry *> siblings;
  siblings.reserve(elements.size());
  for (const auto &element : elements) {
    siblings.push_back(&add(element->binding, element->binding->name));
  }
  std::vector<ArrayRef> arrays;
  for (Entry *entry : siblings) {
    entry->siblings = siblings;
    arrays.push_back(entry->buffer.array);
  }
  return arrays;
}

SnapshotArguments::Entry &SnapshotArguments::entry_for(const std::shared_ptr<Binding> &binding) {
  if (const auto known = by_id_.find(binding->id); known != by_id_.end()) {
    return *known->second;
  }
  if (binding->kind == Kind::Output) {
    user_error("The pipeline uses the shape of the output buffer of ", binding->name,
               ", which is not one of its outputs. Use a Param for the size instead.");
  }
  return add(binding, binding->name);
}

SnapshotArguments::Entry &SnapshotArguments::entry_for(const EmbeddedBuffer &embedded) {
  if (const auto known = by_id_.find(embedded.id); known != by_id_.end()) {
    return *known->second;
  }
  const Buffer<> &buffer = embedded.buffer;
  auto binding = std::make_shared<Binding>();
  binding->kind = Kind::Embedded;
  binding->id = embedded.id;
  binding->name = buffer.name();
  binding->type = buffer.type();
  binding->dimensions = buffer.dimensions();
  binding->buffer = buffer;
  Entry &entry = add(binding, binding->name);
  const sylvite_dimension_t *dimensions = buffer.raw_buffer()->dim;
  for (int d = 0; d < buffer.dimensions(); d++) {
    entry.buffer.shape[d] = {dimensions[d].min, dimensions[d].extent, dimensions[d].stride};
  }
  entry.buffer.table = table_request_of(buffer);
  entry.buffer.known = buffer.raw_buffer();
  snapshot_.embedded_requests.emplace_back(buffer, entry.buffer.table);
  snapshot_.embedded_shapes.emplace_back(buffer, std::vector(dimensions, dimensions + buffer.dimensions()));
  return entry;
}

SnapshotArguments::Entry &SnapshotArguments::entry_for(const Argument &argument) {
  if (argument.is_output()) {
    user_error("The argument list has the output ", argument.name,
               ". List only inputs: the outputs follow them by themselves.");
  }
  if (const auto &parameter = Access::parameter(argument)) {
    return entry_for(parameter->binding);
  }
  for (Entry &entry : entries_) {
    const Binding &binding = *entry.binding;
    if (binding.kind != Kind::Output && binding.name == argument.name) {
      if (binding.type != argument.type || binding.dimensions != argument.dimensions ||
          (binding.kind == Kind::Scalar) != argument.is_scalar()) {
        user_error("The argument ", argument.name,
                   " differs in kind, type or dimensions from the input of that name in the pipeline.");
      }
      return entry;
    }
  }
  return entry_for(make_parameter(argument.is_scalar() ? Kind::Scalar : Kind::Input, argument.name, argument.type,
                                  argument.dimensions)
                       ->binding);
}

const Expr &SnapshotArguments::shape(Entry &entry, Field field, int dimension) {
  Expr &result = field_of(entry.buffer.shape[dimension], field);
  if (result.defined()) {
    return result;
  }
  const bool is_shared = field != Field::Stride && !entry.siblings.empty();
  if (is_shared && entry.siblings[0] != &entry) {
    return result = shape(*entry.siblings[0], field, dimension);
  }
  // A constraint that leads back here, as in extent = extent / 8 * 8, sees what was passed.
  result = field_of(entry.buffer.passed[dimension], field);
  bool is_constrained = false;
  for (const Entry *source : is_shared ? entry.siblings : std::vector{&entry}) {
    const Expr value = source->parameter
                           ? convert(source->parameter->dimensions[dimension].constraints[static_cast<int>(field)])
                           : Expr();
    if (value.defined() && !std::exchange(is_constrained, true)) {
      result = value;
    } else if (value.defined() && value != result) {
      const std::string name = field_name(source->buffer.array->name, field, dimension);
      snapshot_.program.requirements.push_back({equal(result, value),
                                                {string_constant("Constraint violated: " + name + " is "), result,
                                                 string_constant(", but must be "), value}});
    }
  }
  return result;
}

Expr SnapshotArguments::convert_node(const Expr &node) {
  if (node.op() == Op::Variable) {
    const auto *variable = entity_as<ParameterVariable>(node);
    internal_check(variable != nullptr, "the variable ", node->entity->name, " is not bound");
    Entry &entry = entry_for(variable->binding);
    return variable->field == Field::Value ? entry.scalar.variable : shape(entry, variable->field, variable->dimension);
  }
  if (node.op() == Op::Reference) {
    const auto *embedded = entity_as<EmbeddedBuffer>(node);
    const Entry &entry =
        embedded != nullptr ? entry_for(*embedded) : entry_for(entity_as<ParameterContents>(node)->binding);
    if (entry.binding->dimensions != static_cast<int>(node->operands.size())) {
      user_error("The Buffer ", entry.binding->name, " is read with ", node->operands.size(),
                 " coordinates, but now has ", entry.binding->dimensions, " dimensions.");
    }
    return load(entry.buffer.array, node->operands);
  }
  if (is_gradient_mark(node)) {
    return node[0];
  }
  if (node.op() == Op::Print || (node.op() == Op::Call && node->payload != 0)) {
    uint64_t &number = effect_numbers_[node->payload];
    number = number != 0 ? number : snapshot_.program.symbols.next_id();
    return make_node(node.op(), node.type(), node->operands, number, node->entity);
  }
  return node;
}

Expr SnapshotArguments::convert(const Expr &e) {
  return e.defined()
             ? rewrite(
                   e, [](const Expr &) { return true; }, [this](const Expr &node) { return convert_node(node); })
             : e;
}

void SnapshotArguments::apply_constraints(Entry &entry) {
  if (entry.parameter) {
    entry.scalar.min = convert(entry.parameter->min_value);
    entry.scalar.max = convert(entry.parameter->max_value);
  }
  for (int d = 0; d < entry.binding->dimensions; d++) {
    for (const Field field : shape_fields) {
      shape(entry, field, d);
    }
  }
}

void SnapshotArguments::place(Entry &entry) {
  if (entry.binding->kind == Kind::Scalar) {
    entry.slot = {false, static_cast<int>(snapshot_.scalars.size())};
    snapshot_.scalars.push_back(entry.binding);
    snapshot_.program.scalars.push_back(entry.scalar);
  } else {
    entry.slot = {true, static_cast<int>(snapshot_.buffers.size())};
    snapshot_.buffers.push_back(entry.binding);
    snapshot_.program.buffers.push_back(entry.buffer);
  }
}

std::vector<SnapshotArguments::Entry *> SnapshotArguments::inferred_signature() {
  std::multimap<std::pair<bool, std::string>, Entry *> sorted;
  for (Entry &entry : entries_) {
    if (const Kind kind = entry.binding->kind; kind == Kind::Input || kind == Kind::Scalar) {
      sorted.emplace(std::pair(kind == Kind::Scalar, entry.binding->name), &entry);
    }
  }
  std::vector<Entry *> signature;
  signature.reserve(sorted.size());
  for (const auto &[key, entry] : sorted) {
    signature.push_back(entry);
  }
  return signature;
}

void SnapshotArguments::check_signature(const std::vector<Entry *> &signature) const {
  std::unordered_set<const Entry *> listed;
  for (const Entry *entry : signature) {
    if (!listed.insert(entry).second) {
      user_error("The argument list has ", entry->binding->name, " twice.");
    }
  }
  for (const Entry &entry : entries_) {
    if (const Kind kind = entry.binding->kind;
        (kind == Kind::Input || kind == Kind::Scalar) && !listed.contains(&entry)) {
      user_error("The pipeline uses ", entry.binding->name,
                 ", which is not in the argument list. Add it, or pass infer_arguments().");
    }
  }
}

void SnapshotArguments::finish(const std::vector<Argument> *listed) {
  // Constraints may name further parameters, which join the end of the list.
  size_t done = 0;
  const auto apply_remaining_constraints = [&] {
    while (done < entries_.size()) {
      apply_constraints(entries_[done++]);
    }
  };
  apply_remaining_constraints();
  std::vector<Entry *> signature;
  if (listed != nullptr) {
    for (const Argument &argument : *listed) {
      signature.push_back(&entry_for(argument));
      signature.back()->buffer.known = nullptr;
    }
    apply_remaining_constraints();
    check_signature(signature);
  } else {
    signature = inferred_signature();
  }

  for (Entry &entry : entries_) {
    if (entry.binding->kind != Kind::Output) {
      place(entry);
    }
  }
  for (Entry &entry : entries_) {
    if (entry.binding->kind == Kind::Output) {
      place(entry);
      signature.push_back(&entry);
    }
  }
  for (const Entry *entry : signature) {
    snapshot_.signature.push_back(entry->slot);
  }
}

} // namespace sylvite::ir
