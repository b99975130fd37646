#include "ir/fingerprint.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/xxhash.h>

namespace sylvite::ir {

namespace {

Fingerprint xxh3_of(const void *bytes, size_t count) {
  const llvm::XXH128_hash_t digest = llvm::xxh3_128bits({static_cast<const uint8_t *>(bytes), count});
  return {digest.high64, digest.low64};
}

} // namespace

Fingerprint fingerprint_of(Op op, Type type, bool strict, uint64_t payload, const Entity *entity,
                           std::span<const Expr> operands) {
  const uint64_t header = static_cast<uint64_t>(op) | uint64_t{type.code()} << 8 |
                          static_cast<uint64_t>(type.bits()) << 16 | static_cast<uint64_t>(type.lanes()) << 24 |
                          uint64_t{strict} << 40 | operands.size() << 41;
  llvm::SmallVector<uint64_t, 16> words{header, payload};
  if (entity != nullptr) {
    words.push_back(entity->id);
  }
  for (const Expr &operand : operands) {
    words.append({operand->fingerprint.high, operand->fingerprint.low});
  }
  return xxh3_of(words.data(), words.size_in_bytes());
}

Fingerprint fingerprint_of(const std::string &text) {
  return xxh3_of(text.data(), text.size());
}

} // namespace sylvite::ir
