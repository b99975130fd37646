// What Param, ImageParam and OutputImageParam handles point to.
#pragma once

#include <array>

#include "lang/algorithm/entities.h"
#include "lang/program/binding.h"
#include "lang/program/edits.h"
#include "sylvite/param.h"

namespace sylvite::ir {

/// The number that a variable stands for: one of a buffer's dimension, or the value of a scalar.
enum class Field : uint8_t { Min, Extent, Stride, Value };

/// A Reference to one of these reads its buffer.
struct ParameterContents : Entity {
  struct Dimension {
    /// By Field.
    std::array<Expr, 3> constraints;
    Expr min_estimate, extent_estimate;
  };

  using Entity::Entity;

  std::shared_ptr<Binding> binding;
  /// The expressions here are all `without_constraints`.
  std::vector<Dimension> dimensions;
  /// Keeps Funcs from taking its name.
  std::shared_ptr<const std::string> claimed_name;
  Expr min_value, max_value;
  std::optional<double> estimate;
  /// For a scalar Input of a generator that is applied: what it stands for.
  Expr applied_value;
  int alignment = 1;
  TableRequest table;
  Edits edits;
};

struct ParameterVariable : Entity {
  using Entity::Entity;

  std::shared_ptr<Binding> binding;
  /// Only keeps the constraints alive, and is null inside them.
  std::shared_ptr<ParameterContents> owner;
  Field field = Field::Value;
  int dimension = 0;
};

/// Dimension 0 starts with a stride of 1.
std::shared_ptr<ParameterContents> make_parameter(Binding::Kind kind, const std::string &name, Type type,
                                                  int dimensions);

/// Such as `input.extent.0`.
std::string field_name(const std::string &parameter, Field field, int dimension);

/// The message for a Param whose value is asked for too early.
std::string never_set(const std::string &name);

Argument argument_for(const std::shared_ptr<ParameterContents> &parameter);

/// Refuses a type that no value can have, such as a vector or a 5-bit integer.
void check_value_type(Type type, const std::string &what);

} // namespace sylvite::ir
