// The element types that files of arrays can hold.
#pragma once

#include "sylvite/runtime/abi.h"

namespace sylvite::runtime {

/// An element type, and each format's number for it. -1 where it has none.
struct StoredType {
  sylvite_type_t type;
  int raw, mat_class, mat_storage;
};

inline constexpr StoredType stored_types[] = {
    {{sylvite_type_float, 32}, 0, 7, 7},  {{sylvite_type_float, 64}, 1, 6, 9}, {{sylvite_type_uint, 8}, 2, 9, 2},
    {{sylvite_type_uint, 1}, 2, 9, 2},    {{sylvite_type_int, 8}, 3, 8, 1},    {{sylvite_type_uint, 16}, 4, 11, 4},
    {{sylvite_type_int, 16}, 5, 10, 3},   {{sylvite_type_uint, 32}, 6, 13, 6}, {{sylvite_type_int, 32}, 7, 12, 5},
    {{sylvite_type_uint, 64}, 8, 15, 13}, {{sylvite_type_int, 64}, 9, 14, 12}, {{sylvite_type_float, 16}, -1, -1, -1}};

} // namespace sylvite::runtime
