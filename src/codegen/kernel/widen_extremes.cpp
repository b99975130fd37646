#include "codegen/kernel/widen_extremes.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace sylvite::ir {

void widen_extremes(llvm::Module &module) {
  for (llvm::Function &function : module) {
    // Each narrow result, with the wide one that it is cut from.
    llvm::DenseMap<llvm::Value *, llvm::MinMaxIntrinsic *> wide_of;
    for (llvm::Instruction &instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto *narrow = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction);
      if (narrow == nullptr || !(narrow->getType()->isIntegerTy(8) || narrow->getType()->isIntegerTy(16))) {
        continue;
      }
      llvm::IRBuilder<> builder(narrow);
      const auto widened = [&](llvm::Value *operand) -> llvm::Value * {
        llvm::MinMaxIntrinsic *known = wide_of.lookup(operand);
        return known != nullptr && known->isSigned() == narrow->isSigned()
                   ? known
                   : builder.CreateIntCast(operand, builder.getInt32Ty(), narrow->isSigned());
      };
      llvm::Value *first = widened(narrow->getLHS()), *second = widened(narrow->getRHS());
      llvm::Value *wide = builder.CreateBinaryIntrinsic(narrow->getIntrinsicID(), first, second);
      llvm::Value *result = builder.CreateTrunc(wide, narrow->getType());
      wide_of[result] = llvm::dyn_cast<llvm::MinMaxIntrinsic>(wide);
      narrow->replaceAllUsesWith(result);
      narrow->eraseFromParent();
    }
    // LLVM shares the steps of overlapping chains only if they have few uses.
    for (const auto &[result, wide] : wide_of) {
      if (auto *cut = llvm::dyn_cast<llvm::Instruction>(result); cut != nullptr && cut->use_empty()) {
        cut->eraseFromParent();
      }
    }
  }
}

} // namespace sylvite::ir
