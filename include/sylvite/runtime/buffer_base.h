// The part of Runtime::Buffer that does not depend on the element type. It is compiled into the runtime library.
#pragma once

#include "sylvite/runtime/abi.h"
#include "sylvite/runtime/generated.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace sylvite::Runtime {

namespace detail {

/// Which copies of an allocation hold its current contents.
enum class Current : int { Host, Both, Device };

/// The start of an allocation, visible here so that element access can test it inline.
struct Coherence {
  std::atomic<Current> current;
};

/// A pointer of the user's, where a context would do.
template <typename T>
concept UserContext = !std::is_same_v<std::remove_cv_t<T>, sylvite_context_t>;

/// The context that an ahead-of-time function would make of such a pointer.
struct ContextOf {
  explicit ContextOf(void *user_context) { sylvite_init_context(&context, user_context); }
  operator const sylvite_context_t *() const { return &context; }

  sylvite_context_t context;
};

} // namespace detail

/// A shape, and a shared reference to the memory behind it. Copies and crops are views of the same memory.
/// Misuse throws RuntimeError; the device functions return a sylvite_error_code_t, as their C versions do.
class BufferBase {
public:
  using AllocateFunction = void *(*)(size_t);
  using DeallocateFunction = void (*)(void *);

  /// One dimension's bounds. Iterating over it gives its coordinates.
  class Dimension {
  public:
    struct iterator {
      int value;
      int operator*() const { return value; }
      bool operator!=(const iterator &other) const { return value != other.value; }
      iterator &operator++() {
        value++;
        return *this;
      }
    };

    Dimension(const sylvite_dimension_t &dimension) : dimension_(dimension) {}
    int min() const { return dimension_.min; }
    int max() const { return min() + extent() - 1; }
    int extent() const { return dimension_.extent; }
    int stride() const { return dimension_.stride; }
    iterator begin() const { return {min()}; }
    iterator end() const { return {min() + extent()}; }

  private:
    sylvite_dimension_t dimension_;
  };

  sylvite_type_t type() const { return raw_.type; }
  int dimensions() const { return raw_.dimensions; }
  Dimension dim(int i) const {
    check_dimension(i);
    return raw_.dim[i];
  }
  int min(int i) const { return dim(i).min(); }
  int extent(int i) const { return dim(i).extent(); }
  int stride(int i) const { return dim(i).stride(); }
  int width() const { return dimensions() > 0 ? raw_.dim[0].extent : 1; }
  int height() const { return dimensions() > 1 ? raw_.dim[1].extent : 1; }
  int channels() const { return dimensions() > 2 ? raw_.dim[2].extent : 1; }
  int left() const { return dim(0).min(); }
  int right() const { return dim(0).max(); }
  int top() const { return dim(1).min(); }
  int bottom() const { return dim(1).max(); }
  size_t number_of_elements() const { return raw_.number_of_elements(); }
  size_t size_in_bytes() const { return raw_.size_in_bytes(); }
  bool is_bounds_query() const { return raw_.is_bounds_query(); }

  bool contains(const std::vector<int> &position) const;
  template <typename... Ints>
  bool contains(int first, Ints... rest) const {
    return contains(std::vector<int>{first, static_cast<int>(rest)...});
  }

  /// The descriptor that pipelines take. Using its `host` pointer bypasses coherence: prefer data().
  sylvite_buffer_t *raw_buffer() { return refreshed(); }
  const sylvite_buffer_t *raw_buffer() const { return refreshed(); }
  operator sylvite_buffer_t *() { return refreshed(); }

  // These change this view only, and move no data. A crop must lie inside the current bounds.
  void crop(int d, int min, int extent);
  void crop(const std::vector<std::pair<int, int>> &mins_and_extents);
  void translate(int d, int delta);
  void translate(const std::vector<int> &deltas);
  void set_min(const std::vector<int> &mins);
  template <typename... Ints>
  void set_min(int first, Ints... rest) {
    set_min(std::vector<int>{first, static_cast<int>(rest)...});
  }
  void transpose(int d1, int d2);
  /// Dimension i becomes what dimension order[i] was.
  void transpose(const std::vector<int> &order);

  /// Gives this view fresh, uninitialized host memory for its shape, as after a bounds query.
  void allocate(AllocateFunction allocate_function = nullptr, DeallocateFunction deallocate_function = nullptr);
  /// Drops this view's reference to its memory, and keeps the shape.
  void deallocate();
  bool owns_host_memory() const;
  /// What allocates in the whole process when no functions are given. Null restores malloc and free.
  static void set_default_allocate_fn(AllocateFunction function);
  static void set_default_deallocate_fn(DeallocateFunction function);

  bool host_dirty() const { return raw_.host_dirty(); }
  bool device_dirty() const { return raw_.device_dirty(); }
  /// Reports a write through a pointer. Throws if that competes with a result that only the device has.
  void set_host_dirty(bool value = true);
  void set_device_dirty(bool value = true) { raw_.set_device_dirty(value); }
  bool has_device_allocation() const;

