// Buffer, a named Runtime::Buffer that definitions can read, and Realization, the Buffers that a pipeline fills.
#pragma once

#include "sylvite/jit.h"
#include "sylvite/runtime/buffer.h"
#include "sylvite/schedule.h"
#include "sylvite/var.h"

namespace sylvite {

struct Target;

inline constexpr int AnyDims = Runtime::AnyDims;

template <class T = void, int Dims = AnyDims>
class Buffer;

namespace detail {

struct BufferContents {
  Runtime::Buffer<> data;
  std::string name;
  uint64_t id = 0;
  MemoryType memory = MemoryType::Auto;
  bool is_immutable = false;
};

/// Shares the memory of `data`. An empty name is replaced by a generated one.
std::shared_ptr<BufferContents> make_buffer(const Runtime::BufferBase &data, const std::string &name);
Expr read_buffer(const std::shared_ptr<BufferContents> &buffer, const std::vector<Expr> &coordinates);
void store_buffer_in(BufferContents &buffer, MemoryType memory);
[[noreturn]] void throw_undefined_buffer();
/// Throws unless this is a GPU that Sylvite supports.
void check_device(DeviceAPI device);

/// The runtime's context for one use of a JITUserContext, which may be null.
class DeviceCall {
public:
  explicit DeviceCall(JITUserContext *context);
  operator const sylvite_context_t *() const { return context_; }

private:
  std::shared_ptr<void> call_;
  const sylvite_context_t *context_ = nullptr;
};

/// What a device method of Runtime::Buffer takes in place of an argument of Buffer's.
template <class Argument>
decltype(auto) for_runtime(Argument &&argument) {
  if constexpr (std::is_convertible_v<Argument, JITUserContext *> &&
                !std::is_null_pointer_v<std::remove_cvref_t<Argument>>) {
    return DeviceCall(argument);
  } else {
    return std::forward<Argument>(argument);
  }
}

template <class T>
concept Name = std::is_convertible_v<T, std::string> && !std::is_null_pointer_v<std::remove_cvref_t<T>>;

} // namespace detail

/// A shared handle: copies see each other's changes of shape too. It has the methods of Runtime::Buffer.
template <class T, int Dims>
class Buffer {
  template <class, int>
  friend class Buffer;
  friend struct ir::Access;

  using Data = Runtime::Buffer<T, Dims>;
  using Untyped = std::conditional_t<std::is_const_v<T>, const void, void>;
  using Rectangle = std::vector<std::pair<int, int>>;
  using Shape = std::vector<sylvite_dimension_t>;

public:
  using ElemType = T;
  static constexpr bool has_static_halide_type = Data::has_static_halide_type;
  static constexpr bool has_static_dimensions = Data::has_static_dimensions;
  static constexpr sylvite_type_t static_halide_type() { return Data::static_halide_type(); }
  static constexpr int static_dimensions() { return Dims; }

  /// An undefined Buffer.
  Buffer() = default;

  /// These share memory. What the template arguments leave open is checked at run time.
  template <class T2, int D2>
    requires std::is_convertible_v<Runtime::Buffer<T2, D2>, Data>
  Buffer(const Buffer<T2, D2> &other) : contents_(other.contents_) {
    if (defined()) {
      Data::assert_can_convert_from(contents_->data);
    }
  }
  template <class T2, int D2>
    requires std::is_convertible_v<Runtime::Buffer<T2, D2>, Data>
  Buffer(const Runtime::Buffer<T2, D2> &data, const std::string &name = "")
      : contents_(detail::make_buffer(data, name)) {
    Data::assert_can_convert_from(data);
  }
  explicit Buffer(const sylvite_buffer_t &descriptor, const std::string &name = "") : Buffer(Data(descriptor), name) {}

  /// These allocate. The sizes may be followed by a name.
  template <class... Rest>
  explicit Buffer(int first, Rest &&...rest) : Buffer(static_type(), first, std::forward<Rest>(rest)...) {}
  template <class... Rest>
  explicit Buffer(Type type, int first, Rest &&...rest) : Buffer(type, sizes_in(first, rest...), name_in(rest...)) {}
  /// Keeps `Buffer({3, 4})` from being ambiguous.
  template <class Size>
    requires std::is_same_v<Size, int>
  explicit Buffer(std::initializer_list<Size> sizes) : Buffer(std::vector<int>(sizes)) {}
  explicit Buffer(const std::vector<int> &sizes, const std::string &name = "") : Buffer(Data(sizes), name) {}
  explicit Buffer(Type type, const std::vector<int> &sizes, const std::string &name = "")
      : Buffer(Data(type, sizes), name) {}
  explicit Buffer(const std::vector<int> &sizes, const std::vector<int> &storage_order, const std::string &name = "")
      : Buffer(Data(sizes, storage_order), name) {}
  explicit Buffer(Type type, const std::vector<int> &sizes, const std::vector<int> &storage_order,
                  const std::string &name = "")
      : Buffer(Data(type, sizes, storage_order), name) {}

