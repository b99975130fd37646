// Runtime::Buffer: a reference-counted array that keeps its host and device copies coherent. It needs no compiler.
#pragma once

#include "sylvite/errors.h"
#include "sylvite/float16.h"
#include "sylvite/runtime/buffer_base.h"

#include <algorithm>
#include <cassert>
#include <type_traits>
#include <utility>
#include <vector>

namespace sylvite::Runtime {

inline constexpr int AnyDims = -1;

namespace detail {

template <typename T>
concept Integer = std::is_convertible_v<T, int> && !std::is_floating_point_v<std::remove_cvref_t<T>>;

/// How many ints a function takes, or -1 if it takes none of 0 to 16.
template <typename Function, typename... Ints>
constexpr int int_arity() {
  if constexpr (std::is_invocable_v<Function &, Ints...>) {
    return sizeof...(Ints);
  } else if constexpr (sizeof...(Ints) < 16) {
    return int_arity<Function, Ints..., int>();
  } else {
    return -1;
  }
}

template <typename Array, size_t... Indices>
std::vector<int> array_sizes(std::index_sequence<Indices...> /*unused*/) {
  return {static_cast<int>(std::extent_v<Array, sizeof...(Indices) - 1 - Indices>)...};
}

} // namespace detail

/// T is the element type, or void if only known at run time; it may be const. Dimension 0 is innermost by default.
/// Reading on the host copies newer device data back, and writing there makes the next GPU call upload.
template <typename T = void, int Dims = AnyDims>
class Buffer : public BufferBase {
  template <typename, int>
  friend class Buffer;

  static constexpr bool is_const = std::is_const_v<T>;
  template <typename U>
  using ConstLikeT = std::conditional_t<is_const, const U, U>;
  using Element = std::conditional_t<std::is_void_v<T>, ConstLikeT<uint8_t>, T>;
  using Mutable = Buffer<std::remove_const_t<T>, Dims>;
  using Sliced = Buffer<T, Dims == AnyDims ? AnyDims : Dims - 1>;
  using Embedded = Buffer<T, Dims == AnyDims ? AnyDims : Dims + 1>;

  template <typename T2, int D2>
  static constexpr bool may_convert_from =
      (is_const || !std::is_const_v<T2>) && (Dims == AnyDims || D2 == AnyDims || Dims == D2) &&
      (std::is_void_v<T> || std::is_void_v<T2> || std::is_same_v<const T, const T2>);

public:
  using ElemType = T;
  static constexpr bool has_static_halide_type = !std::is_void_v<T>;
  static constexpr bool has_static_dimensions = Dims != AnyDims;
  static constexpr sylvite_type_t static_halide_type() { return sylvite_type_of<Element>(); }
  static constexpr int static_dimensions() { return Dims; }

  Buffer() : BufferBase(static_halide_type(), has_static_dimensions ? Dims : 0) {}

  // These allocate uninitialized host memory.
  template <detail::Integer... Ints>
  Buffer(sylvite_type_t type, int first, Ints... rest) : Buffer(type, sizes_of(first, rest...)) {}
  explicit Buffer(int size) : Buffer(sizes_of(size)) {}
  template <detail::Integer... Ints>
  Buffer(int first, int second, Ints... rest) : Buffer(sizes_of(first, second, rest...)) {}
  explicit Buffer(const std::vector<int> &sizes) : Buffer(known_type(), sizes) {}
  Buffer(const std::vector<int> &sizes, const std::vector<int> &storage_order)
      : Buffer(known_type(), sizes, storage_order) {}
  Buffer(sylvite_type_t type, const std::vector<int> &sizes, const std::vector<int> &storage_order = {})
      : Buffer(type, nullptr, dense_shape(sizes, storage_order)) {
    allocate();
  }

