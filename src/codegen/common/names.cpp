#include "codegen/common/names.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Regex.h>

namespace sylvite::ir {

namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

} // namespace

std::string replace_generated_names(const std::string &text, Callback<std::string(const std::string &)> replacement) {
  std::string result;
  size_t copied = 0;
  for (size_t mark = text.find('$'); mark != std::string::npos; mark = text.find('$', mark + 1)) {
    size_t start = mark, end = mark + 1;
    while (start > 0 && is_letter(text[start - 1])) {
      start--;
    }
    while (end < text.size() && is_digit(text[end])) {
      end++;
    }
    if (start < mark && end > mark + 1) {
      result.append(text, copied, start - copied).append(replacement(text.substr(start, end - start)));
      copied = end;
    }
  }
  return result.append(text, copied);
}

bool has_generated_name(const std::string &text) {
  return replace_generated_names(text, [](const std::string &) { return std::string(); }).size() < text.size();
}

std::string StableNames::operator()(const std::string &name) {
  return replace_generated_names(name, [&](const std::string &generated) {
    const auto [known, is_new] = numbers_.try_emplace(generated, originals_.size());
    if (is_new) {
      originals_.push_back(generated);
    }
    return generated.substr(0, generated.find('$') + 1) + std::to_string(known->second);
  });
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

bool may_name_c_function(const std::string &name) {
  return llvm::Regex("^[A-Za-z_][A-Za-z0-9_]*$").match(name) && !name.starts_with("sylvite_rt_") &&
         !name.starts_with("sylvite_pipeline");
}

bool may_name_device_function(const std::string &name) {
  // Ours, LLVM's, and PTX's own.
  const llvm::Regex taken("^(sylvite_.*|shared_memory|(kernel|table)[0-9]+_.*|(param|retval|__local_depot)[0-9]+|"
                          "WARP_SZ|_|[$])$");
  return llvm::Regex("^[A-Za-z_$][A-Za-z0-9_$]*$").match(name) && !taken.match(name);
}

std::string as_json(const std::string &text) {
  std::string written;
  llvm::raw_string_ostream(written) << llvm::json::Value(llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text));
  // ptxas takes only ASCII, even in a comment.
  llvm::SmallVector<llvm::UTF16> units;
  llvm::convertUTF8ToUTF16String(written, units);
  std::string ascii;
  for (const llvm::UTF16 unit : units) {
    ascii += unit <= '~' ? std::string(1, static_cast<char>(unit)) : "\\u" + llvm::utohexstr(unit, true, 4);
  }
  return ascii;
}

} // namespace sylvite::ir
