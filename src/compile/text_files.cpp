#include "compile/text_files.h"

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/MemoryBuffer.h>

#include "compile/aot/output_files.h"
#include "ir/support.h"

namespace sylvite::ir {

using llvm::StringRef;

std::string_view trimmed(std::string_view whole) {
  constexpr StringRef no_break_space = "\xc2\xa0", byte_order_mark = "\xef\xbb\xbf";
  StringRef text = whole;
  do {
    text = text.trim();
  } while (text.consume_front(no_break_space) || text.consume_back(no_break_space) ||
           text.consume_front(byte_order_mark));
  return {text.data(), text.size()};
}

std::string_view up_to(char mark, std::string_view text) {
  size_t end = 0;
  while (end < text.size() && text[end] != mark) {
    end += text[end] == '\\' ? 2 : 1;
  }
  return text.substr(0, end);
}

std::vector<TextLine> lines_with_content(std::string text, const std::string &path) {
  if (const llvm::ArrayRef<char> bytes(text.data(), text.size()); llvm::hasUTF16ByteOrderMark(bytes)) {
    std::string converted;
    if (bytes.size() % 2 != 0 || !llvm::convertUTF16ToUTF8String(bytes, converted)) {
      user_error(path, " starts as UTF-16, but is not. Save it as UTF-8.");
    }
    text = std::move(converted);
  }
  if (text.find('\0') != std::string::npos) {
    user_error(path, " is not text. Save it as UTF-8.");
  }
  std::vector<TextLine> lines;
  int number = 0;
  for (StringRef rest = text; !rest.empty();) {
    const StringRef line = rest.take_front(rest.find_first_of("\r\n"));
    rest = rest.drop_front(line.size());
    rest = rest.substr(rest.starts_with("\r\n") ? 2 : 1);
    number++;
    if (const StringRef kept = trimmed(up_to('#', line)); !kept.empty()) {
      lines.push_back({concat(path, ":", number), number, kept.str()});
    }
  }
  return lines;
}

std::string read_whole_file(const std::string &path, const std::string &what) {
  check_path(path);
  const auto file = llvm::MemoryBuffer::getFileAsStream(path);
  if (!file) {
    user_error(what, " ", path, " cannot be read: ", file.getError().message(), ".");
  }
  return (*file)->getBuffer().str();
}

} // namespace sylvite::ir
