#include "arrays/origin.h"

#include "lang/algorithm/access.h"
#include "lang/program/snapshot.h"

namespace sylvite::python {
namespace {

bool concerns_a_launch(const Origin *origin) {
  return origin && (origin->device != on_host || origin->negated.is_valid());
}

/// How many Origins concern a launch. While there is none, no pipeline need be searched for one.
std::atomic<int> device_origins = 0;

/// Rides on a Buffer's shared pointer as its deleter.
struct Attachment {
  std::shared_ptr<detail::BufferContents> contents;
  std::shared_ptr<const Origin> origin;

  void operator()(detail::BufferContents * /*unused*/) {
    contents.reset();
    origin.reset();
  }
};

} // namespace

std::shared_ptr<const Origin> share(Origin origin) {
  device_origins += concerns_a_launch(&origin) ? 1 : 0;
  // The last user may be a compile, which runs without the GIL.
  return {new Origin(std::move(origin)), [](const Origin *unused) {
            device_origins -= concerns_a_launch(unused) ? 1 : 0;
            if (nb::is_alive()) {
              const HeldGil gil;
              delete unused;
            }
          }};
}

Buffer<> with_origin(const Runtime::Buffer<> &data, const std::string &name, std::shared_ptr<const Origin> origin) {
  Buffer<> buffer(data, name);
  auto &contents = ir::Access::contents(buffer);
  contents = {contents.get(), Attachment{contents, std::move(origin)}};
  return buffer;
}

std::shared_ptr<const Origin> origin_of(const Buffer<> &buffer) {
  const Attachment *attachment = std::get_deleter<Attachment>(ir::Access::contents(buffer));
  return attachment ? attachment->origin : nullptr;
}

int device_of(const Buffer<> &buffer) {
  const std::shared_ptr<const Origin> origin = origin_of(buffer);
  return origin ? origin->device : on_host;
}

std::vector<Buffer<>> device_buffers_of(const Pipeline &pipeline, bool with_image_params) {
  std::vector<Buffer<>> buffers;
  if (device_origins > 0) {
    const ir::Snapshot snapshot = ir::snapshot(pipeline);
    for (const auto &binding : snapshot.buffers) {
      const bool is_embedded = binding->kind == ir::Binding::Kind::Embedded;
      const Buffer<> buffer = is_embedded ? binding->buffer : binding->bound.get();
      if ((with_image_params || is_embedded) && concerns_a_launch(origin_of(buffer).get())) {
        buffers.push_back(buffer);
      }
    }
  }
  return buffers;
}

} // namespace sylvite::python
