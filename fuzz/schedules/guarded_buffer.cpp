#include "schedules/guarded_buffer.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iomanip>

#include <sys/mman.h>
#include <unistd.h>

#include "schedules/script.h"

namespace sylvite::fuzz {

namespace {

constexpr uint8_t garbage = 0xa5;
constexpr size_t margin = 128, most_bytes = size_t{1} << 24;
const size_t page = sysconf(_SC_PAGESIZE);

size_t round_up(size_t value, size_t step) {
  return (value + step - 1) / step * step;
}

bool is_untouched(const uint8_t *start, size_t bytes) {
  return std::all_of(start, start + bytes, [](uint8_t byte) { return byte == garbage; });
}

/// Calls `use` with a value of the C++ type of a float.
template <class Use>
auto with_float_type(TypeRef type, const Use &use) {
  return type->bits == 64       ? use(double{})
         : type->bits == 32     ? use(float{})
         : type->precision == 8 ? use(bfloat16_t{})
                                : use(float16_t{});
}

void write_value(TypeRef type, Number value, uint8_t *address) {
  if (!type->is_float()) {
    const auto whole = static_cast<Whole>(value);
    std::memcpy(address, &whole, type->bits / 8);
    return;
  }
  with_float_type(type, [&]<class Float>(Float) {
    const Float element(static_cast<double>(value));
    std::memcpy(address, &element, sizeof element);
  });
}

Number read_value(TypeRef type, const uint8_t *address) {
  if (!type->is_float()) {
    uint64_t bits = 0;
    std::memcpy(&bits, address, type->bits / 8);
    return static_cast<Number>(type->wrapped(bits));
  }
  return with_float_type(type, [&]<class Float>(Float element) {
    std::memcpy(static_cast<void *>(&element), address, sizeof element);
    return static_cast<double>(element);
  });
}

void *allocate_with_margins(JITUserContext *, size_t bytes) {
  const size_t total = round_up(bytes + 2 * margin, margin);
  auto *block = static_cast<uint8_t *>(bytes <= 16 * most_bytes ? std::aligned_alloc(margin, total) : nullptr);
  if (!block) {
    return nullptr;
  }
  std::memset(block, garbage, total);
  std::memcpy(block, &bytes, sizeof bytes);
  return block + margin;
}

void free_with_margins(JITUserContext *, void *pointer) {
  uint8_t *block = static_cast<uint8_t *>(pointer) - margin;
  size_t bytes = 0;
  std::memcpy(&bytes, block, sizeof bytes);
  if (!is_untouched(block + sizeof bytes, margin - sizeof bytes) || !is_untouched(block + margin + bytes, margin)) {
    std::fputs("The pipeline wrote outside a temporary.\n", stderr);
    std::abort();
  }
  std::free(block);
}

} // namespace

GuardedBuffer::GuardedBuffer(TypeRef type, const Box &box, Arrangement arrangement, bool guards_end)
    : type_(type), shape_(box.size()) {
  const size_t element = type->bits / 8;
  size_t elements = 1, before_origin = 0;
  for (size_t i = 0; i < box.size(); i++) {
    const size_t d = arrangement == Arrangement::Transposed ? box.size() - 1 - i : i;
    const size_t extent = std::max(box[d].extent, 1);
    shape_[d] = {box[d].min, box[d].extent, static_cast<int>(elements)};
    if (arrangement == Arrangement::Flipped && d == 1) {
      shape_[d].stride *= -1;
      before_origin = elements * (extent - 1);
    }
    elements *= extent;
    elements += arrangement == Arrangement::Padded && i + 1 < box.size() ? 3 : 0;
    elements = round_up(elements, arrangement == Arrangement::Aligned ? 16 : 1);
    if (elements * element > most_bytes) {
      throw Invalid("A buffer is too large");
    }
  }
  bytes_ = round_up(elements * element, page);
  void *mapping = mmap(nullptr, bytes_ + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  pages_ = static_cast<uint8_t *>(mapping) + page;
  mprotect(pages_, bytes_, PROT_READ | PROT_WRITE);
  std::memset(pages_, garbage, bytes_);
  origin_ = pages_ + (guards_end ? bytes_ - elements * element : 0) + before_origin * element;
  buffer_ = Buffer<>(sylvite_type(type), static_cast<void *>(origin_), shape_);
}

GuardedBuffer::~GuardedBuffer() {
  buffer_.reset();
  munmap(pages_ - page, bytes_ + 2 * page);
}

void GuardedBuffer::for_each_element(const std::function<void(const Point &, uint8_t *)> &visit) const {
  std::vector<sylvite_dimension_t> shape = shape_;
  shape.resize(most_dimensions, {0, 1, 0});
  for (int z = 0; z < shape[2].extent; z++) {
    for (int y = 0; y < shape[1].extent; y++) {
      for (int x = 0; x < shape[0].extent; x++) {
        const int offset = x * shape[0].stride + y * shape[1].stride + z * shape[2].stride;
        visit({shape[0].min + x, shape[1].min + y, shape[2].min + z}, origin_ + offset * (type_->bits / 8));
      }
    }
  }
}

void GuardedBuffer::fill(const std::function<Number(const Point &)> &value_at) {
  mprotect(pages_, bytes_, PROT_READ | PROT_WRITE);
  for_each_element([&](const Point &point, uint8_t *address) { write_value(type_, value_at(point), address); });
}

void GuardedBuffer::make_read_only() {
  mprotect(pages_, bytes_, PROT_READ);
}

std::string GuardedBuffer::difference_from(const std::function<Value(const Point &)> &expected_at) {
  if (const int code = buffer_.copy_to_host()) {
    throw RuntimeError(sylvite_last_error(), code);
  }
  std::string difference;
  for_each_element([&](const Point &point, uint8_t *address) {
    const Number got = read_value(type_, address);
    const Value expected = expected_at(point);
    if (!expected.allows(got) && difference.empty()) {
      difference =
          concat(std::setprecision(type_->is_float() ? type_->precision / 3 + 1 : 20), "is ", got, " at (", point[0],
                 ", ", point[1], ", ", point[2], "), and should be ", expected.number, " +- ", expected.error);
    }
    std::memset(address, garbage, type_->bits / 8);
  });
  return difference.empty() && !is_untouched(pages_, bytes_) ? "has memory around it that was written" : difference;
}

Type sylvite_type(TypeRef type) {
  if (type->is_float()) {
    return type->precision == 8 ? BFloat(16) : Float(type->bits);
  }
  return type->bits == 1 ? Bool() : type->kind == ValueType::Kind::Signed ? Int(type->bits) : UInt(type->bits);
}

JITHandlers checking_allocator() {
  return {.custom_malloc = allocate_with_margins, .custom_free = free_with_margins};
}

} // namespace sylvite::fuzz
