#include "compile/placement_files.h"

#include <algorithm>
#include <cstdlib>

#include <llvm/ADT/StringRef.h>

#include "compile/text_files.h"
#include "ir/support.h"
#include "runtime/linkage.h"

namespace sylvite::ir {

namespace {

using llvm::StringRef;

[[noreturn]] void refuse(const TextLine &line, const std::string &why) {
  user_error(line.place, ": line ", line.number, ", \"", line.text, "\", ", why);
}

void read_rules(const std::string &path, const std::string &what, std::vector<SourcedRule> &rules) {
  std::ranges::move(parse_rules(read_whole_file(path, what), path), std::back_inserter(rules));
}

/// The first word of a line, and the rest.
std::pair<StringRef, StringRef> first_word(const TextLine &line) {
  const StringRef text = line.text, word = text.take_front(text.find_first_of(" \t"));
  return {word, trimmed(text.drop_front(word.size()))};
}

} // namespace

std::optional<PlacementRule> parse_rule(const std::string &text) {
  const StringRef left = up_to('=', text), right = StringRef(text).substr(left.size() + 1);
  const StringRef pattern = trimmed(left), keyword = trimmed(right);
  const bool is_constant = keyword.equals_insensitive("constant");
  if (pattern.empty() || !(is_constant || keyword.equals_insensitive("global"))) {
    return std::nullopt;
  }
  return PlacementRule{pattern.str(), is_constant ? MemoryType::Constant : MemoryType::Global};
}

std::vector<SourcedRule> parse_rules(const std::string &text, const std::string &path) {
  std::vector<SourcedRule> rules;
  for (const TextLine &line : lines_with_content(text, path)) {
    const std::optional<PlacementRule> rule = parse_rule(line.text);
    if (!rule) {
      refuse(line, R"(is not a placement rule. Write "pattern = constant" or "pattern = global".)");
    }
    rules.push_back({*rule, line.place});
  }
  return rules;
}

std::vector<SourcedRule> gather_rules(const Placement &placement) {
  std::vector<SourcedRule> rules;
  rules.reserve(placement.rules.size());
  for (const PlacementRule &rule : placement.rules) {
    rules.push_back({rule, "Placement::rules"});
  }
  for (const std::string &path : placement.files) {
    read_rules(path, "The placement file", rules);
  }
  if (const char *path = std::getenv("SYLVITE_PLACEMENT"); path != nullptr && *path != '\0') {
    read_rules(path, "The SYLVITE_PLACEMENT file", rules);
  }
  return rules;
}

std::string as_profile_key(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c <= ' ' || c == '#'; }, '_');
  return trimmed(name).size() == name.size() ? name : "_" + name + "_";
}

std::map<std::string, uint64_t> parse_profile(const std::string &text, const std::string &path) {
  const std::vector<TextLine> lines = lines_with_content(text, path);
  int version = 0;
  if (lines.empty() || first_word(lines[0]).first != runtime::profile_signature ||
      first_word(lines[0]).second.getAsInteger(10, version) || version < 1) {
    user_error(path, " is not a profile: it does not start with \"", runtime::profile_signature,
               "\" and a version. Write one with write_profile().");
  }
  if (version > runtime::profile_version) {
    user_error("The profile ", path, " has version ", version, ", but this Sylvite reads up to version ",
               runtime::profile_version, ". Write the profile again, or update Sylvite.");
  }
  std::map<std::string, uint64_t> reads;
  for (size_t i = 1; i < lines.size(); i++) {
    const auto [number, name] = first_word(lines[i]);
    uint64_t count = 0;
    if (number.getAsInteger(10, count) || name.empty()) {
      refuse(lines[i], "is not a count. Write a whole number of reads, then the table's name.");
    }
    if (!reads.emplace(name.str(), count).second) {
      refuse(lines[i], "counts a table for the second time. Keep one of the two lines.");
    }
  }
  return reads;
}

} // namespace sylvite::ir
