#include "runtime/files/write_files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <system_error>
#include <utility>

namespace sylvite::runtime {
namespace {

[[noreturn]] void throw_errno(int number = errno) {
  throw std::system_error(number, std::generic_category());
}

int or_throw(int result) {
  if (result < 0) {
    throw_errno();
  }
  return result;
}

class OpenFile {
public:
  /// Takes the result of the call that opened it.
  explicit OpenFile(int descriptor) : descriptor_(or_throw(descriptor)) {}
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
  }

  int descriptor() const { return descriptor_; }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
      if (written >= 0) {
        bytes.remove_prefix(written);
      } else if (errno == EAGAIN) {
        pollfd writable{descriptor_, POLLOUT, 0};
        poll(&writable, 1, -1);
      } else if (errno != EINTR) {
        throw_errno();
      }
    }
  }

  /// A network file system may report a failed write only now.
  void close() { or_throw(::close(std::exchange(descriptor_, -1))); }

private:
  int descriptor_;
};

/// Writing past that limit would end the process with a signal.
void check_file_size_limit(size_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw_errno(EFBIG);
  }
}

/// With its last slash, or empty.
std::string folder_part(const std::string &path) {
  return path.substr(0, path.rfind('/') + 1);
}

/// A write whose constructor does all that is likely to fail, and changes nothing.
class PendingWrite {
public:
  PendingWrite() = default;
  PendingWrite(const PendingWrite &) = delete;
  PendingWrite &operator=(const PendingWrite &) = delete;
  virtual ~PendingWrite() = default;
  virtual void commit() = 0;
};

/// A new file beside the old one, which then takes its name.
class Replacement : public PendingWrite {
public:
  Replacement(int folder, std::string path, mode_t mode)
      : folder_(folder), path_(std::move(path)), draft_(draft_path(path_)),
        file_(openat(folder, draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) {}
  ~Replacement() override {
    if (!draft_.empty()) {
      unlinkat(folder_, draft_.c_str(), 0);
    }
  }

  /// False if this user may not give a file that owner.
  bool take_after(const struct stat &old) const {
    return fchown(file_.descriptor(), old.st_uid, old.st_gid) == 0 &&
           fchmod(file_.descriptor(), old.st_mode & ALLPERMS) == 0;
  }

  void fill(std::string_view bytes) {
    file_.write(bytes);
    file_.close();
  }

  void commit() override {
    or_throw(renameat(folder_, draft_.c_str(), folder_, path_.c_str()));
    draft_.clear();
  }

private:
  /// Containers that share a folder may have the same process ids, so the number is random.
  static std::string draft_path(const std::string &path) {
    const std::string ending = "." + std::to_string(std::random_device()()) + ".part";
    return path.substr(0, folder_part(path).size() + NAME_MAX - ending.size()) + ending;
  }

  int folder_;
  std::string path_, draft_;
  OpenFile file_;
};

/// New contents for the file itself. Their room is reserved first, so that a full disk cannot cut them short.
class Overwrite : public PendingWrite {
public:
  Overwrite(const std::string &path, std::string_view bytes)
      : file_(open(path.c_str(), O_WRONLY | O_CLOEXEC)), bytes_(bytes) {
    if (!bytes.empty() && fallocate(file_.descriptor(), FALLOC_FL_KEEP_SIZE, 0, std::ssize(bytes)) != 0 &&
        errno != EOPNOTSUPP) {
      throw_errno();
    }
  }

  void commit() override {
    file_.write(bytes_);
    or_throw(ftruncate(file_.descriptor(), std::ssize(bytes_)));
    file_.close();
  }

private:
  OpenFile file_;
  std::string_view bytes_;
};

/// To a device, a pipe or one of the process's own descriptors.
class StreamWrite : public PendingWrite {
public:
  StreamWrite(int descriptor, std::string_view bytes) : file_(descriptor), bytes_(bytes) {}

  void commit() override {
    // What the program has already printed goes first.
    std::fflush(stdout);
    file_.write(bytes_);
    file_.close();
  }

private:
  OpenFile file_;
  std::string_view bytes_;
};

/// Whether it is a link in /proc/self/fd, where /dev/stdout and /dev/fd lead.
bool names_a_descriptor(const std::string &link) {
  struct stat folder{}, descriptors{};
  return stat((folder_part(link) + ".").c_str(), &folder) == 0 && stat("/proc/self/fd", &descriptors) == 0 &&
         folder.st_dev == descriptors.st_dev && folder.st_ino == descriptors.st_ino;
}

/// A new file would lose its other names or its access list, and cannot take the place of one that is mounted.
bool can_be_replaced(const std::string &path, const struct stat &file) {
  const std::string folder_path = folder_part(path) + ".";
  struct stat folder{};
  return file.st_nlink == 1 && getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) <= 0 &&
         stat(folder_path.c_str(), &folder) == 0 && folder.st_dev == file.st_dev &&
         faccessat(AT_FDCWD, folder_path.c_str(), W_OK, AT_EACCESS) == 0;
}

std::unique_ptr<PendingWrite> prepare_write(std::string path, std::string_view bytes) {
  if (path.find('\0') != std::string::npos) {
    throw_errno(EINVAL);
  }
  // This also refuses a loop of links.
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path.empty())) {
    throw_errno();
  }
  // One link at a time, since the last may lead to a file that is yet to be made.
  std::array<char, PATH_MAX> target{};
  for (ssize_t length = 0; (length = readlink(path.c_str(), target.data(), target.size())) > 0;) {
    if (names_a_descriptor(path)) {
      // Opened afresh, a file that the output was redirected to would lose what it already holds.
      const int descriptor = std::stoi(path.substr(folder_part(path).size()));
      return std::make_unique<StreamWrite>(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), bytes);
    }
    path = (target[0] == '/' ? "" : folder_part(path)).append(target.data(), length);
  }
  if (exists && !S_ISREG(old.st_mode)) {
    return std::make_unique<StreamWrite>(open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC), bytes);
  }
  check_file_size_limit(bytes.size());
  if (exists) {
    or_throw(faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS));
  }
  if (!exists || can_be_replaced(path, old)) {
    auto replacement = std::make_unique<Replacement>(AT_FDCWD, path, exists ? 0600 : 0666);
    if (!exists || replacement->take_after(old)) {
      replacement->fill(bytes);
      return replacement;
    }
  }
  return std::make_unique<Overwrite>(path, bytes);
}

} // namespace

std::optional<WriteFailure> write_files(const std::vector<FileContents> &files) {
  std::vector<std::unique_ptr<PendingWrite>> writes;
  size_t current = 0;
  try {
    for (; current < files.size(); current++) {
      writes.push_back(prepare_write(files[current].path, files[current].bytes));
    }
    // A stream may still fail, so those go before any file is changed.
    for (const bool streams : {true, false}) {
      for (current = 0; current < files.size(); current++) {
        if ((dynamic_cast<StreamWrite *>(writes[current].get()) != nullptr) == streams) {
          writes[current]->commit();
        }
      }
    }
    return std::nullopt;
  } catch (const std::system_error &error) {
    return WriteFailure{files[current].path, error.code().message()};
  }
}

bool replace_entry(int folder, const std::string &name, std::string_view bytes, mode_t mode) {
  try {
    check_file_size_limit(bytes.size());
    Replacement replacement(folder, name, mode);
    replacement.fill(bytes);
    replacement.commit();
    return true;
  } catch (const std::system_error &) {
    return false;
  }
}

} // namespace sylvite::runtime
