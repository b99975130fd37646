// Exprs that become constants once the pipeline's target is known.
#pragma once

#include "sylvite/expr.h"
#include "sylvite/target.h"

namespace sylvite {

Expr target_arch_is(Target::Arch arch);
Expr target_os_is(Target::OS os);
Expr target_has_feature(Target::Feature feature);
Expr target_bits();
Expr target_natural_vector_size(Type type);
template <class T>
Expr target_natural_vector_size() {
  return target_natural_vector_size(type_of<T>());
}

} // namespace sylvite