  /// Uploads the contents. From then on, calls neither upload host memory that you can point to nor copy results back
  /// to it: use set_host_dirty() and copy_to_host(). False copies back, and restores the default.
  int keep_on_device(bool keep = true, const sylvite_context_t *context = nullptr);
  int copy_to_host(const sylvite_context_t *context = nullptr) const;
  /// As keep_on_device(), and readies raw_buffer()->device for kernels of your own.
  int copy_to_device(const sylvite_device_interface_t *device_interface = nullptr,
                     const sylvite_context_t *context = nullptr);
  int device_malloc(const sylvite_device_interface_t *device_interface = nullptr,
                    const sylvite_context_t *context = nullptr);
  /// Copies newer contents back, and frees the device memory of all views. With no host memory, it is deallocate().
  int device_free(const sylvite_context_t *context = nullptr);
  void device_deallocate(const sylvite_context_t *context = nullptr) { device_free(context); }
  int device_wrap_native(const sylvite_device_interface_t *device_interface, uint64_t device_pointer,
                         const sylvite_context_t *context = nullptr);
  int device_detach_native(const sylvite_context_t *context = nullptr);
  int device_sync(const sylvite_context_t *context = nullptr) const;

  // The same, with the pointer that the handlers get.
  template <detail::UserContext User>
  int copy_to_host(User *user_context) const {
    return copy_to_host(detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int device_sync(User *user_context) const {
    return device_sync(detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int device_free(User *user_context) {
    return device_free(detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int device_detach_native(User *user_context) {
    return device_detach_native(detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int copy_to_device(const sylvite_device_interface_t *device_interface, User *user_context) {
    return copy_to_device(device_interface, detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int device_malloc(const sylvite_device_interface_t *device_interface, User *user_context) {
    return device_malloc(device_interface, detail::ContextOf(user_context));
  }
  template <detail::UserContext User>
  int device_wrap_native(const sylvite_device_interface_t *device_interface, uint64_t device_pointer,
                         User *user_context) {
    return device_wrap_native(device_interface, device_pointer, detail::ContextOf(user_context));
  }

  /// Gives a buffer with no memory some on both sides.
  int device_and_host_malloc(const sylvite_device_interface_t *device_interface, void *user_context = nullptr) {
    allocate();
    return device_malloc(device_interface, user_context);
  }
  int device_and_host_free(const sylvite_device_interface_t * /*device_interface*/, void * /*user_context*/ = nullptr) {
    deallocate();
    return 0;
  }

protected:
  using Shape = std::vector<sylvite_dimension_t>;

  /// An empty buffer with no memory.
  BufferBase(sylvite_type_t type, int dimensions);
  /// Wraps `host`, which may be null.
  BufferBase(sylvite_type_t type, const void *host, int dimensions, const sylvite_dimension_t *shape);
  BufferBase(sylvite_type_t type, const void *host, const Shape &shape)
      : BufferBase(type, host, static_cast<int>(shape.size()), shape.data()) {}
  explicit BufferBase(const sylvite_buffer_t &descriptor);
  BufferBase(const BufferBase &other);
  BufferBase(BufferBase &&other) noexcept;
  BufferBase &operator=(const BufferBase &other);
  BufferBase &operator=(BufferBase &&other) noexcept;
  ~BufferBase();

  /// `storage_order` lists the dimensions from innermost to outermost. Empty means 0, 1, 2...
  static Shape dense_shape(const std::vector<int> &sizes, const std::vector<int> &storage_order = {});
  /// This buffer's bounds, packed densely: in `storage_order`, or if that is empty in the order of its strides.
  Shape packed_shape(const std::vector<int> &storage_order = {}) const;

  /// Throws unless the type (if not null) and the number of dimensions (if not negative) are these.
  void check_is(const sylvite_type_t *expected_type, int expected_dimensions) const;

  void remove_dimension(int d, int position);
  void insert_dimension(int d, int position);

  void before_host_read() const {
    if (current() == detail::Current::Device) [[unlikely]] {
      acquire_host(false);
    }
  }
  void before_host_write() const {
    if (current() != detail::Current::Host) [[unlikely]] {
      acquire_host(true);
    }
  }
  /// The host pointer, up to date now and after each later call. Writes through a writable one are assumed.
  uint8_t *expose_host(bool writable) const;
  void fill_with(const void *element);
  void copy_overlap_from(const BufferBase &source);

  /// Visits buffers of equal bounds together, a run of elements at a time. Strides count elements.
  using RunVisitor = void (*)(void *closure, uint8_t *const *starts, const int64_t *strides, int64_t length);
  static void for_each_run(const BufferBase *const *buffers, int count, RunVisitor visit, void *closure);

  /// Visits the coordinates of the first `rank` dimensions, a row of dimension 0 at a time.
  using RowVisitor = void (*)(void *closure, int *position, int length);
  void for_each_row(int rank, RowVisitor visit, void *closure) const;

  // Mutable because coherence is not part of a buffer's value.
  mutable sylvite_buffer_t raw_{};

private:
  static constexpr int inline_dimensions = 4;

  detail::Current current() const {
    return static_cast<const detail::Coherence *>(raw_.padding)->current.load(std::memory_order_acquire);
  }
  void check_dimension(int d) const {
    if (d < 0 || d >= dimensions()) [[unlikely]] {
      throw_no_dimension(d);
    }
  }
  [[noreturn]] void throw_no_dimension(int d) const;
  sylvite_buffer_t *refreshed() const;
  void acquire_host(bool write) const;
  void set_shape(int count, const sylvite_dimension_t *shape);
  void advance(int64_t elements);
  void track_memory();
  void take(BufferBase &other) noexcept;

  sylvite_dimension_t inline_shape_[inline_dimensions];
};

} // namespace sylvite::Runtime

#pragma GCC visibility pop
