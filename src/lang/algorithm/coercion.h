// The implicit conversions of the language's operators. `user` names the operator, for errors.
#pragma once

#include "lang/algorithm/entities.h"

namespace sylvite::ir {

/// A cast that folds constants.
Expr convert(Type type, const Expr &e);

/// A C++ int as a constant of the type of the operand beside it.
Expr literal_beside(const sylvite::Expr &other, int value, std::string_view user);

/// Brings two numbers to one type: a float beats an integer, the wider beats the narrower, and signed beats unsigned.
std::pair<Expr, Expr> match_types(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user);

/// Converts only a signed integer constant, and refuses any other mismatch.
std::pair<Expr, Expr> match_constants(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user);
std::vector<Expr> match_constants(const std::vector<sylvite::Expr> &values, std::string_view user);

/// Undefined unless every value that `e` can have is also a value of the type.
Expr lossless_cast(Type type, const Expr &e);

Expr integer_operand(const sylvite::Expr &e, std::string_view user);
Expr bool_operand(const sylvite::Expr &e, std::string_view user);

} // namespace sylvite::ir