  // These wrap memory of yours, which must outlive the buffer. A null pointer makes a bounds query.
  template <typename Row, size_t N>
  explicit Buffer(Row (&array)[N])
      : Buffer(sylvite_type_of<std::remove_all_extents_t<Row>>(), array,
               detail::array_sizes<Row[N]>(std::make_index_sequence<std::rank_v<Row> + 1>())) {}
  template <detail::Integer... Ints>
  explicit Buffer(T *data, int first, Ints... rest) : Buffer(known_type(), data, sizes_of(first, rest...)) {}
  template <detail::Integer... Ints>
  explicit Buffer(sylvite_type_t type, ConstLikeT<void> *data, int first, Ints... rest)
      : Buffer(type, data, sizes_of(first, rest...)) {}
  explicit Buffer(T *data, const std::vector<int> &sizes) : Buffer(known_type(), data, sizes) {}
  explicit Buffer(sylvite_type_t type, ConstLikeT<void> *data, const std::vector<int> &sizes)
      : Buffer(type, data, dense_shape(sizes)) {}
  explicit Buffer(T *data, const std::vector<sylvite_dimension_t> &shape) : Buffer(known_type(), data, shape) {}
  explicit Buffer(sylvite_type_t type, ConstLikeT<void> *data, const std::vector<sylvite_dimension_t> &shape)
      : Buffer(type, data, static_cast<int>(shape.size()), shape.data()) {}
  explicit Buffer(T *data, int dimensions, const sylvite_dimension_t *shape)
      : Buffer(known_type(), data, dimensions, shape) {}
  explicit Buffer(sylvite_type_t type, ConstLikeT<void> *data, int dimensions, const sylvite_dimension_t *shape)
      : BufferBase(type, data, dimensions, shape) {
    assert_can_convert_from(*this);
  }

  /// Shares the memory of another Buffer's descriptor. Wraps that of a bare one, starting from its flags.
  explicit Buffer(const sylvite_buffer_t &descriptor) : BufferBase(descriptor) { assert_can_convert_from(*this); }

  /// Shares memory. What the template arguments leave open is checked at run time.
  template <typename T2, int D2>
    requires may_convert_from<T2, D2>
  Buffer(const Buffer<T2, D2> &other) : BufferBase(other) {
    assert_can_convert_from(*this);
  }
  template <typename T2, int D2>
    requires may_convert_from<T2, D2>
  Buffer &operator=(const Buffer<T2, D2> &other) {
    assert_can_convert_from(other);
    BufferBase::operator=(other);
    return *this;
  }

  /// This same object, for a function that takes a reference to a Buffer of const or untyped elements.
  template <typename T2, int D2>
    requires(!std::is_same_v<T2, T> && (D2 == Dims || D2 == AnyDims) && (std::is_const_v<T2> || !is_const) &&
             (std::is_void_v<T2> || std::is_same_v<T2, const T>))
  operator Buffer<T2, D2> &() & {
    return as<T2, D2>();
  }

  static Buffer make_scalar() { return make_scalar(known_type()); }
  static Buffer make_scalar(sylvite_type_t type) { return Buffer(type, std::vector<int>()); }
  static Buffer make_scalar(T *data) { return Buffer(data, std::vector<int>()); }

  /// An image whose channels, dimension 2, are innermost.
  static Buffer make_interleaved(int width, int height, int channels) {
    return make_interleaved(known_type(), width, height, channels);
  }
  static Buffer make_interleaved(sylvite_type_t type, int width, int height, int channels) {
    return Buffer(type, sizes_of(width, height, channels), sizes_of(2, 0, 1));
  }
  static Buffer make_interleaved(T *data, int width, int height, int channels) {
    return make_interleaved(known_type(), data, width, height, channels);
  }
  static Buffer make_interleaved(sylvite_type_t type, T *data, int width, int height, int channels) {
    return Buffer(type, data, dense_shape({width, height, channels}, {2, 0, 1}));
  }

  /// A new dense buffer with the bounds and storage order of `other`.
  template <typename T2, int D2>
  static Buffer make_with_shape_of(const Buffer<T2, D2> &other, AllocateFunction allocate_function = nullptr,
                                   DeallocateFunction deallocate_function = nullptr) {
    Buffer result(has_static_halide_type ? static_halide_type() : other.type(), nullptr, other.packed_shape());
    result.allocate(allocate_function, deallocate_function);
    return result;
  }

  void reset() { *this = Buffer(); }

