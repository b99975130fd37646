#include "sim/ptx/lexer.h"

#include "sim/error.h"

#include <algorithm>
#include <charconv>

namespace sylvite::sim {

namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' || c == '.';
}

template <class Number>
bool read_number(std::string_view digits, Number &value, int base = 10) {
  const char *begin = digits.data(), *end = begin + digits.size();
  const auto result = std::from_chars(begin, end, value, base);
  return result.ec == std::errc() && result.ptr == end;
}

void append_utf8(std::string &to, uint32_t code) {
  const int continuations = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  to += static_cast<char>(leads[continuations] | code >> (6 * continuations));
  for (int i = continuations - 1; i >= 0; i--) {
    to += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
  }
}

std::optional<std::string> read_json_string(std::string_view json) {
  if (json.size() < 2 || json.front() != '"' || json.back() != '"') {
    return std::nullopt;
  }
  json = json.substr(1, json.size() - 2);
  std::string result;
  uint32_t high_surrogate = 0;
  for (size_t i = 0; i < json.size(); i++) {
    if (json[i] != '\\') {
      result += json[i];
      continue;
    }
    const char escape = ++i < json.size() ? json[i] : '\0';
    uint32_t code = 0;
    if (const size_t known = std::string_view("\"\\/bfnrt").find(escape); known != std::string_view::npos) {
      result += "\"\\/\b\f\n\r\t"[known];
    } else if (escape == 'u' && i + 4 < json.size() && read_number(json.substr(i + 1, 4), code, 16)) {
      i += 4;
      if (code >> 10 == 0xd800 >> 10) {
        high_surrogate = code;
      } else {
        append_utf8(result, code >> 10 == 0xdc00 >> 10 ? 0x10000 + (high_surrogate % 1024 << 10) + code % 1024 : code);
      }
    } else {
      return std::nullopt;
    }
  }
  return result;
}

std::optional<BufferName> read_buffer_name(std::string_view fields) {
  auto next_field = [&] {
    const std::string_view field = fields.substr(0, fields.find(' '));
    fields.remove_prefix(std::min(field.size() + 1, fields.size()));
    return field;
  };
  BufferName buffer;
  buffer.entry = next_field();
  const std::string_view space = next_field();
  buffer.space = space == "shared" ? Space::Shared : Space::Parameter;
  if ((space != "shared" && space != "param") || !read_number(next_field(), buffer.start) ||
      (space == "shared" && !read_number(next_field(), buffer.size))) {
    return std::nullopt;
  }
  const auto name = read_json_string(fields.substr(0, fields.find_last_not_of(" \t\r") + 1));
  if (!name) {
    return std::nullopt;
  }
  buffer.name = *name;
  return buffer;
}

} // namespace

std::string_view Lexer::cut(size_t length) {
  const std::string_view piece = rest_.substr(0, length);
  rest_.remove_prefix(piece.size());
  line_ += static_cast<int>(std::count(piece.begin(), piece.end(), '\n'));
  return piece;
}

void Lexer::skip_blanks() {
  constexpr std::string_view annotation = "// @buffer ";
  while (true) {
    cut(rest_.find_first_not_of(" \t\r\n"));
    if (rest_.starts_with("/*")) {
      const size_t end = rest_.find("*/", 2);
      if (end == std::string_view::npos) {
        unit_.reject(line_, "a comment is never closed");
      }
      cut(end + 2);
    } else if (rest_.starts_with(annotation)) {
      auto buffer = read_buffer_name(cut(rest_.find('\n')).substr(annotation.size()));
      if (!buffer) {
        unit_.reject(line_, "expected `@buffer ENTRY param INDEX \"NAME\"` or `@buffer ENTRY shared OFFSET BYTES "
                            "\"NAME\"`");
      }
      unit_.buffer_names.push_back(std::move(*buffer));
    } else if (rest_.starts_with("//")) {
      cut(rest_.find('\n'));
    } else {
      return;
    }
  }
}

size_t Lexer::word_length() const {
  size_t length = 1;
  while (length < rest_.size()) {
    if (is_word_character(rest_[length])) {
      length++;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

size_t Lexer::number_length() const {
  const bool is_decimal = rest_.size() < 2 || std::string_view("xXfFdD").find(rest_[1]) == std::string_view::npos;
  size_t length = 1;
  for (; length < rest_.size(); length++) {
    const bool is_sign = rest_[length] == '-' || rest_[length] == '+';
    const bool follows_exponent = is_decimal && (rest_[length - 1] == 'e' || rest_[length - 1] == 'E');
    if (!is_word_character(rest_[length]) && !(is_sign && follows_exponent)) {
      break;
    }
  }
  return length;
}

Token Lexer::next() {
  skip_blanks();
  const int line = line_;
  if (rest_.empty()) {
    return {Token::End, "", line};
  }
  const char first = rest_.front();
  if (is_digit(first)) {
    return {Token::Number, cut(number_length()), line};
  }
  if (first == '.') { // Directives may touch, as in `.reg.b32`.
    return {Token::Word, cut(std::min(word_length(), rest_.substr(0, word_length()).find('.', 1))), line};
  }
  if (first == '%' || is_word_character(first)) {
    return {Token::Word, cut(word_length()), line};
  }
  if (first == '"') {
    const size_t end = rest_.find('"', 1);
    if (end == std::string_view::npos) {
      unit_.reject(line, "a string is never closed");
    }
    return {Token::String, cut(end + 1), line};
  }
  return {Token::Symbol, cut(1), line};
}

} // namespace sylvite::sim
