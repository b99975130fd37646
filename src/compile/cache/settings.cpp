#include "compile/cache/settings.h"

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <span>

#include <link.h>
#include <sys/stat.h>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/MathExtras.h>

#include "compile/compile.h"
#include "ir/support.h"
#include "sylvite/cache.h"

namespace sylvite {

namespace {

std::atomic<bool> program_allows_cache = true;

/// Empty if it is not set. A setuid program does not let its caller choose where its code comes from.
llvm::StringRef cache_variable(const char *name) {
  return secure_getenv(name);
}

bool environment_allows_cache() {
  const std::string word = cache_variable("SYLVITE_CACHE").trim().lower();
  const bool is_off = llvm::is_contained({"0", "off", "no", "false"}, word);
  if (!is_off && !llvm::is_contained({"", "1", "on", "yes", "true"}, word)) {
    ir::user_error("SYLVITE_CACHE is \"", word, "\", but must be 0 or 1. The cache's folder is SYLVITE_CACHE_DIR.");
  }
  return !is_off;
}

int64_t max_cache_bytes() {
  const llvm::StringRef text = cache_variable("SYLVITE_CACHE_SIZE").trim();
  if (text.empty()) {
    return int64_t{512} << 20;
  }
  llvm::StringRef unit = text;
  uint64_t count = 0;
  if (!unit.consumeInteger(10, count)) {
    unit = unit.ltrim();
    int shift = 0;
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      if (llvm::is_contained({prefix, prefix + "b", prefix + "ib"}, unit.lower())) {
        return static_cast<int64_t>(std::min<uint64_t>(count, INT64_MAX >> shift) << shift);
      }
      shift += 10;
    }
  }
  ir::user_error("SYLVITE_CACHE_SIZE is \"", text.str(),
                 "\", which is not a size. Write a whole number of bytes, or one with K, M or G, such as 512M.");
}

/// Those that are new are private, whatever the umask.
void make_folders(const std::filesystem::path &path) {
  if (mkdir(path.c_str(), 0700) != 0 && errno == ENOENT && path.has_relative_path()) {
    make_folders(path.parent_path());
    mkdir(path.c_str(), 0700);
  }
}

/// For dl_iterate_phdr: takes the build id of the file that this function is in.
int take_own_build_id(dl_phdr_info *file, size_t, void *result) {
  const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&take_own_build_id) - file->dlpi_addr;
  if (llvm::none_of(segments, [&](const ElfW(Phdr) & segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      })) {
    return 0;
  }
  for (const ElfW(Phdr) &segment : segments) {
    const auto *notes = reinterpret_cast<const char *>(file->dlpi_addr + segment.p_vaddr);
    const uint64_t alignment = std::max<uint64_t>(segment.p_align, 4);
    for (size_t at = 0; segment.p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
      const auto &note = *reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
      const std::string_view owner(notes + at + sizeof note, note.n_namesz);
      at = llvm::alignTo(at + sizeof note + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) {
        static_cast<std::string *>(result)->assign(notes + at, note.n_descsz);
      }
      at = llvm::alignTo(at + note.n_descsz, alignment);
    }
  }
  return 1;
}

} // namespace

const std::string &ir::build_id() {
  // Never freed, since a static destructor may still compile.
  static const std::string *const id = [] {
    auto *found = new std::string;
    dl_iterate_phdr(take_own_build_id, found);
    return found;
  }();
  return *id;
}

std::unique_ptr<ir::CacheFolder> ir::open_cache() {
  const std::string path = cache_directory();
  if (!cache_enabled() || path.empty() || build_id().empty()) {
    return nullptr;
  }
  const int64_t max_bytes = max_cache_bytes();
  make_folders(path);
  auto folder = std::make_unique<CacheFolder>(path, max_bytes);
  if (!folder->is_exposed()) {
    return folder;
  }
  if (static std::atomic<bool> has_warned = false; !has_warned.exchange(true)) {
    report_warning(concat("Compiled pipelines are not cached, since another user could put code in ", path,
                          ". Run chmod go-w on it, or set SYLVITE_CACHE_DIR to a folder that is yours alone."));
  }
  return nullptr;
}

void set_cache_enabled(bool enabled) {
  program_allows_cache = enabled;
}

bool cache_enabled() {
  return program_allows_cache && environment_allows_cache();
}

std::string cache_directory() {
  if (const llvm::StringRef named = cache_variable("SYLVITE_CACHE_DIR"); !named.empty()) {
    return named.str();
  }
  if (const llvm::StringRef caches = cache_variable("XDG_CACHE_HOME"); caches.starts_with("/")) {
    return caches.str() + "/sylvite";
  }
  const llvm::StringRef home = cache_variable("HOME");
  return home.starts_with("/") ? home.str() + "/.cache/sylvite" : "";
}

void clear_cache() {
  ir::CacheFolder(cache_directory(), 0).clear();
}

} // namespace sylvite
