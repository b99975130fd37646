#include "gpu/threads/report_requirements.h"

#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

class RequirementReporter {
public:
  RequirementReporter(const Launch &launch, Symbols &symbols)
      : launch_(launch), varying_(kernel_variables(launch)),
        notes_(symbols.array(launch.name + ".failures", Int(64), Array::Role::Temporary, MemoryType::Global)),
        slot_(symbols.variable("slot")) {}

  Stmt report() {
    launch_.body = in_stmt(launch_.body);
    const Stmt clear = For{slot_, used_, LoopKind::Serial, Store{load(notes_, {slot_}), type_min(Int(64))}};
    return Allocate{notes_, {{{used_, 1}}, 8}, block({clear, launch_, block(checks_)})};
  }

private:
  Stmt in_stmt(const Stmt &s) {
    std::vector<Stmt> steps;
    ExprMap<Expr> done;
    const auto on_expr = [&](const Expr &e) { return in_expr(e, boolean(true), steps, done); };
    const Stmt own = map_children(s, [&](const Stmt &child) { return in_stmt(child); }, on_expr);
    return block({block(std::move(steps)), own});
  }

  /// Moves the tests into `steps`. `e` is evaluated where `is_reached` holds.
  Expr in_expr(const Expr &e, const Expr &is_reached, std::vector<Stmt> &steps, ExprMap<Expr> &done) {
    if (!contains_op(e, Op::Require) || done.contains(e)) {
      return done.contains(e) ? done.at(e) : e;
    }
    std::vector<Expr> operands = e->operands;
    for (size_t i = 0; i < operands.size(); i++) {
      ExprMap<Expr> in_arm;
      operands[i] = e.op() == Op::Branch && i > 0
                        ? in_expr(e[i], is_reached && (i == 1 ? operands[0] : !operands[0]), steps, in_arm)
                        : in_expr(e[i], is_reached, steps, done);
    }
    if (e.op() != Op::Require) {
      return done[e] = with_operands(e, std::move(operands));
    }
    steps.push_back(guarded(is_reached, If{!operands[0], note_failure(std::span(operands).subspan(2))}));
    return done[e] = operands[1];
  }

  /// Where several threads fail, the message has the greatest of their values.
  Stmt note_failure(std::span<const Expr> message) {
    std::vector<Stmt> stores;
    const auto noted = [&](const Expr &value) {
      Expr note = load(notes_, {used_++});
      stores.emplace_back(Store{note, max(note, cast(Int(64), value)), true});
      return note;
    };
    Assert check{noted(0) < 0, sylvite_error_code_requirement_failed, {}};
    for (const Expr &part : message) {
      const Type type = part.type();
      if (!part->reads_memory && !part->has_effects && !uses_any(part, varying_)) {
        check.message.push_back(part);
      } else {
        const Type wide = type.is_float() ? Float(64) : type.is_handle() ? type : Int(64);
        check.message.push_back(cast(type, reinterpret(wide, noted(reinterpret(Int(64), cast(wide, part))))));
      }
    }
    checks_.emplace_back(std::move(check));
    return block(std::move(stores));
  }

  Launch launch_;
  ExprSet varying_;
  ArrayRef notes_;
  Expr slot_;
  int used_ = 0;
  std::vector<Stmt> checks_;
};

} // namespace

void report_requirements(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    bool has_any = false;
    for_each_expr(launch.body, [&](const Expr &e) { has_any = has_any || contains_op(e, Op::Require); });
    return has_any ? RequirementReporter(launch, module.program.symbols).report() : launch;
  });
}

} // namespace sylvite::ir