  /// These wrap memory of yours, which must outlive the Buffer.
  template <class Row, size_t Rows>
  explicit Buffer(Row (&array)[Rows], const std::string &name = "") : Buffer(Data(array), name) {}
  template <class... Rest>
  explicit Buffer(T *data, int first, Rest &&...rest) : Buffer(data, sizes_in(first, rest...), name_in(rest...)) {}
  template <class... Rest>
  explicit Buffer(Type type, Untyped *data, int first, Rest &&...rest)
      : Buffer(type, data, sizes_in(first, rest...), name_in(rest...)) {}
  explicit Buffer(T *data, const std::vector<int> &sizes, const std::string &name = "")
      : Buffer(Data(data, sizes), name) {}
  explicit Buffer(Type type, Untyped *data, const std::vector<int> &sizes, const std::string &name = "")
      : Buffer(Data(type, data, sizes), name) {}
  explicit Buffer(T *data, const Shape &shape, const std::string &name = "") : Buffer(Data(data, shape), name) {}
  explicit Buffer(Type type, Untyped *data, const Shape &shape, const std::string &name = "")
      : Buffer(Data(type, data, shape), name) {}
  template <class Dimension>
    requires std::is_same_v<const Dimension, const sylvite_dimension_t>
  explicit Buffer(T *data, int dimensions, Dimension *shape, const std::string &name = "")
      : Buffer(Data(data, dimensions, shape), name) {}
  template <class Dimension>
    requires std::is_same_v<const Dimension, const sylvite_dimension_t>
  explicit Buffer(Type type, Untyped *data, int dimensions, Dimension *shape, const std::string &name = "")
      : Buffer(Data(type, data, dimensions, shape), name) {}

  static Buffer make_scalar(const std::string &name = "") { return {Data::make_scalar(), name}; }
  static Buffer make_scalar(Type type, const std::string &name = "") { return {Data::make_scalar(type), name}; }
  template <class Element>
    requires std::is_same_v<const Element, const T>
  static Buffer make_scalar(Element *data, const std::string &name = "") {
    return {Data::make_scalar(data), name};
  }
  static Buffer make_interleaved(int width, int height, int channels, const std::string &name = "") {
    return {Data::make_interleaved(width, height, channels), name};
  }
  static Buffer make_interleaved(Type type, int width, int height, int channels, const std::string &name = "") {
    return {Data::make_interleaved(type, width, height, channels), name};
  }
  static Buffer make_interleaved(T *data, int width, int height, int channels, const std::string &name = "") {
    return {Data::make_interleaved(data, width, height, channels), name};
  }
  template <class T2, int D2>
  static Buffer make_with_shape_of(const Runtime::Buffer<T2, D2> &other, void *(*allocate)(size_t) = nullptr,
                                   void (*deallocate)(void *) = nullptr, const std::string &name = "") {
    return {Data::make_with_shape_of(other, allocate, deallocate), name};
  }
  template <class T2, int D2>
  static Buffer make_with_shape_of(const Buffer<T2, D2> &other, void *(*allocate)(size_t) = nullptr,
                                   void (*deallocate)(void *) = nullptr, const std::string &name = "") {
    return make_with_shape_of(*other.get(), allocate, deallocate, name);
  }

  bool defined() const { return contents_ != nullptr; }
  void reset() { contents_.reset(); }
  template <class T2, int D2>
  bool same_as(const Buffer<T2, D2> &other) const {
    return contents_ == other.contents_;
  }
  const std::string &name() const { return contents().name; }
  void set_name(const std::string &name) { contents().name = name; }
  Type type() const { return get()->type(); }

  /// Where the kernels of a Func that reads this Buffer find it: Global or Constant.
  Buffer &store_in(MemoryType memory) {
    detail::store_buffer_in(contents(), memory);
    return *this;
  }
  /// Promises such Funcs that it is not written once they have been compiled, so that it is copied only once.
  Buffer &set_immutable(bool is_immutable = true) {
    contents().is_immutable = is_immutable;
    return *this;
  }

  /// The Runtime::Buffer inside. All of those have one layout, and the type was checked on the way in.
  Data *get() { return reinterpret_cast<Data *>(&contents().data); }
  const Data *get() const { return reinterpret_cast<const Data *>(&contents().data); }

