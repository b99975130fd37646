#include "lower/host/check_promises.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

void check_promises(Module &module) {
  if (!module.target.has_feature(Target::CheckUnsafePromises)) {
    return;
  }
  const auto checked = [](const Expr &promise) {
    if (promise->payload == 0) {
      return promise;
    }
    const bool is_upper = promise.op() == Op::PromiseAtMost;
    const Expr &value = promise[0], &limit = promise[1];
    const Expr required = make_node(Op::Require, value.type(),
                                    {is_upper ? value <= limit : limit <= value, value,
                                     string_constant("An unsafe_promise_clamped is broken: "), value,
                                     string_constant(is_upper ? " is above " : " is below "), limit});
    // A kernel runs on after a failure.
    return is_upper ? min(required, limit) : max(required, limit);
  };
  map_program(module.program, [&](const Expr &e) {
    return rewrite(rewrite(e, Op::PromiseAtLeast, checked), Op::PromiseAtMost, checked);
  });
}

} // namespace sylvite::ir
