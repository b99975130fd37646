// The implicit conversions of the language's operators. `user` names the operator, for errors.
#pragma once

#include "lang/algorithm/entities.h"

namespace sylvite::ir {

/// A cast that folds constants.
Expr convert(Type type, const Expr &e);

/// A constant in the type of the operand beside it, which must hold it.
Expr constant_as(Type type, const Expr &value, std::string_view user);

/// A C++ int as a constant of the type of the operand beside it.
Expr literal_beside(const sylvite::Expr &other, int value, std::string_view user);

/// Brings two numbers to one type: a float beats an integer, the wider beats the narrower, and signed beats unsigned.
std::pair<Expr, Expr> match_types(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user);

/// Compares two numbers. Integers compare by their true values, whatever their signs.
Expr compare(Op op, const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user);

/// The type in which values are added. A sum of bools counts them.
Type counting_type(Type type);

/// Any number as an int32, which must hold it exactly. If only the call can tell, the call checks.
Expr checked_int(const sylvite::Expr &e, const std::string &what);

/// Converts only a signed integer constant, which the other type must hold, and refuses any other mismatch.
std::pair<Expr, Expr> match_constants(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user);
std::vector<Expr> match_constants(const std::vector<sylvite::Expr> &values, std::string_view user);

/// Undefined unless every value that `e` can have is also a value of the type.
Expr lossless_cast(Type type, const Expr &e);

Expr integer_operand(const sylvite::Expr &e, std::string_view user);
Expr bool_operand(const sylvite::Expr &e, std::string_view user);

} // namespace sylvite::ir
