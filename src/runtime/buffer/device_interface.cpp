#include "sylvite/runtime/device_interface.h"

#include "runtime/call/call.h"
#include "sylvite/runtime/buffer_base.h"

using namespace sylvite::runtime;

namespace {

using sylvite::Runtime::detail::ContextOf;

template <auto Function, typename... Arguments>
int with_user_context(void *user_context, Arguments... arguments) {
  return Function(ContextOf(user_context), arguments...);
}

int allocate_on_both_sides(void *user_context, sylvite_buffer_t *buffer, const sylvite_device_interface_t *self) {
  const ContextOf context(user_context);
  const int code = run_as_call(context, [&](Call &) {
    if (!buffer || !buffer->is_bounds_query() || buffer->get_flag(sylvite_buffer_flag_managed)) {
      fail(sylvite_error_code_generic_error, "device_and_host_malloc takes a bare descriptor with no memory.");
    }
    auto *block = static_cast<uint8_t *>(sylvite_malloc(context, std::max<size_t>(buffer->size_in_bytes(), 1)));
    if (!block) {
      fail(sylvite_error_code_out_of_memory, "Could not allocate %zu bytes of host memory for a buffer.",
           buffer->size_in_bytes());
    }
    buffer->host = block - buffer->begin_offset() * buffer->type.bytes();
  });
  return code != 0 ? code : sylvite_device_malloc(context, buffer, self);
}

int free_on_both_sides(void *user_context, sylvite_buffer_t *buffer) {
  const int code = sylvite_device_free(ContextOf(user_context), buffer);
  if (buffer && buffer->host && !buffer->get_flag(sylvite_buffer_flag_managed)) {
    sylvite_free(ContextOf(user_context), buffer->begin());
    buffer->host = nullptr;
  }
  return code;
}

/// `sliced` is the dimension of `whole` that `part` lacks, or -1.
int point_at_part(void *user_context, const sylvite_buffer_t *whole, int sliced, int position, sylvite_buffer_t *part) {
  return run_as_call(ContextOf(user_context), [&](Call &) {
    if (!whole || !part || part->device != 0 || part->get_flag(sylvite_buffer_flag_managed) ||
        sliced >= whole->dimensions || part->dimensions != whole->dimensions - (sliced < 0 ? 0 : 1)) {
      fail(sylvite_error_code_device_crop_failed,
           "A crop or a slice must be a bare descriptor with matching dimensions and no device memory. A "
           "Runtime::Buffer has cropped() and sliced().");
    }
    int64_t offset = 0;
    for (int d = 0, own = 0; d < whole->dimensions; d++) {
      offset += (int64_t{d == sliced ? position : part->dim[own++].min} - whole->dim[d].min) * whole->dim[d].stride;
    }
    if (whole->device != 0) {
      part->device = whole->device + offset * whole->type.bytes();
      part->device_interface = whole->device_interface;
      part->set_device_dirty(whole->device_dirty());
    }
  });
}

int ask_compute_capability(void *user_context, int *major, int *minor) {
  sylvite_device_info_t info{};
  const int code = sylvite_get_device_info(ContextOf(user_context), &info);
  *major = info.compute_capability / 10;
  *minor = info.compute_capability % 10;
  return code;
}

} // namespace

const sylvite_device_interface_t *sylvite_cuda_device_interface() {
  static constexpr sylvite_device_interface_t cuda{
      .device_malloc = with_user_context<sylvite_device_malloc>,
      .device_free = with_user_context<sylvite_device_free>,
      .device_sync = with_user_context<sylvite_device_sync>,
      .device_release =
          [](void *user_context, const sylvite_device_interface_t *) {
            sylvite_release_unused_device_allocations(ContextOf(user_context));
          },
      .copy_to_host = with_user_context<sylvite_copy_to_host>,
      .copy_to_device = with_user_context<sylvite_copy_to_device>,
      .device_and_host_malloc = allocate_on_both_sides,
      .device_and_host_free = free_on_both_sides,
      .buffer_copy =
          [](void *user_context, sylvite_buffer_t *source, const sylvite_device_interface_t *device,
             sylvite_buffer_t *destination) {
            return sylvite_buffer_copy(ContextOf(user_context), source, destination, device != nullptr);
          },
      .device_crop = [](void *user_context, const sylvite_buffer_t *whole,
                        sylvite_buffer_t *part) { return point_at_part(user_context, whole, -1, 0, part); },
      .device_slice = point_at_part,
      .device_release_crop =
          [](void *, sylvite_buffer_t *part) {
            part->device = 0;
            part->device_interface = nullptr;
            return 0;
          },
      .wrap_native = with_user_context<sylvite_device_wrap_native>,
      .detach_native = with_user_context<sylvite_device_detach_native>,
      .compute_capability = ask_compute_capability,
  };
  return &cuda;
}
