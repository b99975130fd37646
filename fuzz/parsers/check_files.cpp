// The files that the compiler reads: placement rules, profiles and cache entries.
#include <algorithm>

#include "compile/cache/entry.h"
#include "compile/cache/folder.h"
#include "compile/placement_files.h"
#include "parsers/parsers.h"

namespace sylvite::fuzz {

namespace {

using Profile = std::map<std::string, uint64_t>;

Profile written_and_read(const Profile &profile) {
  std::string text = "sylvite-profile 1\n";
  for (const auto &[name, reads] : profile) {
    text += std::to_string(reads) + " " + name + "\n";
  }
  return ir::parse_profile(text, "written");
}

/// It has something in each kind of field.
std::string sample_entry() {
  ir::CacheEntry entry{{"f$1"}, {}};
  entry.code.ptx = "ptx";
  entry.code.kernels.emplace_back();
  Report &report = entry.code.report;
  report.kernels.emplace_back().shared_storage.push_back({"f$1", 16});
  report.kernels[0].occupancy = 0.5;
  report.tables.emplace_back();
  report.passes.push_back({"pass", 1});
  return ir::encode_entry(entry);
}

bool check_entry(const std::string &bytes) {
  const std::optional<ir::CacheEntry> entry = ir::decode_entry(bytes);
  expect(!entry || ir::encode_entry(*entry) == bytes, "an entry is written as it was read");
  return entry.has_value();
}

/// With the bits that are set in `changes` flipped, and longer if that is.
std::string flipped(std::string bytes, const std::string &changes) {
  bytes.resize(std::max(bytes.size(), changes.size()));
  std::ranges::transform(changes, bytes, bytes.begin(), std::bit_xor<char>());
  return bytes;
}

} // namespace

bool check_placement(const std::string &input) {
  std::vector<ir::SourcedRule> rules;
  if (!is_accepted([&] { rules = ir::parse_rules(input, "input"); })) {
    return false;
  }
  std::string text = "# As on Windows.\r\n";
  for (const auto &[rule, source] : rules) {
    expect(!rule.pattern.empty(), "a rule has a pattern");
    text += rule.pattern + (rule.memory == MemoryType::Constant ? " = constant\r\n" : " = global\r\n");
  }
  const auto are_equal = [](const ir::SourcedRule &a, const ir::SourcedRule &b) {
    return a.rule.pattern == b.rule.pattern && a.rule.memory == b.rule.memory;
  };
  expect(std::ranges::equal(ir::parse_rules(text, "written"), rules, are_equal), "rules are read back");
  return true;
}

bool check_profile(const std::string &input) {
  if (const Profile one = {{ir::as_profile_key(input), 1}}; !input.empty()) {
    expect(written_and_read(one) == one, "a table of any name is read back");
  }
  Profile profile;
  const bool is_profile = is_accepted([&] { profile = ir::parse_profile(input, "input"); });
  expect(written_and_read(profile) == profile, "a profile is read back");
  return is_profile;
}

/// The format changes with the compiler, so an input is also taken as damage to a fresh entry.
bool check_cache(const std::string &input) {
  static const std::string sample = sample_entry();
  const ir::Digest key = ir::digest_of("key");
  const std::string file = ir::seal(key, sample), damaged = flipped(file, input);
  expect(ir::unseal(key, damaged) == (damaged == file ? std::optional(sample) : std::nullopt), "damage is seen");
  expect(!ir::unseal(key, file.substr(0, input.size() % file.size())), "a file that is cut short is refused");
  expect(ir::unseal(key, ir::seal(key, input)) == input, "any contents are read back");
  expect(!ir::unseal(ir::digest_of("other"), ir::seal(key, input)), "a file fits only its own key");
  check_entry(input);
  return check_entry(flipped(sample, input));
}

} // namespace sylvite::fuzz
