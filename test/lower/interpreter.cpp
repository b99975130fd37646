#include "lower/interpreter.h"

#include <algorithm>

#include "arith/evaluate.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

int64_t in_lane(const Interpreter::Lanes &lanes, int lane) {
  return lanes.at(lanes.size() == 1 ? 0 : lane);
}

} // namespace

void Interpreter::allocate(const ArrayRef &array, const Layout &layout) {
  Storage storage;
  for (const Layout::Dimension &dimension : layout.dimensions) {
    storage.extents.push_back(scalar(dimension.extent));
    storage.strides.push_back(scalar(dimension.stride));
  }
  storage.elements.resize(std::max<int64_t>(scalar(element_count(layout)), 0));
  arrays_[array->id] = std::move(storage);
}

std::vector<std::optional<int64_t> *> Interpreter::locate(const Expr &access) {
  Storage &storage = arrays_.at(access->entity->id);
  std::vector<Lanes> indices;
  for (const Expr &index : indices_of(access)) {
    indices.push_back(evaluate(index));
  }
  Lanes predicate = evaluate(predicate_of(access));
  auto alignment = static_cast<int64_t>(access->payload);
  std::vector<std::optional<int64_t> *> places(access.type().lanes());
  for (int lane = 0; lane < access.type().lanes(); lane++) {
    if (in_lane(predicate, lane) == 0) {
      continue;
    }
    int64_t offset = alignment != 0 ? in_lane(indices.at(0), lane) : 0;
    for (size_t d = 0; alignment == 0 && d < indices.size(); d++) {
      int64_t index = in_lane(indices[d], lane);
      internal_check(index >= 0 && index < storage.extents.at(d), access, " is out of bounds at ", index);
      offset += index * storage.strides[d];
    }
    internal_check(lane > 0 || alignment == 0 || offset * access.type().bytes() % alignment == 0, access,
                   " is misaligned");
    places[lane] = &storage.elements.at(offset);
  }
  return places;
}

Interpreter::Lanes Interpreter::evaluate(const Expr &e) {
  (e.type().is_scalar() ? scalar_ops : vector_ops)[e.op()]++;
  Lanes result;
  switch (e.op()) {
  case Op::Constant:
    return {static_cast<int64_t>(e->payload)};
  case Op::Variable:
    return variables_.at(e);
  case Op::Likely:
    return evaluate(e[0]);
  case Op::Branch:
    return evaluate(e[scalar(e[0]) != 0 ? 1 : 2]);
  case Op::Print:
    printed.push_back(scalar(e[1]));
    return evaluate(e[0]);
  case Op::Load:
    for (const std::optional<int64_t> *place : locate(e)) {
      result.push_back(place != nullptr ? place->value() : 0);
    }
    return result;
  case Op::Broadcast:
    result.assign(e.type().lanes(), scalar(e[0]));
    return result;
  case Op::Ramp:
    result.push_back(scalar(e[0]));
    for (int64_t stride = scalar(e[1]); std::ssize(result) < e.type().lanes();) {
      result.push_back(result.back() + stride);
    }
    return result;
  case Op::Concat:
    for (const Expr &part : e->operands) {
      Lanes lanes = evaluate(part);
      result.insert(result.end(), lanes.begin(), lanes.end());
    }
    return result;
  case Op::Slice: {
    result = evaluate(e[0]);
    auto first = result.begin() + static_cast<int>(e->payload);
    return {first, first + e.type().lanes()};
  }
  default:
    return evaluate_lanewise(e);
  }
}

Interpreter::Lanes Interpreter::evaluate_lanewise(const Expr &e) {
  std::vector<Lanes> operands;
  operands.reserve(e->operands.size());
  for (const Expr &operand : e->operands) {
    operands.push_back(evaluate(operand));
  }
  Lanes result;
  for (int lane = 0; lane < e.type().lanes(); lane++) {
    std::vector<Expr> constants;
    constants.reserve(operands.size());
    for (size_t i = 0; i < operands.size(); i++) {
      constants.push_back(make_node(Op::Constant, e[i].type().element_of(), {}, in_lane(operands[i], lane)));
    }
    Expr value = fold(make_node(e.op(), e.type().element_of(), std::move(constants), e->payload));
    if (!value.defined()) {
      internal_error("cannot evaluate ", e);
    }
    result.push_back(static_cast<int64_t>(value->payload));
  }
  return result;
}

void Interpreter::run_with(const Expr &variable, Lanes value, const Stmt &body) {
  variables_[variable] = std::move(value);
  run(body);
  variables_.erase(variable);
}

void Interpreter::run_launch(const Launch &launch, size_t axis) {
  if (axis == 6) {
    run(launch.body);
    return;
  }
  const Launch::Axis &ids = axis < 3 ? launch.blocks[axis] : launch.threads[axis - 3];
  for (int64_t id = 0, extent = scalar(ids.extent); id < extent; id++) {
    set(ids.variable, id);
    run_launch(launch, axis + 1);
  }
}

void Interpreter::run(const Stmt &s) {
  if (failure) {
    return;
  }
  if (const auto *let = s.as<Let>()) {
    run_with(let->variable, evaluate(let->value), let->body);
  } else if (const auto *loop = s.as<For>()) {
    for (int64_t i = 0, extent = scalar(loop->extent); i < extent; i++) {
      run_with(loop->variable, {i}, loop->body);
    }
  } else if (const auto *branch = s.as<If>()) {
    run(scalar(branch->condition) != 0 ? branch->then_case : branch->else_case);
  } else if (const auto *store = s.as<Store>()) {
    Lanes value = evaluate(store->value);
    std::vector<std::optional<int64_t> *> places = locate(store->target);
    for (size_t lane = 0; lane < places.size(); lane++) {
      if (places[lane] != nullptr) {
        *places[lane] = value.at(lane);
      }
    }
  } else if (const auto *allocation = s.as<Allocate>()) {
    allocate(allocation->array, allocation->layout);
    run(allocation->body);
    arrays_.erase(allocation->array->id);
  } else if (const auto *assertion = s.as<Assert>()) {
    if (scalar(assertion->condition) == 0) {
      failure = {assertion->code, ""};
      for (const Expr &part : assertion->message) {
        failure->message += part.op() == Op::String ? part->entity->name : std::to_string(scalar(part));
      }
    }
  } else if (const auto *evaluation = s.as<Evaluate>()) {
    evaluate(evaluation->value);
  } else if (const auto *launch = s.as<Launch>()) {
    run_launch(*launch, 0);
  } else {
    for_each_child(s, [&](const Stmt &child) { run(child); });
  }
}

} // namespace sylvite::ir
