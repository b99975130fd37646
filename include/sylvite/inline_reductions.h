// Reductions that are written as values. Each makes a hidden Func over the Vars that it does not reduce.
//
// Given an RDom, they reduce over that alone, and leave other RVars free. Given a Func, they define that one, so that
// it can be scheduled. The result has the type of `e`.
#pragma once

#include "sylvite/func.h"

namespace sylvite {

Expr sum(const Expr &e, const std::string &name = "sum");
Expr sum(const Expr &e, const Func &func);
Expr sum(const RDom &r, const Expr &e, const std::string &name = "sum");
Expr sum(const RDom &r, const Expr &e, const Func &func);

Expr saturating_sum(const Expr &e, const std::string &name = "saturating_sum");
Expr saturating_sum(const Expr &e, const Func &func);
Expr saturating_sum(const RDom &r, const Expr &e, const std::string &name = "saturating_sum");
Expr saturating_sum(const RDom &r, const Expr &e, const Func &func);

Expr product(const Expr &e, const std::string &name = "product");
Expr product(const Expr &e, const Func &func);
Expr product(const RDom &r, const Expr &e, const std::string &name = "product");
Expr product(const RDom &r, const Expr &e, const Func &func);

/// Starts from the greatest value of the type.
Expr minimum(const Expr &e, const std::string &name = "minimum");
Expr minimum(const Expr &e, const Func &func);
Expr minimum(const RDom &r, const Expr &e, const std::string &name = "minimum");
Expr minimum(const RDom &r, const Expr &e, const Func &func);

/// Starts from the least value of the type.
Expr maximum(const Expr &e, const std::string &name = "maximum");
Expr maximum(const Expr &e, const Func &func);
Expr maximum(const RDom &r, const Expr &e, const std::string &name = "maximum");
Expr maximum(const RDom &r, const Expr &e, const Func &func);

/// The coordinates of the first least value, and then that value.
Tuple argmin(const Expr &e, const std::string &name = "argmin");
Tuple argmin(const Expr &e, const Func &func);
Tuple argmin(const RDom &r, const Expr &e, const std::string &name = "argmin");
Tuple argmin(const RDom &r, const Expr &e, const Func &func);

/// The coordinates of the first greatest value, and then that value.
Tuple argmax(const Expr &e, const std::string &name = "argmax");
Tuple argmax(const Expr &e, const Func &func);
Tuple argmax(const RDom &r, const Expr &e, const std::string &name = "argmax");
Tuple argmax(const RDom &r, const Expr &e, const Func &func);

} // namespace sylvite
