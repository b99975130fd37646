// Reads the text files that people edit, as their editors save them.
#pragma once

#include <string>
#include <vector>

namespace sylvite::ir {

struct TextLine {
  /// `path:number`.
  std::string place;
  int number;
  std::string text;
};

/// `what` is for the CompileError if it cannot be read: "The profile".
std::string read_whole_file(const std::string &path, const std::string &what);

/// The lines that have more than spaces and a comment, in UTF-8 and trimmed.
std::vector<TextLine> lines_with_content(std::string text, const std::string &path);

std::string_view trimmed(std::string_view whole);

/// The text before the first mark that has no backslash to quote it, as a glob's own marks can.
std::string_view up_to(char mark, std::string_view text);

} // namespace sylvite::ir
