// The files that a compile writes for the user.
#pragma once

#include <string>
#include <vector>

namespace sylvite::ir {

/// Refuses a path that the system would cut short, and so take for another.
void check_path(const std::string &path);

struct OutputFile {
  std::string path, contents;
};

/// Writes each file beside its place before it replaces any, so that a failure leaves no half-written output.
void write_files(const std::vector<OutputFile> &files);

/// A page that shows a lowered statement.
std::string as_html(const std::string &text);

} // namespace sylvite::ir
