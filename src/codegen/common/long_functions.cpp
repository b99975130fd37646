#include "codegen/common/long_functions.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

namespace sylvite::ir {

namespace {

/// The register allocator needs memory for each value in each block that it lives through.
void keep_values_in_memory(llvm::Function &function) {
  // In blocks. A value that is used further on goes to the stack, which bounds that memory.
  constexpr int farthest_in_register = 16;
  std::vector<llvm::Instruction *> long_lived;
  for (llvm::BasicBlock &block : function) {
    const auto is_far = [&](const llvm::User *user) {
      return llvm::cast<llvm::Instruction>(user)->getParent()->getNumber() > block.getNumber() + farthest_in_register;
    };
    for (llvm::Instruction &value : block) {
      if (!llvm::isa<llvm::AllocaInst>(value) && llvm::any_of(value.users(), is_far)) {
        long_lived.push_back(&value);
      }
    }
  }
  for (llvm::Instruction *value : long_lived) {
    llvm::DemoteRegToStack(*value);
  }
}

} // namespace

size_t longest_block(const llvm::Module &module) {
  size_t longest = 0;
  for (const llvm::Function &function : module) {
    for (const llvm::BasicBlock &block : function) {
      longest = std::max(longest, block.size());
    }
  }
  return longest;
}

void split_long_blocks(llvm::Module &module) {
  // Short enough that quadratic time in a piece is negligible, and long enough that its branch is too.
  constexpr size_t piece = 256;
  std::vector<llvm::Instruction *> cuts;
  for (llvm::Function &function : module) {
    for (llvm::BasicBlock &block : function) {
      size_t count = 0;
      for (auto next = block.size() > longest_whole_block ? block.getFirstNonPHIOrDbgOrAlloca() : block.end();
           next != block.end(); ++next) {
        if (++count % piece == 0) {
          cuts.push_back(&*next);
        }
      }
    }
  }
  // From the back, so that each instruction moves once. A block whose address is taken is never merged again.
  for (llvm::Instruction *cut : llvm::reverse(cuts)) {
    llvm::BlockAddress::get(cut->getParent()->splitBasicBlock(cut));
  }
}

void spare_long_glue(llvm::Module &module) {
  // Only hundreds of buffers or stages make this many, and their work dwarfs that of the checks.
  constexpr unsigned most_blocks = 1024;
  for (llvm::Function &function : module) {
    if (!function.getName().starts_with("pipeline.body") || function.size() <= most_blocks) {
      continue;
    }
    llvm::SmallVector<std::pair<const llvm::BasicBlock *, const llvm::BasicBlock *>> loops;
    llvm::FindFunctionBackedges(function, loops);
    if (loops.empty()) {
      function.addFnAttr(llvm::Attribute::OptimizeNone);
      function.addFnAttr(llvm::Attribute::NoInline);
      keep_values_in_memory(function);
    }
  }
}

void cut_long_sums(llvm::Module &module) {
  // Bounds the terms that it lists. Shorter sums, as all ordinary ones are, stay whole.
  constexpr int longest_chain = 256;
  llvm::DenseMap<const llvm::Value *, int> chains;
  for (llvm::Function &function : module) {
    for (llvm::BasicBlock &block : function) {
      chains.clear();
      for (llvm::Instruction &sum : block) {
        llvm::Type *type = sum.getType();
        if (sum.getOpcode() != llvm::Instruction::Add || !type->isIntegerTy() || type->getIntegerBitWidth() < 16) {
          continue;
        }
        const int chain = std::max(chains.lookup(sum.getOperand(0)), chains.lookup(sum.getOperand(1))) + 1;
        chains[&sum] = chain;
        if (chain >= longest_chain) {
          // An empty instruction whose result is its operand, which LLVM cannot see through.
          const char *registers = type->isIntegerTy(16) ? "=h,0" : type->isIntegerTy(32) ? "=r,0" : "=l,0";
          auto *identity = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", registers, false);
          llvm::CallInst *cut = llvm::IRBuilder<>(sum.getNextNode()).CreateCall(identity, {&sum});
          cut->setDoesNotAccessMemory();
          sum.replaceAllUsesWith(cut);
          cut->setArgOperand(0, &sum);
        }
      }
    }
  }
}

bool has_very_many_branches(const llvm::Module &module) {
  constexpr int most_branches = 1024;
  return llvm::any_of(module, [](const llvm::Function &function) {
    const auto branches = [](const llvm::BasicBlock &block) { return block.getTerminator()->getNumSuccessors() > 1; };
    return llvm::count_if(function, branches) > most_branches;
  });
}

bool has_very_deep_loops(llvm::Module &module) {
  // Tiling a few dimensions twice stays within this.
  constexpr unsigned deepest_analyzed = 12;
  return llvm::any_of(module, [](llvm::Function &function) {
    if (function.size() <= deepest_analyzed) {
      return false;
    }
    const llvm::LoopInfo loops{llvm::DominatorTree(function)};
    return llvm::any_of(function,
                        [&](const llvm::BasicBlock &block) { return loops.getLoopDepth(&block) > deepest_analyzed; });
  });
}

} // namespace sylvite::ir