  static bool can_convert_from(const BufferBase &other) {
    return (!has_static_halide_type || other.type() == static_halide_type()) &&
           (!has_static_dimensions || other.dimensions() == Dims);
  }
  template <typename T2, int D2>
  static void assert_can_convert_from(const Buffer<T2, D2> &other) {
    constexpr sylvite_type_t expected = static_halide_type();
    other.check_is(has_static_halide_type ? &expected : nullptr, Dims);
  }

  /// This same object under other template arguments, checked at run time. All Buffers have one layout.
  template <typename T2, int D2 = Dims>
  Buffer<T2, D2> &as() & {
    Buffer<T2, D2>::assert_can_convert_from(*this);
    return *reinterpret_cast<Buffer<T2, D2> *>(this);
  }
  template <typename T2, int D2 = Dims>
  const Buffer<T2, D2> &as() const & {
    return const_cast<Buffer *>(this)->template as<T2, D2>();
  }
  template <typename T2, int D2 = Dims>
  Buffer<T2, D2> as() && {
    return std::move(this->template as<T2, D2>());
  }
  Buffer<const T, Dims> &as_const() & { return as<const T>(); }
  const Buffer<const T, Dims> &as_const() const & { return as<const T>(); }
  Buffer<const T, Dims> as_const() && { return as<const T>(); }
  Buffer alias() const { return *this; }

  // Deep copies, densely packed.
  Mutable copy(AllocateFunction allocate_function = nullptr, DeallocateFunction deallocate_function = nullptr) const {
    return copy_in_order({}, allocate_function, deallocate_function);
  }
  Mutable copy_to_interleaved(AllocateFunction allocate_function = nullptr,
                              DeallocateFunction deallocate_function = nullptr) const {
    return copy_in_order({2, 0, 1}, allocate_function, deallocate_function);
  }
  Mutable copy_to_planar(AllocateFunction allocate_function = nullptr,
                         DeallocateFunction deallocate_function = nullptr) const {
    std::vector<int> order(dimensions());
    for (int d = 0; d < dimensions(); d++) {
      order[d] = d;
    }
    return copy_in_order(order, allocate_function, deallocate_function);
  }

  /// Copies the elements whose coordinates both buffers have.
  void copy_from(const BufferBase &source) {
    static_assert(!is_const, "Cannot copy into a Buffer of const elements");
    copy_overlap_from(source);
  }

  // New views of the same memory.
  Buffer cropped(int d, int min, int extent) const {
    return view([&](Buffer &result) { result.crop(d, min, extent); });
  }
  Buffer cropped(const std::vector<std::pair<int, int>> &mins_and_extents) const {
    return view([&](Buffer &result) { result.crop(mins_and_extents); });
  }
  Buffer translated(int d, int delta) const {
    return view([&](Buffer &result) { result.translate(d, delta); });
  }
  Buffer translated(const std::vector<int> &deltas) const {
    return view([&](Buffer &result) { result.translate(deltas); });
  }
  Buffer transposed(int d1, int d2) const {
    return view([&](Buffer &result) { result.transpose(d1, d2); });
  }
  Buffer transposed(const std::vector<int> &order) const {
    return view([&](Buffer &result) { result.transpose(order); });
  }
  Sliced sliced(int d, int position) const {
    Buffer<T> result = *this;
    result.slice(d, position);
    return result;
  }
  Sliced sliced(int d) const { return sliced(d, min(d)); }
  Embedded embedded(int d, int position = 0) const {
    Buffer<T> result = *this;
    result.embed(d, position);
    return result;
  }

  /// Removes dimension d, keeping the elements at `position`.
  void slice(int d, int position) {
    static_assert(!has_static_dimensions, "This would change the number of dimensions: use sliced()");
    remove_dimension(d, position);
  }
  void slice(int d) { slice(d, min(d)); }
  /// Inserts a dimension d whose only coordinate is `position`.
  void embed(int d, int position = 0) {
    static_assert(!has_static_dimensions, "This would change the number of dimensions: use embedded()");
    insert_dimension(d, position);
  }
  void add_dimension() { embed(dimensions()); }
  void add_dimension_with_stride(int stride) {
    add_dimension();
    raw_.dim[dimensions() - 1].stride = stride;
  }

