// How large a pipeline may be. Each limit is far above real use, and is there so that a mistake gets an error before it
// takes all of the machine's time or memory. docs/reference/limits.md lists them.
#pragma once

#include <cstdint>
#include <string>

#include "ir/support.h"

namespace sylvite::ir::limits {

/// Of a Func, an input or an RDom.
inline constexpr int dimensions = 64;
inline constexpr int tuple_elements = 1024;
/// Of one stage, nested ones included.
inline constexpr int specializations = 256;
/// Splits, fuses and renames of one stage.
inline constexpr int splits = 256;
inline constexpr int ring_slots = 32;
inline constexpr int vector_lanes = 4096;
/// How far the splits of one variable may reach past its end, so that loop indices fit an int32.
inline constexpr int64_t tile_points = int64_t{1} << 30;

/// The distinct points at which the Funcs of a pipeline are inlined.
inline constexpr int inlined_calls = 100'000;
/// A stage has one for each place where it is computed, and for each specialization.
inline constexpr int loop_nests = 20'000;
/// What each of inlining, building loop nests, unrolling and vectorizing may make.
inline constexpr int64_t operations = 5'000'000;
/// The elements of one block-level Register Func, over all threads. A multiprocessor has 65,536 registers.
inline constexpr int64_t register_elements = int64_t{1} << 20;

inline void check_dimensions(const std::string &name, int64_t count) {
  if (count < 0 || count > dimensions) {
    user_error(name, " cannot have ", count, " dimensions. The limit is ", dimensions, ".");
  }
}

} // namespace sylvite::ir::limits
