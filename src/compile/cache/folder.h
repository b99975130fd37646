// Bytes by key, in a bounded folder that many processes share. It takes no locks: a file appears whole, by a rename,
// and carries a digest of its key and contents.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sylvite::ir {

using Digest = std::array<uint8_t, 32>;
Digest digest_of(std::string_view bytes);

/// The file that holds `contents` under `key`.
std::string seal(const Digest &key, std::string_view contents);
/// Nothing unless `seal` made this very file for this key.
std::optional<std::string> unseal(const Digest &key, std::string_view file);

/// Nothing here fails: a folder that cannot be used holds nothing.
class CacheFolder {
public:
  /// The folder must exist.
  CacheFolder(const std::string &path, int64_t max_bytes);
  CacheFolder(const CacheFolder &) = delete;
  CacheFolder &operator=(const CacheFolder &) = delete;
  ~CacheFolder();

  /// Whether another user could put machine code there. Such a folder is left alone.
  bool is_exposed() const { return is_exposed_; }

  std::optional<std::string> read(const Digest &key) const;
  /// Makes room by removing what was used least recently.
  void write(const Digest &key, std::string_view contents) const;
  void clear() const { shrink_to(0); }

private:
  void shrink_to(int64_t max_bytes) const;

  /// Files are reached through this, so that the folder cannot be swapped once it has been checked.
  int descriptor_;
  int64_t max_bytes_;
  bool is_exposed_ = false;
};

} // namespace sylvite::ir
