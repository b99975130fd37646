// The files that a compile writes for the user.
#pragma once

#include "sylvite/target.h"
#include <string>
#include <vector>

namespace sylvite::ir {

/// Refuses a path that the system would cut short, and so take for another.
void check_path(const std::string &path);

struct OutputFile {
  std::string path, contents;
};

/// `runtime::write_files`, whose failure is a CompileError.
void write_files(const std::vector<OutputFile> &files);

/// A page that shows a lowered statement.
std::string as_html(const std::string &text);

/// The bytes of the runtime as a static library, which is installed beside this one.
std::string static_runtime(const Target &target);

} // namespace sylvite::ir
