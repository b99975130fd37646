#include "compile/aot/output_files.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>

#include <sys/stat.h>
#include <unistd.h>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

/// Where a file is written first. A link or a device, such as /dev/stdout, is not to be replaced.
std::string draft_path(const std::string &path) {
  struct stat status{};
  const bool is_special = lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  return is_special ? path : concat(path, ".", gettid(), ".part");
}

} // namespace

void check_path(const std::string &path) {
  if (path.find('\0') != std::string::npos) {
    user_error("The path ", path, " has a NUL byte in it, which no file's can.");
  }
}

void write_files(const std::vector<OutputFile> &files) {
  for (const OutputFile &file : files) {
    check_path(file.path);
  }
  std::vector<std::string> drafts;
  const auto give_up = [&](const std::string &path) {
    const char *reason = std::strerror(errno);
    for (size_t i = 0; i < drafts.size(); i++) {
      if (drafts[i] != files[i].path) {
        std::remove(drafts[i].c_str());
      }
    }
    user_error("The file ", path, " cannot be written. ", reason, ".");
  };
  for (const auto &[path, contents] : files) {
    if (!(std::ofstream(drafts.emplace_back(draft_path(path)), std::ios::binary) << contents << std::flush)) {
      give_up(path);
    }
  }
  for (size_t i = 0; i < files.size(); i++) {
    if (drafts[i] != files[i].path && std::rename(drafts[i].c_str(), files[i].path.c_str()) != 0) {
      give_up(files[i].path);
    }
  }
}

std::string as_html(const std::string &text) {
  std::string html = "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>Lowered statement</title>\n<pre>";
  for (char c : text) {
    html += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return html + "</pre>\n";
}

} // namespace sylvite::ir
