// Reads NumPy's .npy, MATLAB's level 5 .mat with one uncompressed matrix, and the .tmp of `debug_to_file`.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "image_io/codecs.h"
#include "runtime/files/stored_types.h"

namespace sylvite::image_io {
namespace {

using runtime::stored_types;
using runtime::StoredType;

/// Takes bytes off the front of a file, and never more than it has.
class Cursor {
public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}
  explicit Cursor(const Bytes &bytes) : rest_(reinterpret_cast<const char *>(bytes.data()), bytes.size()) {}

  std::string_view take(size_t count) {
    if (count > rest_.size()) {
      throw RuntimeError("the file is truncated.");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value); // NOLINT(bugprone-suspicious-stringview-data-usage)
    return value;
  }

  /// The extents start with the innermost.
  Runtime::Buffer<> array(sylvite_type_t type, const std::vector<int> &extents) {
    int64_t count = 1;
    for (const int extent : extents) {
      count *= std::max(extent, 1);
      if (extent < 0 || count > INT32_MAX) {
        throw RuntimeError("its shape is not one that a Buffer can have.");
      }
    }
    const std::string_view elements = take(std::ranges::count(extents, 0) > 0 ? 0 : count * type.bytes());
    Runtime::Buffer<> result(type, extents);
    std::ranges::transform(elements, result.raw_buffer()->host, [&](char byte) {
      return static_cast<uint8_t>(type.bits == 1 ? static_cast<char>(byte != 0) : byte);
    });
    return result;
  }

  bool is_at_end() const { return rest_.empty(); }

private:
  std::string_view rest_;
};

template <class Matches>
sylvite_type_t stored_type(const Matches &matches) {
  const StoredType *found = std::ranges::find_if(stored_types, matches);
  if (found == std::end(stored_types)) {
    throw RuntimeError("its elements are not little-endian integers or floats.");
  }
  return found->type;
}

/// What follows a key in the header of a .npy.
std::string_view value_in(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(" (\"'", header.find(':', header.find(key)) + 1);
  if (header.find(key) == std::string_view::npos || start == std::string_view::npos) {
    throw RuntimeError("its header is damaged.");
  }
  return header.substr(start);
}

/// One element of a .mat: its kind, and its bytes.
std::pair<int, std::string_view> next_part(Cursor &file) {
  const auto tag = file.number<uint32_t>();
  // A short one shares its word with its size.
  if (tag >> 16U != 0) {
    return {tag & 0xffffU, file.take(4).substr(0, tag >> 16U)};
  }
  const std::string_view bytes = file.take(file.number<uint32_t>());
  file.take(file.is_at_end() ? 0 : -bytes.size() % 8);
  return {tag, bytes};
}

} // namespace

Runtime::Buffer<> decode_npy(const Bytes &bytes) {
  Cursor file(bytes);
  const bool is_first_version = file.take(8)[6] == 1;
  const std::string_view header = file.take(is_first_version ? file.number<uint16_t>() : file.number<uint32_t>());
  const std::string_view type = value_in(header, "descr");
  std::vector<int> extents;
  for (std::string_view shape = value_in(header, "shape"); !shape.starts_with(')');) {
    const auto [end, error] = std::from_chars(shape.begin(), shape.end(), extents.emplace_back());
    if (error != std::errc()) {
      throw RuntimeError("its header is damaged.");
    }
    shape.remove_prefix(std::min(shape.find_first_not_of(", ", end - shape.begin()), shape.size()));
  }
  std::ranges::reverse(extents);
  const bool is_reversed = value_in(header, "fortran_order").starts_with("True");
  const auto matches = [&](const StoredType &stored) {
    const std::string name =
        (stored.type.bits == 1 ? 'b' : "iuf"[stored.type.code]) + std::to_string(stored.type.bytes());
    return (type[0] == '<' || type[0] == '|') && type.substr(1, type.find_first_of("'\"") - 1) == name;
  };
  Runtime::Buffer<> array =
      file.array(stored_type(matches), is_reversed ? std::vector(extents.rbegin(), extents.rend()) : extents);
  for (int d = 0; is_reversed && d < array.dimensions() / 2; d++) {
    array.transpose(d, array.dimensions() - 1 - d);
  }
  return is_reversed ? array.copy_to_planar() : array;
}

Runtime::Buffer<> decode_mat(const Bytes &bytes) {
  constexpr int matrix_kind = 14, complex_flag = 1 << 11;
  Cursor file(bytes);
  const bool is_little_endian = file.take(128).ends_with("IM");
  const auto [kind, contents] = next_part(file);
  if (!is_little_endian || kind != matrix_kind) {
    throw RuntimeError("it does not start with an uncompressed matrix. Save it with -v6.");
  }
  Cursor matrix(contents);
  const auto flags = Cursor(next_part(matrix).second).number<int32_t>();
  std::vector<int> extents;
  for (Cursor shape(next_part(matrix).second); !shape.is_at_end();) {
    extents.push_back(shape.number<int32_t>());
  }
  next_part(matrix); // Its name.
  const std::pair<int, std::string_view> elements = next_part(matrix);
  const auto matches = [&](const StoredType &stored) {
    return stored.mat_storage == elements.first && (flags & complex_flag) == 0;
  };
  return Cursor(elements.second).array(stored_type(matches), extents);
}

Runtime::Buffer<> decode_tmp(const Bytes &bytes) {
  Cursor file(bytes);
  std::vector<int> extents(4);
  std::ranges::generate(extents, [&] { return file.number<int32_t>(); });
  const auto code = file.number<int32_t>();
  return file.array(stored_type([&](const StoredType &stored) { return stored.raw == code && code >= 0; }), extents);
}

} // namespace sylvite::image_io
