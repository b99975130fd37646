#include "lower/host/target_queries.h"

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {
namespace {

Expr answer_about(const Target &target, TargetQuestion question, int about) {
  switch (question) {
  case TargetQuestion::Arch:
    return boolean(target.arch == about);
  case TargetQuestion::OS:
    return boolean(target.os == about);
  case TargetQuestion::Feature:
    return boolean(target.has_feature(static_cast<Target::Feature>(about)));
  case TargetQuestion::Bits:
    return target.bits;
  default:
    return target.natural_vector_size(Type(about & 0xff, about >> 8));
  }
}

} // namespace

void resolve_target_queries(Module &module) {
  map_program(module.program, [&](const Expr &e) {
    return rewrite(e, Op::Call, [&](const Expr &call) {
      return intrinsic_of(call) != Intrinsic::TargetQuery
                 ? call
                 : answer_about(module.target, static_cast<TargetQuestion>(call[0]->payload),
                                static_cast<int>(call[1]->payload));
    });
  });
}

} // namespace sylvite::ir
