// The kinds of memory access that the race detectors tell apart.
#pragma once

#include <cstdint>

namespace sylvite::sim {

enum class Access : uint8_t {
  Read,
  Write,
  StrongRead, // Strong accesses (atomic, volatile, relaxed) do not race with each other.
  StrongWrite,
  Update,     // An atomic read and write.
  Copy,       // A write by cp.async, from its start to its wait.
  LandedCopy, // The same write, after its wait.
  BulkWrite,  // By TMA.
  BulkRead,
  WgmmaRead,
};

constexpr bool is_store(Access access) {
  return access != Access::Read && access != Access::StrongRead;
}

/// For sets of the kinds up to Update.
constexpr uint8_t kind_bit(Access access) {
  return 1 << static_cast<int>(access);
}
constexpr uint8_t strong_stores = kind_bit(Access::StrongWrite) | kind_bit(Access::Update);
constexpr uint8_t all_kinds = 0xff;

inline const char *present_tense(Access access) {
  constexpr const char *verbs[] = {"reads",
                                   "writes",
                                   "atomically reads",
                                   "atomically writes",
                                   "atomically updates",
                                   "starts an async copy to",
                                   "completes an async copy to",
                                   "starts a TMA copy to",
                                   "starts a TMA store from",
                                   "starts a wgmma that reads"};
  return verbs[static_cast<int>(access)];
}

} // namespace sylvite::sim
