#include "codegen/names.h"

#include <cstdio>

#include <llvm/Support/ConvertUTF.h>

namespace sylvite::ir {

namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

} // namespace

std::string StableNames::operator()(const std::string &name) {
  std::string result;
  size_t word = 0;
  for (size_t i = 0; i < name.size();) {
    size_t end = i + 1;
    while (name[i] == '$' && end < name.size() && is_digit(name[end])) {
      end++;
    }
    result += name[i];
    if (end > i + 1) {
      result += std::to_string(numbers_.try_emplace(name.substr(word, end - word), numbers_.size()).first->second);
    }
    word = is_letter(name[i]) ? word : end;
    i = end;
  }
  return result;
}

std::string as_identifier(const std::string &name) {
  constexpr size_t longest = 64;
  std::string identifier;
  for (char c : name.substr(0, longest)) {
    if (is_letter(c) || (is_digit(c) && !identifier.empty())) {
      identifier += c;
    } else if (!identifier.empty() && identifier.back() != '_') {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) {
    identifier.pop_back();
  }
  return identifier.empty() ? "unnamed" : identifier;
}

std::string as_json(const std::string &text) {
  std::string json = "\"";
  auto escape = [&](unsigned unit) {
    char digits[16];
    std::snprintf(digits, sizeof digits, "\\u%04x", unit);
    json += digits;
  };
  const auto *next = reinterpret_cast<const llvm::UTF8 *>(text.data()), *end = next + text.size();
  while (next < end) {
    const llvm::UTF8 *start = next;
    llvm::UTF32 point = 0;
    if (llvm::convertUTF8Sequence(&next, end, &point, llvm::strictConversion) != llvm::conversionOK) {
      point = 0xfffd;
      next = start + 1;
    }
    if (point == '"' || point == '\\') {
      json += {'\\', static_cast<char>(point)};
    } else if (point >= ' ' && point <= '~') {
      json += static_cast<char>(point);
    } else if (point < 0x10000) {
      escape(point);
    } else {
      escape(0xd800 + ((point - 0x10000) >> 10));
      escape(0xdc00 + (point & 0x3ff));
    }
  }
  return json + '"';
}

} // namespace sylvite::ir
