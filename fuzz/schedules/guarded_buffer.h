// Host memory that shows any access outside it.
#pragma once

#include <functional>

#include <sylvite/buffer.h>
#include <sylvite/jit.h>

#include "schedules/values.h"

namespace sylvite::fuzz {

enum class Arrangement : uint8_t {
  Dense,
  /// With gaps between rows.
  Padded,
  /// Every row starts at a multiple of 16 elements.
  Aligned,
  /// Rows run backwards.
  Flipped,
  /// The last dimension is the innermost.
  Transposed,
};

/// Lies against a page that cannot be touched, at its start or its end.
class GuardedBuffer {
public:
  GuardedBuffer(TypeRef type, const Box &box, Arrangement arrangement, bool guards_end);
  GuardedBuffer(const GuardedBuffer &) = delete;
  GuardedBuffer &operator=(const GuardedBuffer &) = delete;
  ~GuardedBuffer();

  Buffer<> &buffer() { return buffer_; }

  void fill(const std::function<Number(const Point &)> &value_at);
  /// Until it is next filled.
  void make_read_only();
  /// The first element that is wrong, or else the first write outside the elements. Empty if there is none.
  std::string difference_from(const std::function<Value(const Point &)> &expected_at);

private:
  void for_each_element(const std::function<void(const Point &, uint8_t *)> &visit) const;

  TypeRef type_;
  std::vector<sylvite_dimension_t> shape_;
  uint8_t *pages_ = nullptr, *origin_ = nullptr;
  size_t bytes_ = 0;
  Buffer<> buffer_;
};

Type sylvite_type(TypeRef type);

/// Gives the pipeline's temporaries garbage to start with, and aborts if it writes around them.
JITHandlers checking_allocator();

} // namespace sylvite::fuzz
