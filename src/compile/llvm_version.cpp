#include <llvm/Config/llvm-config.h>

#include "sylvite/evaluate.h"

int sylvite::detail::llvm_version() {
  return LLVM_VERSION_MAJOR * 10 + LLVM_VERSION_MINOR;
}
