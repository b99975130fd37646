#include "sylvite/device_code.h"

#include <algorithm>

#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FileSystem.h>

#include "compile/placement_files.h"
#include "compile/text_files.h"
#include "ir/support.h"

namespace sylvite {

namespace {

DeviceCode::Kind kind_of(llvm::StringRef bytes, const std::string &name) {
  using Kind = DeviceCode::Kind;
  if (bytes.starts_with("\177ELF") && bytes.size() >= sizeof(llvm::ELF::Elf64_Ehdr)) {
    const uint16_t machine = llvm::support::endian::read16le(bytes.data() + offsetof(llvm::ELF::Elf64_Ehdr, e_machine));
    return machine == llvm::ELF::EM_CUDA ? Kind::Cubin : Kind::Object;
  }
  if (bytes.starts_with("\x50\xed\x55\xba") && bytes.size() >= 16) {
    // The driver trusts the sizes in the header.
    const uint64_t header = llvm::support::endian::read16le(bytes.data() + 6);
    if (header > bytes.size() || llvm::support::endian::read64le(bytes.data() + 8) > bytes.size() - header) {
      ir::user_error("The fatbin ", name, " is cut short.");
    }
    return Kind::Fatbin;
  }
  if (bytes.starts_with("!<arch>\n")) {
    return Kind::Library;
  }
  if (bytes.contains(".version") && bytes.contains(".target") && !bytes.rtrim('\0').contains('\0')) {
    return Kind::PTX;
  }
  if (bytes.starts_with("BC\xc0\xde") || bytes.starts_with("\xde\xc0\x17\x0b") || bytes.contains("target triple")) {
    return Kind::Bitcode;
  }
  ir::user_error(name, " is not device code: it is not PTX, a cubin, a fatbin, an object file, a library or LLVM ",
                 "bitcode. Compile CUDA source first, as with nvcc -rdc=true -ptx.");
}

std::string find_library(const std::string &name, const std::vector<std::string> &folders) {
  for (const std::string &folder : folders) {
    if (std::string path = ir::concat(folder, "/lib", name, ".a"); llvm::sys::fs::is_regular_file(path)) {
      return path;
    }
  }
  ir::user_error("-l", name, " finds no lib", name,
                 ".a in the folders given by -L: ", folders.empty() ? "none" : ir::join(folders),
                 ". Device code is linked from static libraries only.");
}

} // namespace

DeviceCode DeviceCode::from_memory(std::string bytes, const std::string &name) {
  DeviceCode code;
  code.kind_ = kind_of(bytes, name);
  code.name_ = name;
  if (code.kind_ == Kind::PTX) {
    bytes.resize(std::min(bytes.find('\0'), bytes.size()));
  }
  code.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  return code;
}

DeviceCode DeviceCode::from_file(const std::string &path) {
  return from_memory(ir::read_whole_file(path, "The device code"), path);
}

std::vector<DeviceCode> DeviceCode::from_flags(const std::vector<std::string> &flags) {
  // As for any linker, each -L counts for every -l.
  std::vector<std::string> folders;
  std::vector<std::pair<bool, std::string>> inputs;
  for (size_t i = 0; i < flags.size(); i++) {
    const std::string &flag = flags[i];
    if (!flag.starts_with('-')) {
      inputs.emplace_back(false, flag);
      continue;
    }
    if (!(flag.starts_with("-L") || flag.starts_with("-l")) || (flag.size() == 2 && i + 1 == flags.size())) {
      ir::user_error("\"", flag, "\" does not name device code. Give a file, -Lfolder or -lname.");
    }
    std::string value = flag.size() > 2 ? flag.substr(2) : flags[++i];
    if (flag[1] == 'L') {
      folders.push_back(std::move(value));
    } else {
      inputs.emplace_back(true, std::move(value));
    }
  }
  std::vector<DeviceCode> code;
  code.reserve(inputs.size());
  for (const auto &[is_library, name] : inputs) {
    code.push_back(from_file(is_library ? find_library(name, folders) : name));
  }
  return code;
}

} // namespace sylvite
