// The verifier sees faults before there are loops, and before storage has a size.
#include "lower/verify_module.h"

#include "compile/passes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/snapshot.h"
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class EarlyVerification : public PipelineTest {
protected:
  ir::Module after(const std::string &pass) {
    f(x, y) = in(x, y) + 1;
    out(x, y) = f(x, y) * 2;
    f.compute_root();
    return ir::lower(ir::snapshot(out.pipeline()).program, cpu, nullptr, pass);
  }

  static std::string fault_in(const ir::Module &module) {
    return message_of<InternalError>([&] { ir::verify(module); });
  }
};

TEST_F(EarlyVerification, ADefinitionUsesOnlyItsOwnVariables) {
  ir::Module module = after("pin_floats");
  EXPECT_NO_THROW(ir::verify(module));
  module.program.functions.back().stages[0].values[0] = module.program.symbols.variable("stray");
  EXPECT_THAT(fault_in(module), HasSubstr("a variable is not in scope: stray"));
}

TEST_F(EarlyVerification, UnsizedStorageHasTheDimensionsOfItsFunc) {
  ir::Module module = after("build_loop_nests");
  EXPECT_NO_THROW(ir::verify(module));
  module.body = ir::rewrite(module.body, ir::Op::Load, [](const ir::Expr &read) {
    return read.array()->role == ir::Array::Role::Temporary ? ir::load(read.array(), {read[0]}) : read;
  });
  EXPECT_THAT(fault_in(module), HasSubstr("the indices do not match the layout"));
}

} // namespace
} // namespace sylvite::test
