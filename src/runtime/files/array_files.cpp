// The files of arrays that `debug_to_file` and `save_image` write. Each is a header and then the elements,
// little-endian, dimension 0 innermost.
#include <algorithm>
#include <array>
#include <filesystem>

#include "runtime/buffer/host_elements.h"
#include "runtime/call/call.h"
#include "runtime/files/stored_types.h"
#include "runtime/files/write_files.h"

namespace sylvite::runtime {
namespace {

template <class Number, class... Values>
std::string little_endian(Values... values) {
  const Number numbers[] = {static_cast<Number>(values)...};
  return {reinterpret_cast<const char *>(numbers), sizeof numbers};
}

/// The first extents, with any further ones multiplied into the last.
template <int Count>
std::array<int64_t, Count> leading_extents(const sylvite_buffer_t &buffer) {
  std::array<int64_t, Count> extents;
  extents.fill(1);
  for (int d = 0; d < buffer.dimensions; d++) {
    extents[std::min(d, Count - 1)] *= buffer.dim[d].extent;
  }
  return extents;
}

std::string as_raw(const sylvite_buffer_t &buffer, const StoredType &stored, const std::string &elements) {
  const auto extents = leading_extents<4>(buffer);
  return little_endian<int32_t>(extents[0], extents[1], extents[2], extents[3], stored.raw) + elements;
}

std::string as_npy(const sylvite_buffer_t &buffer, const std::string &elements) {
  std::string shape;
  for (int d = buffer.dimensions; d-- > 0;) {
    shape += format("%d,", buffer.dim[d].extent);
  }
  const char kind = buffer.type.bits == 1 ? 'b' : "iuf"[buffer.type.code];
  std::string header =
      format("{'descr': '<%c%d', 'fortran_order': False, 'shape': (%s)}", kind, buffer.type.bytes(), shape.c_str());
  constexpr size_t before_header = 10;
  header.append(63 - (before_header + header.size()) % 64, ' ') += '\n';
  return std::string("\x93NUMPY\x01\x00", 8) + little_endian<uint16_t>(header.size()) + header + elements;
}

/// MATLAB's level 5 format, with one matrix that is named after the file.
std::string as_mat(const sylvite_buffer_t &buffer, const StoredType &stored, const std::string &elements,
                   std::string name) {
  enum : uint8_t { Int8 = 1, Int32 = 5, UInt32 = 6, Matrix = 14 };
  const auto part = [](int kind, const std::string &bytes) {
    return little_endian<uint32_t>(kind, bytes.size()) + bytes + std::string(-bytes.size() % 8, '\0');
  };
  std::string extents;
  for (int d = 0; d < std::max(buffer.dimensions, 2); d++) {
    extents += little_endian<int32_t>(d < buffer.dimensions ? buffer.dim[d].extent : 1);
  }
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  name.insert(0, !name.empty() && std::isalpha(name[0]) != 0 ? "" : "v");
  std::string header = "MATLAB 5.0 MAT-file";
  header.resize(124, ' ');
  return header + little_endian<uint16_t>(0x0100, 'M' << 8 | 'I') +
         part(Matrix, part(UInt32, little_endian<uint32_t>(stored.mat_class, 0)) + part(Int32, extents) +
                          part(Int8, name) + part(stored.mat_storage, elements));
}

/// A grey page for each plane.
std::string as_tiff(const sylvite_buffer_t &buffer, const std::string &elements) {
  const auto [width, height, pages] = leading_extents<3>(buffer);
  const int64_t page_bytes = width * height * buffer.type.bytes();
  const int sample_format = buffer.type.code == sylvite_type_uint ? 1 : buffer.type.code == sylvite_type_int ? 2 : 3;
  constexpr int header_bytes = 8, tag_count = 9, directory_bytes = 2 + 12 * tag_count + 4;
  const auto tag = [](int code, bool is_long, int64_t value) {
    return little_endian<uint16_t>(code, is_long ? 4 : 3) + little_endian<uint32_t>(1, value);
  };
  enum : uint16_t {
    Width = 256,
    Height,
    Bits,
    Compression,
    Photometric = 262,
    Offset = 273,
    Rows = 278,
    Bytes,
    Format = 339
  };
  std::string file = "II" + little_endian<uint16_t>(42) + little_endian<uint32_t>(header_bytes);
  for (int64_t page = 0; page < pages; page++) {
    file += little_endian<uint16_t>(tag_count) + tag(Width, true, width) + tag(Height, true, height) +
            tag(Bits, false, int64_t{8} * buffer.type.bytes()) + tag(Compression, false, 1) +
            tag(Photometric, false, 1) + tag(Offset, true, header_bytes + pages * directory_bytes + page * page_bytes) +
            tag(Rows, true, height) + tag(Bytes, true, page_bytes) + tag(Format, false, sample_format) +
            little_endian<uint32_t>(page + 1 < pages ? header_bytes + (page + 1) * directory_bytes : 0);
  }
  return file + elements;
}

std::string array_file(const std::filesystem::path &path, const sylvite_buffer_t &buffer) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool is_tiff = extension == ".tif" || extension == ".tiff", is_npy = extension == ".npy";
  const StoredType *stored = std::ranges::find(stored_types, buffer.type, &StoredType::type);
  if (stored == std::end(stored_types) || (stored->raw < 0 && !is_tiff && !is_npy)) {
    fail(sylvite_error_code_debug_to_file_failed,
         "The format of %s cannot hold values of type %s. Cast them to float32.", path.c_str(),
         type_name(buffer.type).c_str());
  }
  const std::string elements = packed_bytes(buffer);
  if ((is_tiff || extension == ".mat") && elements.size() > INT32_MAX) {
    fail(sylvite_error_code_debug_to_file_failed, "The format of %s cannot hold %zu bytes. Use .npy.", path.c_str(),
         elements.size());
  }
  return is_npy                ? as_npy(buffer, elements)
         : is_tiff             ? as_tiff(buffer, elements)
         : extension == ".mat" ? as_mat(buffer, *stored, elements, path.stem())
                               : as_raw(buffer, *stored, elements);
}

} // namespace
} // namespace sylvite::runtime

int sylvite_rt_write_array(sylvite_rt_call * /*call*/, const char *path, const sylvite_buffer_t *buffer) {
  using namespace sylvite::runtime;
  return guarded([&] {
    const std::string bytes = array_file(path, *buffer);
    if (const auto failure = write_files({{path, bytes}})) {
      fail(sylvite_error_code_debug_to_file_failed, "The file %s cannot be written. %s.", path,
           failure->reason.c_str());
    }
  });
}
