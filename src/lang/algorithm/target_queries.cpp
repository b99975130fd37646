#include "sylvite/target_queries.h"

#include "ir/intrinsics.h"
#include "lang/algorithm/access.h"

namespace sylvite {
namespace {

Expr ask_target(ir::TargetQuestion question, Type answer, int about) {
  return ir::wrap(intrinsic(ir::Intrinsic::TargetQuery, answer, {static_cast<int>(question), about}));
}

} // namespace

Expr target_arch_is(Target::Arch arch) {
  return ask_target(ir::TargetQuestion::Arch, Bool(), arch);
}

Expr target_os_is(Target::OS os) {
  return ask_target(ir::TargetQuestion::OS, Bool(), os);
}

Expr target_has_feature(Target::Feature feature) {
  return ask_target(ir::TargetQuestion::Feature, Bool(), feature);
}

Expr target_bits() {
  return ask_target(ir::TargetQuestion::Bits, Int(32), 0);
}

Expr target_natural_vector_size(Type type) {
  return ask_target(ir::TargetQuestion::VectorSize, Int(32), type.code() | type.bits() << 8);
}

} // namespace sylvite