  /// The element at the min coordinates. From now on a GPU call that writes the buffer copies it back before it
  /// returns, and unless T is const one that reads it uploads it. keep_on_device() ends both.
  T *data() const { return reinterpret_cast<T *>(expose_host(!is_const)); }
  /// The lowest address, and one past the highest. These expose the memory as data() does.
  T *begin() const { return reinterpret_cast<T *>(expose_host(!is_const) + raw_.begin_offset() * type().bytes()); }
  T *end() const { return reinterpret_cast<T *>(expose_host(!is_const) + raw_.end_offset() * type().bytes()); }

  /// Coordinates are not checked. Missing ones are at their min, and any past the last dimension must be 0.
  /// Do not keep the reference across a GPU call.
  template <detail::Integer... Ints>
  const Element &operator()(Ints... position) const {
    before_host_read();
    return element(position...);
  }
  template <detail::Integer... Ints>
  Element &operator()(Ints... position) {
    before_access();
    return element(position...);
  }
  const Element &operator()(const int *position) const {
    before_host_read();
    return *reinterpret_cast<const Element *>(raw_.address_of(position));
  }
  Element &operator()(const int *position) {
    before_access();
    return *reinterpret_cast<Element *>(raw_.address_of(position));
  }

  Buffer &fill(std::remove_const_t<Element> value) {
    static_assert(has_static_halide_type && !is_const, "fill() needs a Buffer of known, mutable elements");
    fill_with(&value);
    return *this;
  }
  /// Sets each element to function(x, y, ...), which may take fewer coordinates than there are dimensions.
  template <typename Function>
    requires(detail::int_arity<Function>() >= 0 || std::is_invocable_v<Function &, const int *>)
  Buffer &fill(Function &&function) {
    visit_positions(
        function, [&](const int *position, auto... arguments) { (*this)(position) = function(arguments...); }, true);
    return *this;
  }

  bool all_equal(std::remove_const_t<Element> value) const {
    bool equal = true;
    for_each_value([&](const Element &element) { equal = equal && element == value; });
    return equal;
  }

  /// Calls function(element, others' elements...) in storage order. All the buffers must have the same bounds.
  template <typename Function, typename... Others>
  Buffer &for_each_value(Function &&function, Others &&...others) {
    visit_values(function, std::index_sequence_for<Buffer, Others...>(), *this, others...);
    return *this;
  }
  template <typename Function, typename... Others>
  const Buffer &for_each_value(Function &&function, Others &&...others) const {
    visit_values(function, std::index_sequence_for<Buffer, Others...>(), *this, others...);
    return *this;
  }

  /// Calls function(x, y, ...) over as many dimensions as it takes, or function(const int *position) over all.
  template <typename Function>
  const Buffer &for_each_element(Function &&function) const {
    visit_positions(function, [&](const int *, auto... arguments) { function(arguments...); }, false);
    return *this;
  }
  template <typename Function>
  Buffer &for_each_element(Function &&function) {
    std::as_const(*this).for_each_element(function);
    return *this;
  }

private:
  static constexpr sylvite_type_t known_type() {
    static_assert(has_static_halide_type, "A Buffer<void> needs its element type as the first argument");
    return static_halide_type();
  }

  template <typename... Ints>
  static std::vector<int> sizes_of(Ints... sizes) {
    return {static_cast<int>(sizes)...};
  }

  template <typename Change>
  Buffer view(const Change &change) const {
    Buffer result = *this;
    change(result);
    return result;
  }

  Mutable copy_in_order(const std::vector<int> &storage_order, AllocateFunction allocate_function,
                        DeallocateFunction deallocate_function) const {
    Mutable result(type(), nullptr, packed_shape(storage_order));
    result.allocate(allocate_function, deallocate_function);
    result.copy_from(*this);
    return result;
  }

  void before_access() const {
    if constexpr (is_const) {
      before_host_read();
    } else {
      before_host_write();
    }
  }

