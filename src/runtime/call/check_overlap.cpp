// Refuses an output that shares memory with another argument. Address ranges settle nearly every call; where they
// meet, as for the left and right halves of an image, a search over the strides decides.
#include "runtime/buffer/allocation.h"

#include <algorithm>
#include <cstdlib>

namespace sylvite::runtime {
namespace {

/// Decides whether a sum of bounded multiples of strides can fall in a range.
class StrideSearch {
public:
  void add(const sylvite_buffer_t &buffer) {
    for (int d = 0; d < buffer.dimensions; d++) {
      const int64_t step = std::labs(buffer.dim[d].stride) * buffer.type.bytes();
      const int64_t most = buffer.dim[d].extent - 1;
      if (step == 0 || most == 0) {
        continue;
      }
      const auto place =
          std::find_if(terms_.begin(), terms_.end(), [step](const Term &term) { return term.step <= step; });
      if (place != terms_.end() && place->step == step) {
        place->most += most;
      } else {
        terms_.insert(place, {step, most});
      }
    }
  }

  /// Says no if it runs out of steps, which takes strides that no cropping or slicing produces.
  bool reaches(int64_t low, int64_t high, size_t first = 0) {
    if (first == terms_.size()) {
      return low <= 0 && 0 <= high;
    }
    int64_t rest = 0;
    for (size_t i = first + 1; i < terms_.size(); i++) {
      rest += terms_[i].step * terms_[i].most;
    }
    const auto [step, most] = terms_[first];
    for (int64_t n = std::min(most, high / step); high >= 0 && n >= 0 && n * step + rest >= low && budget_-- > 0; n--) {
      if (reaches(low - n * step, high - n * step, first + 1)) {
        return true;
      }
    }
    return false;
  }

private:
  struct Term {
    int64_t step;
    int64_t most;
  };

  std::vector<Term> terms_; ///< Largest step first.
  int budget_ = 100000;
};

bool share_bytes(const sylvite_buffer_t &a, uint64_t a_address, const sylvite_buffer_t &b, uint64_t b_address) {
  if (a_address == 0 || b_address == 0) {
    return false;
  }
  const uint64_t a_begin = a_address + a.begin_offset() * a.type.bytes();
  const uint64_t b_end = b_address + b.end_offset() * b.type.bytes();
  if (a_begin >= b_end ||
      b_address + b.begin_offset() * b.type.bytes() >= a_address + a.end_offset() * a.type.bytes()) {
    return false;
  }
  if (a.number_of_elements() == 0 || b.number_of_elements() == 0) {
    return false;
  }
  // Walk up from a's first byte and down from b's last: they overlap if the two walks can meet.
  StrideSearch search;
  search.add(a);
  search.add(b);
  const auto distance = static_cast<int64_t>(b_end - 1 - a_begin);
  return search.reaches(distance - (a.type.bytes() - 1) - (b.type.bytes() - 1), distance);
}

/// Whether equal coordinates give equal addresses in both.
bool same_mapping(const sylvite_buffer_t &a, uint64_t a_address, const sylvite_buffer_t &b, uint64_t b_address) {
  if (a.dimensions != b.dimensions || a.type.bytes() != b.type.bytes()) {
    return false;
  }
  for (int d = 0; d < a.dimensions; d++) {
    const int64_t shift = int64_t{a.dim[d].min} - b.dim[d].min;
    if (a.dim[d].stride != b.dim[d].stride && a.dim[d].extent > 1) {
      return false;
    }
    b_address += shift * b.dim[d].stride * b.type.bytes();
  }
  return a_address == b_address;
}

/// A view's `device` may be out of date, and then could name memory that has since gone to another buffer.
uint64_t current_device_address(sylvite_buffer_t &buffer) {
  if (const Allocation *allocation = Allocation::of(buffer)) {
    allocation->describe(buffer);
  }
  return std::atomic_ref<uint64_t>(buffer.device).load();
}

void check_distinct_elements(const sylvite_rt_argument &argument, const sylvite_buffer_t &buffer) {
  for (int d = 0; d < buffer.dimensions; d++) {
    if (buffer.dim[d].stride == 0 && buffer.dim[d].extent > 1 && buffer.number_of_elements() > 0) {
      fail(sylvite_error_code_buffers_overlap,
           "Output buffer %s has stride 0 in dimension %d, so its elements overlap each other.", argument.name, d);
    }
  }
}

/// Returns whether they are the same elements, which `may_alias` allows.
bool check_pair(const sylvite_rt_argument &output_argument, sylvite_buffer_t &output,
                const sylvite_rt_argument &other_argument, sylvite_buffer_t &other, bool may_alias) {
  const uint64_t sides[2][2] = {{reinterpret_cast<uintptr_t>(output.host), reinterpret_cast<uintptr_t>(other.host)},
                                {current_device_address(output), current_device_address(other)}};
  for (const auto &[output_address, other_address] : sides) {
    if (!share_bytes(output, output_address, other, other_address)) {
      continue;
    }
    if (may_alias && same_mapping(output, output_address, other, other_address)) {
      return true;
    }
    const bool is_output = (other_argument.flags & sylvite_rt_argument_output) != 0;
    fail(sylvite_error_code_buffers_overlap, "Output buffer %s overlaps %s buffer %s%s. Give it memory of its own.",
         output_argument.name, is_output ? "output" : "input", other_argument.name,
         is_output   ? ""
         : may_alias ? ", but not element for element"
                     : ", and this pipeline cannot run in place");
  }
  return false;
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_check_overlap(sylvite_rt_call *call, const sylvite_rt_argument *arguments,
                             sylvite_buffer_t *const *buffers, int32_t count, const uint8_t *may_alias) {
  const auto is_output = [arguments](int i) { return (arguments[i].flags & sylvite_rt_argument_output) != 0; };
  return guarded([&] {
    for (int output = 0; output < count; output++) {
      if (!is_output(output)) {
        continue;
      }
      check_distinct_elements(arguments[output], *buffers[output]);
      for (int other = 0; other < count; other++) {
        if (is_output(other) && other <= output) {
          continue;
        }
        const bool allowed = may_alias && may_alias[output * count + other] != 0;
        if (check_pair(arguments[output], *buffers[output], arguments[other], *buffers[other], allowed)) {
          Call::from(call).set_in_place();
        }
      }
    }
  });
}
