// Every file that Sylvite writes goes through here: generated code, images, profiles, dumps and the cache.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sylvite::runtime {

struct FileContents {
  std::string path;
  std::string_view bytes;
};

struct WriteFailure {
  std::string path;
  /// Such as "No space left on device".
  std::string reason;
};

/// Links are followed, and a file that exists keeps its mode and its owner. A device or a pipe, such as /dev/stdout,
/// is written to as it is. All the files are made ready before any is changed, so a failure leaves the old ones whole.
[[nodiscard]] std::optional<WriteFailure> write_files(const std::vector<FileContents> &files);

/// For an open folder whose contents are not trusted: whatever has this name is replaced, even a link. Readers see the
/// whole file or none of it. Until then it is called NAME.NUMBER.part.
bool replace_entry(int folder, const std::string &name, std::string_view bytes, mode_t mode);

} // namespace sylvite::runtime
