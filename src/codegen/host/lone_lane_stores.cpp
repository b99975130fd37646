#include "codegen/host/lone_lane_stores.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace sylvite::ir {

namespace {

void scalarize_if_lone(llvm::CallInst &store) {
  llvm::Value *values = store.getArgOperand(0), *pointer = store.getArgOperand(1);
  auto *mask = llvm::dyn_cast<llvm::Constant>(store.getArgOperand(2));
  auto *type = llvm::cast<llvm::FixedVectorType>(values->getType());
  llvm::SmallVector<unsigned> active;
  for (unsigned lane = 0; mask != nullptr && lane < type->getNumElements(); lane++) {
    const llvm::Constant *bit = mask->getAggregateElement(lane);
    if (bit == nullptr) {
      return;
    }
    if (bit->isOneValue()) {
      active.push_back(lane);
    }
  }
  if (active.size() == 1) {
    llvm::IRBuilder<> builder(&store);
    builder.CreateAlignedStore(builder.CreateExtractElement(values, active[0]),
                               builder.CreateConstGEP1_32(type->getElementType(), pointer, active[0]), llvm::Align(1));
    store.eraseFromParent();
  }
}

} // namespace

void scalarize_lone_lane_stores(llvm::Module &module) {
  for (llvm::Function &function : module) {
    if (function.getIntrinsicID() == llvm::Intrinsic::masked_store) {
      for (llvm::User *user : llvm::make_early_inc_range(function.users())) {
        scalarize_if_lone(*llvm::cast<llvm::CallInst>(user));
      }
    }
  }
}

} // namespace sylvite::ir
