#include "compile/cache/folder.h"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>

#include "runtime/files/write_files.h"

namespace sylvite::ir {

namespace {

constexpr std::string_view entry_signature = "sylvite cache\n", entry_extension = ".sylvite", draft_extension = ".part";

std::string seal_header(const Digest &key, std::string_view contents) {
  llvm::BLAKE3 hash;
  hash.update(key);
  hash.update(contents);
  const Digest digest = hash.final();
  return std::string(entry_signature).append(digest.begin(), digest.end());
}

std::string entry_name(const Digest &key) {
  return llvm::toHex(key, /*LowerCase=*/true).append(entry_extension);
}

/// KEY.sylvite, or its draft KEY.sylvite.NUMBER.part. A draft that a killed process left ages like any entry.
bool is_entry_or_draft(llvm::StringRef name) {
  const llvm::StringRef key = name.take_while(llvm::isHexDigit);
  name = name.drop_front(key.size());
  return key.size() == 2 * sizeof(Digest) && name.consume_front(entry_extension) &&
         (name.empty() ||
          (name.consume_front(".") && name.drop_while(llvm::isDigit) == llvm::StringRef(draft_extension)));
}

bool only_we_can_write(const struct stat &status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// The file system's own clock is too coarse to order files that are used one after another.
void mark_used(int folder, const std::string &name) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const timespec times[] = {now, now};
  utimensat(folder, name.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

bool read_all(int file, std::string &bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t moved = ::read(file, bytes.data() + done, bytes.size() - done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) {
      return false;
    }
    done += std::max<ssize_t>(moved, 0);
  }
  return true;
}

} // namespace

Digest digest_of(std::string_view bytes) {
  return llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(bytes));
}

std::string seal(const Digest &key, std::string_view contents) {
  return seal_header(key, contents).append(contents);
}

std::optional<std::string> unseal(const Digest &key, std::string_view file) {
  const std::string_view contents = file.substr(std::min(entry_signature.size() + sizeof(Digest), file.size()));
  return file.starts_with(seal_header(key, contents)) ? std::optional<std::string>(contents) : std::nullopt;
}

CacheFolder::CacheFolder(const std::string &path, int64_t max_bytes)
    : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)), max_bytes_(max_bytes) {
  struct stat status{};
  if (descriptor_ >= 0 && (fstat(descriptor_, &status) != 0 || !only_we_can_write(status))) {
    is_exposed_ = true;
    close(std::exchange(descriptor_, -1));
  }
}

CacheFolder::~CacheFolder() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

std::optional<std::string> CacheFolder::read(const Digest &key) const {
  const int file = openat(descriptor_, entry_name(key).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) {
    return std::nullopt;
  }
  std::optional<std::string> contents;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && only_we_can_write(status) &&
      status.st_size <= max_bytes_) {
    std::string bytes(status.st_size, '\0');
    contents = read_all(file, bytes) ? unseal(key, bytes) : std::nullopt;
  }
  if (contents) {
    mark_used(descriptor_, entry_name(key));
  }
  close(file);
  return contents;
}

void CacheFolder::write(const Digest &key, std::string_view contents) const {
  const std::string name = entry_name(key), bytes = seal(key, contents);
  // An entry is machine code, so it takes no mode from an old file and follows no link.
  if (std::ssize(bytes) <= max_bytes_ && runtime::replace_entry(descriptor_, name, bytes, 0644)) {
    mark_used(descriptor_, name);
    shrink_to(max_bytes_);
  }
}

void CacheFolder::shrink_to(int64_t max_bytes) const {
  const int listed = openat(descriptor_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR *)> listing(listed < 0 ? nullptr : fdopendir(listed), closedir);
  if (!listing) {
    return;
  }
  struct File {
    std::pair<time_t, long> last_use;
    int64_t bytes;
    std::string name;
  };
  std::vector<File> files;
  while (const dirent *item = readdir(listing.get())) {
    struct stat status{};
    if (is_entry_or_draft(item->d_name) && fstatat(descriptor_, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, item->d_name});
    }
  }
  std::ranges::sort(files, std::greater(), &File::last_use);
  // Each write lists the folder, which must stay much quicker than a compile.
  const int64_t most_files = max_bytes == 0 ? 0 : std::max<int64_t>(4096, max_bytes >> 17);
  int64_t bytes = 0, count = 0;
  for (const File &file : files) {
    bytes += file.bytes;
    if (bytes > max_bytes || ++count > most_files) {
      unlinkat(descriptor_, file.name.c_str(), 0);
    }
  }
}

} // namespace sylvite::ir
