// GPU code of your own, whose functions a Func can call with `call_extern` or SYLVITE_EXTERN.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace sylvite {

/// One input of the linker. It holds a copy of the bytes, and tells their kind from their contents.
class DeviceCode {
public:
  enum class Kind {
    PTX,
    Cubin,
    Fatbin,
    /// A host object file with relocatable device code in it, from `nvcc -dc`.
    Object,
    /// An archive of those.
    Library,
    /// LLVM bitcode or its text form, whose functions are inlined.
    Bitcode,
  };

  /// These throw CompileError if the code cannot be read, or is of none of those kinds.
  static DeviceCode from_file(const std::string &path);
  static DeviceCode from_memory(std::string bytes, const std::string &name);
  /// Takes a linker's arguments: paths of files, `-Lfolder`, and `-lname` for libname.a in one of those folders.
  static std::vector<DeviceCode> from_flags(const std::vector<std::string> &flags);

  Kind kind() const { return kind_; }
  /// The path of a file.
  const std::string &name() const { return name_; }
  const std::string &bytes() const { return *bytes_; }

private:
  DeviceCode() = default;

  Kind kind_ = Kind::PTX;
  std::string name_;
  std::shared_ptr<const std::string> bytes_;
};

} // namespace sylvite