  template <class T2, int D2>
  static bool can_convert_from(const Buffer<T2, D2> &other) {
    return !other.defined() || Data::can_convert_from(*other.get());
  }
  template <class T2, int D2 = Dims>
  Buffer<T2, D2> as() const {
    return *this;
  }

  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define SYLVITE_FORWARD(method)                                                                                        \
  template <class... Args>                                                                                             \
  decltype(auto) method(Args &&...args) {                                                                              \
    return get()->method(detail::for_runtime(std::forward<Args>(args))...);                                            \
  }                                                                                                                    \
  template <class... Args>                                                                                             \
  decltype(auto) method(Args &&...args) const {                                                                        \
    return get()->method(detail::for_runtime(std::forward<Args>(args))...);                                            \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  SYLVITE_FORWARD(raw_buffer)
  SYLVITE_FORWARD(dimensions)
  SYLVITE_FORWARD(dim)
  SYLVITE_FORWARD(min)
  SYLVITE_FORWARD(extent)
  SYLVITE_FORWARD(stride)
  SYLVITE_FORWARD(width)
  SYLVITE_FORWARD(height)
  SYLVITE_FORWARD(channels)
  SYLVITE_FORWARD(left)
  SYLVITE_FORWARD(right)
  SYLVITE_FORWARD(top)
  SYLVITE_FORWARD(bottom)
  SYLVITE_FORWARD(number_of_elements)
  SYLVITE_FORWARD(size_in_bytes)
  SYLVITE_FORWARD(is_bounds_query)
  SYLVITE_FORWARD(contains)
  SYLVITE_FORWARD(data)
  SYLVITE_FORWARD(begin)
  SYLVITE_FORWARD(end)
  SYLVITE_FORWARD(all_equal)
  SYLVITE_FORWARD(crop)
  SYLVITE_FORWARD(cropped)
  SYLVITE_FORWARD(translate)
  SYLVITE_FORWARD(translated)
  SYLVITE_FORWARD(transpose)
  SYLVITE_FORWARD(transposed)
  SYLVITE_FORWARD(set_min)
  SYLVITE_FORWARD(slice)
  SYLVITE_FORWARD(sliced)
  SYLVITE_FORWARD(embed)
  SYLVITE_FORWARD(embedded)
  SYLVITE_FORWARD(add_dimension)
  SYLVITE_FORWARD(add_dimension_with_stride)
  SYLVITE_FORWARD(allocate)
  SYLVITE_FORWARD(deallocate)
  SYLVITE_FORWARD(owns_host_memory)
  SYLVITE_FORWARD(host_dirty)
  SYLVITE_FORWARD(device_dirty)
  SYLVITE_FORWARD(set_host_dirty)
  SYLVITE_FORWARD(set_device_dirty)
  SYLVITE_FORWARD(has_device_allocation)
  SYLVITE_FORWARD(keep_on_device)
  SYLVITE_FORWARD(copy_to_host)
  SYLVITE_FORWARD(device_sync)
  SYLVITE_FORWARD(device_free)
  SYLVITE_FORWARD(device_deallocate)
  SYLVITE_FORWARD(device_detach_native)
#undef SYLVITE_FORWARD

  // A braced list cannot pass through a template.
  bool contains(const std::vector<int> &position) const { return get()->contains(position); }
  void crop(const Rectangle &mins_and_extents) { get()->crop(mins_and_extents); }
  Data cropped(const Rectangle &mins_and_extents) const { return get()->cropped(mins_and_extents); }
  void translate(const std::vector<int> &deltas) { get()->translate(deltas); }
  Data translated(const std::vector<int> &deltas) const { return get()->translated(deltas); }
  void transpose(const std::vector<int> &order) { get()->transpose(order); }
  Data transposed(const std::vector<int> &order) const { return get()->transposed(order); }
  void set_min(const std::vector<int> &mins) { get()->set_min(mins); }

  Buffer<std::remove_const_t<T>, Dims> copy() const { return get()->copy(); }
  template <class T2, int D2>
  void copy_from(const Buffer<T2, D2> &source) {
    get()->copy_from(*source.get());
  }
  void copy_from(const Runtime::BufferBase &source) { get()->copy_from(source); }

  template <class Value>
  Buffer &fill(Value &&value) {
    get()->fill(std::forward<Value>(value));
    return *this;
  }
  template <class... Args>
  Buffer &for_each_value(Args &&...args) {
    get()->for_each_value(std::forward<Args>(args)...);
    return *this;
  }
  template <class... Args>
  const Buffer &for_each_value(Args &&...args) const {
    get()->for_each_value(std::forward<Args>(args)...);
    return *this;
  }
  template <class Function>
  Buffer &for_each_element(Function &&function) {
    get()->for_each_element(std::forward<Function>(function));
    return *this;
  }
  template <class Function>
  const Buffer &for_each_element(Function &&function) const {
    get()->for_each_element(std::forward<Function>(function));
    return *this;
  }

  // CUDA is the only device, so the Target chooses nothing.
  int copy_to_device() { return get()->copy_to_device(); }
  int copy_to_device(const Target & /*target*/, JITUserContext *context = nullptr) {
    return get()->copy_to_device(nullptr, detail::DeviceCall(context));
  }
  int copy_to_device(DeviceAPI device) {
    detail::check_device(device);
    return copy_to_device();
  }
  int copy_to_device(DeviceAPI device, const Target &target, JITUserContext *context = nullptr) {
    detail::check_device(device);
    return copy_to_device(target, context);
  }
  int device_malloc() { return get()->device_malloc(); }
  int device_malloc(const Target & /*target*/, JITUserContext *context = nullptr) {
    return get()->device_malloc(nullptr, detail::DeviceCall(context));
  }
  int device_malloc(DeviceAPI device) {
    detail::check_device(device);
    return device_malloc();
  }
  int device_malloc(DeviceAPI device, const Target &target, JITUserContext *context = nullptr) {
    detail::check_device(device);
    return device_malloc(target, context);
  }
  int device_wrap_native(DeviceAPI device, uint64_t pointer) {
    detail::check_device(device);
    return get()->device_wrap_native(nullptr, pointer);
  }
  int device_wrap_native(DeviceAPI device, uint64_t pointer, const Target & /*target*/,
                         JITUserContext *context = nullptr) {
    detail::check_device(device);
    return get()->device_wrap_native(nullptr, pointer, detail::DeviceCall(context));
  }

  /// With integers, an element.
  template <Runtime::detail::Integer... Ints>
  decltype(auto) operator()(Ints... position) {
    return (*get())(position...);
  }
  template <Runtime::detail::Integer... Ints>
  decltype(auto) operator()(Ints... position) const {
    return (*get())(position...);
  }
  decltype(auto) operator()(const int *position) { return (*get())(position); }
  decltype(auto) operator()(const int *position) const { return (*get())(position); }

  /// With Exprs, a read of the Buffer as it will be when the pipeline runs.
  template <detail::ExprLike... Args>
    requires(!(Runtime::detail::Integer<Args> && ...))
  Expr operator()(Args &&...coordinates) const {
    return detail::read_buffer(contents_, detail::to_exprs(std::forward<Args>(coordinates)...));
  }
  Expr operator()(const std::vector<Expr> &coordinates) const { return detail::read_buffer(contents_, coordinates); }
  Expr operator()(const std::vector<Var> &coordinates) const {
    return detail::read_buffer(contents_, {coordinates.begin(), coordinates.end()});
  }

private:
  static Type static_type() {
    static_assert(has_static_halide_type, "A Buffer<void> needs its element type as the first argument");
    return type_of<T>();
  }

  template <class... Args>
  static std::vector<int> sizes_in(const Args &...args) {
    std::vector<int> sizes;
    const auto take = [&sizes]<class Arg>(const Arg &arg) {
      if constexpr (!detail::Name<Arg>) {
        sizes.push_back(static_cast<int>(arg));
      }
    };
    (take(args), ...);
    return sizes;
  }

  template <class... Args>
  static std::string name_in(const Args &...args) {
    std::string name;
    [[maybe_unused]] const auto take = [&name]<class Arg>(const Arg &arg) {
      if constexpr (detail::Name<Arg>) {
        name = arg;
      }
    };
    (take(args), ...);
    return name;
  }

  detail::BufferContents &contents() const {
    if (!contents_) [[unlikely]] {
      detail::throw_undefined_buffer();
    }
    return *contents_;
  }

  std::shared_ptr<detail::BufferContents> contents_;
};

/// One Buffer for each tuple element of each output.
class Realization {
public:
  explicit Realization(const Buffer<> &buffer) : buffers_{buffer} {}
  explicit Realization(std::vector<Buffer<>> buffers) : buffers_(std::move(buffers)) {}
  explicit Realization(std::initializer_list<Buffer<>> buffers) : buffers_(buffers) {}

  size_t size() const { return buffers_.size(); }
  const Buffer<> &operator[](size_t index) const;
  Buffer<> &operator[](size_t index);

  /// For a Realization of one Buffer.
  template <class T, int Dims>
  operator Buffer<T, Dims>() const {
    return only();
  }

  int device_sync(const sylvite_context_t *context = nullptr) const;
  template <class Context>
    requires std::is_base_of_v<JITUserContext, Context>
  int device_sync(Context *context) const {
    return device_sync(detail::DeviceCall(context));
  }

private:
  const Buffer<> &only() const;

  std::vector<Buffer<>> buffers_;
};

} // namespace sylvite
