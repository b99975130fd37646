#include "compile/aot/module_flags.h"

#include <cstdlib>
#include <filesystem>
#include <set>

#include "compile/placement_files.h"

namespace sylvite::ir {

namespace {

PlacementStrategy strategy_named(const std::string &word) {
  using enum PlacementStrategy;
  constexpr std::pair<const char *, PlacementStrategy> strategies[] = {{"explicit", Explicit},
                                                                       {"first_come", FirstCome},
                                                                       {"largest_first", LargestFirst},
                                                                       {"smallest_first", SmallestFirst},
                                                                       {"profile_guided", ProfileGuided}};
  std::vector<const char *> names;
  for (const auto &[name, strategy] : strategies) {
    if (word == name) {
      return strategy;
    }
    names.push_back(name);
  }
  user_error("There is no placement strategy \"", word, "\". --placement-strategy takes: ", join(names), ".");
}

std::string for_make(const std::string &path) {
  std::string text;
  for (char c : std::filesystem::absolute(path).string()) {
    if (c == '\n' || c == '\r' || c == '\t') {
      user_error("--depfile cannot list ", path, ": make has no way to write a line end or a tab in a path.");
    }
    text += c == ' ' || c == '#' || c == ':' ? "\\" : c == '$' ? "$" : "";
    text += c;
  }
  return text;
}

template <class Item>
void append(std::vector<Item> &items, const std::vector<Item> &more) {
  items.insert(items.end(), more.begin(), more.end());
}

} // namespace

const char *ModuleFlags::help() {
  return R"(
Constant memory and linking:
  --place RULE               Forces tables in or out of the bank: "pattern = constant" or "pattern = global".
  --placement FILE           Such rules, a line each. They override --place, and $SYLVITE_PLACEMENT overrides them.
  --placement-strategy NAME  explicit (the default), first_come, largest_first, smallest_first or profile_guided.
  --profile FILE             The read counts for profile_guided.
  --count-reads              Makes the function count its reads, for sylvite_write_profile.
  --link FILE, -LFOLDER, -lNAME
                             Device code to link: PTX, a cubin, a fatbin, an object, a library or LLVM bitcode.
  --fail-on-spill            Fails if a kernel with Register storage spills.
  --depfile FILE             Writes a make rule that lists the files above that were read.
)";
}

bool ModuleFlags::parse(const std::string &word, Callback<std::string()> next_word) {
  Placement &placement = given_.placement;
  if (word == "--place") {
    const std::string text = next_word();
    const std::optional<PlacementRule> rule = parse_rule(text);
    if (!rule) {
      user_error("--place takes \"pattern = constant\" or \"pattern = global\", not \"", text, "\".");
    }
    placement.rules.push_back(*rule);
  } else if (word == "--placement") {
    placement.files.push_back(next_word());
  } else if (word == "--placement-strategy") {
    placement.strategy = strategy_named(next_word());
    has_strategy_ = true;
  } else if (word == "--profile") {
    placement.profile = next_word();
  } else if (word == "--count-reads") {
    placement.count_reads = true;
  } else if (word == "--fail-on-spill") {
    given_.fail_on_spill = true;
  } else if (word == "--depfile") {
    depfile_ = next_word();
  } else if (word == "--link") {
    link_flags_.push_back(next_word());
  } else if (word.starts_with("-L") || word.starts_with("-l")) {
    link_flags_.push_back(word.size() > 2 ? word : word + next_word());
  } else {
    return false;
  }
  return true;
}

CompileOptions ModuleFlags::applied_to(CompileOptions options) const {
  Placement &placement = options.placement;
  if (has_strategy_) {
    placement.strategy = given_.placement.strategy;
    placement.choose = nullptr;
  }
  if (has_strategy_ || !given_.placement.profile.empty()) {
    placement.profile = given_.placement.profile;
  }
  append(placement.rules, given_.placement.rules);
  append(placement.files, given_.placement.files);
  placement.count_reads = placement.count_reads || given_.placement.count_reads;
  append(options.linked_code, DeviceCode::from_flags(link_flags_));
  options.fail_on_spill = options.fail_on_spill || given_.fail_on_spill;
  return options;
}

std::string dependency_rule(const std::vector<std::string> &outputs, const std::vector<CompileOptions> &options) {
  std::set<std::string> inputs;
  if (const char *path = std::getenv("SYLVITE_PLACEMENT")) {
    inputs.insert(path);
  }
  for (const CompileOptions &each : options) {
    inputs.insert(each.placement.files.begin(), each.placement.files.end());
    inputs.insert(each.placement.profile);
    for (const DeviceCode &code : each.linked_code) {
      inputs.insert(code.name());
    }
  }
  std::string rule;
  for (const std::string &output : outputs) {
    rule += (rule.empty() ? "" : " ") + for_make(output);
  }
  rule += ":";
  for (const std::string &input : inputs) {
    // Device code from memory has a name that is no file's.
    if (std::error_code failure; std::filesystem::is_regular_file(input, failure)) {
      rule += " " + for_make(input);
    }
  }
  return rule + "\n";
}

} // namespace sylvite::ir
