#include "compile/aot/output_files.h"

#include "ir/support.h"
#include "runtime/files/write_files.h"
#include <dlfcn.h>
#include <filesystem>
#include <fstream>

namespace sylvite::ir {

void check_path(const std::string &path) {
  if (path.find('\0') != std::string::npos) {
    user_error("The path ", path, " has a NUL byte in it, which no file's can.");
  }
}

void write_files(const std::vector<OutputFile> &files) {
  std::vector<runtime::FileContents> contents;
  for (const OutputFile &file : files) {
    check_path(file.path);
    contents.push_back({file.path, file.contents});
  }
  if (const auto failure = runtime::write_files(contents)) {
    user_error("The file ", failure->path, " cannot be written. ", failure->reason, ".");
  }
}

std::string as_html(const std::string &text) {
  std::string html = "<!DOCTYPE html>\n<meta charset=\"utf-8\">\n<title>Lowered statement</title>\n<pre>";
  for (char c : text) {
    html += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return html + "</pre>\n";
}

std::string static_runtime(const Target &target) {
  if (target.arch != get_host_target().arch) {
    user_error("A runtime for ", target.to_string(),
               " is unsupported: the static one has only this machine's architecture.");
  }
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&static_runtime), &library);
  const std::string path = std::filesystem::path(library.dli_fname).replace_filename("libsylvite_runtime.a");
  std::ostringstream contents;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf())) {
    user_error("The static runtime is a copy of ", path, ", which cannot be read. Build or install all of Sylvite.");
  }
  return contents.str();
}

} // namespace sylvite::ir