  template <typename... Ints>
  Element &element(Ints... position) const {
    static_assert(has_static_halide_type, "A Buffer<void> has no elements to access: use as<T>()");
    static_assert(!has_static_dimensions || static_cast<int>(sizeof...(Ints)) <= Dims, "Too many coordinates");
    if (static_cast<int>(sizeof...(Ints)) > dimensions()) [[unlikely]] {
      const int all[] = {static_cast<int>(position)..., 0};
      assert(std::all_of(all + dimensions(), std::end(all), [](int surplus) { return surplus == 0; }));
      return *reinterpret_cast<Element *>(raw_.address_of(all));
    }
    [[maybe_unused]] const sylvite_dimension_t *dimension = raw_.dim;
    ptrdiff_t offset = 0;
    ((offset += static_cast<ptrdiff_t>(static_cast<int>(position) - dimension->min) * dimension->stride, dimension++),
     ...);
    return reinterpret_cast<Element *>(raw_.host)[offset];
  }

  // Anything that converts to a Runtime::Buffer through get(), as sylvite::Buffer does, may be visited too.
  template <typename Other>
  static auto &runtime_buffer(Other &other) {
    if constexpr (std::is_base_of_v<BufferBase, Other>) {
      return other;
    } else {
      return *other.get();
    }
  }

  template <typename Other>
  using ElementOf = typename std::remove_cvref_t<Other>::ElemType;

  /// Whether a function can change argument `Index`. A generic lambda is assumed to, since probing it may not compile.
  template <size_t Index, typename Function, typename... Buffers, size_t... Indices>
  static constexpr bool may_write(std::index_sequence<Indices...> /*unused*/) {
    if constexpr (requires { &Function::operator(); }) {
      return !std::is_invocable_v<
          Function &, std::conditional_t<Indices == Index, const ElementOf<Buffers>, ElementOf<Buffers>> &...>;
    } else {
      return true;
    }
  }

  template <typename Function, size_t... Indices, typename... Buffers>
  static void visit_values(Function &function, std::index_sequence<Indices...> indices, Buffers &...buffers) {
    static_assert((!std::is_void_v<ElementOf<Buffers>> && ...), "A Buffer<void> has no elements to visit: use as<T>()");
    ((!std::is_const_v<ElementOf<Buffers>> && may_write<Indices, Function, Buffers...>(indices)
          ? runtime_buffer(buffers).before_host_write()
          : runtime_buffer(buffers).before_host_read()),
     ...);
    auto visit_run = [&function](uint8_t *const *starts, const int64_t *strides, int64_t length) {
      auto loop = [&](ElementOf<Buffers> *...first) {
        if (((strides[Indices] == 1) && ...)) {
          for (int64_t i = 0; i < length; i++) {
            function(first[i]...);
          }
        } else {
          for (int64_t i = 0; i < length; i++) {
            function(first[i * strides[Indices]]...);
          }
        }
      };
      loop(reinterpret_cast<ElementOf<Buffers> *>(starts[Indices])...);
    };
    const BufferBase *const bases[] = {&runtime_buffer(buffers)...};
    for_each_run(bases, sizeof...(Buffers), &call_closure<decltype(visit_run)>, &visit_run);
  }

  /// Calls visit(position, the arguments that `Function` takes...) at each position.
  template <typename Function, typename Visit>
  void visit_positions(Function & /*function*/, const Visit &visit, bool needs_all_dimensions) const {
    constexpr int arity = detail::int_arity<Function>();
    auto visit_row = [&visit](int *position, int length) {
      for (int i = 0; i < length; i++, position[0]++) {
        if constexpr (arity < 0) {
          visit(position, static_cast<const int *>(position));
        } else {
          [&]<size_t... Indices>(std::index_sequence<Indices...>) {
            visit(position, position[Indices]...);
          }(std::make_index_sequence<arity>());
        }
      }
    };
    const int rank = arity < 0 ? dimensions() : needs_all_dimensions ? std::max(arity, dimensions()) : arity;
    for_each_row(rank, &call_closure<decltype(visit_row)>, &visit_row);
  }

  template <typename Closure, typename... Arguments>
  static void call_closure(void *closure, Arguments... arguments) {
    (*static_cast<Closure *>(closure))(arguments...);
  }
};

} // namespace sylvite::Runtime
