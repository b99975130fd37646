#include "attention/options.h"

#include <algorithm>

namespace sylvite::apps::attention {
namespace {

void add_choice(Flags &flags, const std::string &name, const std::vector<std::string> &choices,
                const std::function<void(int)> &take) {
  flags.add(name, "NAME", join(choices, ", ") + ". Default: " + choices[0] + ".", [=](const std::string &given) {
    const auto found = std::ranges::find(choices, given);
    if (found == choices.end()) {
      throw UsageError("'" + given + "' is not one of " + join(choices, ", ") + ".");
    }
    take(static_cast<int>(found - choices.begin()));
  });
}

} // namespace

void add_problem_flags(Flags &flags, Problem &problem) {
  add_choice(flags, "pass", {"forward", "backward", "decoding"}, [&](int i) { problem.pass = static_cast<Pass>(i); });
  add_choice(flags, "variant", {"plain", "causal", "window", "softcap", "alibi", "documents", "ragged"},
             [&](int i) { problem.variant = static_cast<Variant>(i); });
  add_choice(flags, "type", {"bf16", "f16"}, [&](int i) { problem.type = i == 0 ? BFloat(16) : Float(16); });
  add_choice(flags, "head-size", {"128", "64", "256"}, [&](int i) { problem.head_size = std::array{128, 64, 256}[i]; });
  const auto add_count = [&](const std::string &name, const std::string &help, int &count) {
    flags.add(name, "N", help + " Default: " + std::to_string(count) + ".",
              [&count](const std::string &given) { count = parse_int(given, 1); });
  };
  add_count("batch", "Sequences.", problem.batch);
  add_count("heads", "Heads of queries.", problem.heads);
  add_count("group", "How many of those share a head of keys and values.", problem.group);
  add_count("queries", "In each sequence.", problem.queries);
  add_count("keys", "In each sequence.", problem.keys);
  flags.add_list("knob", "NAME=N",
                 "Tunes the schedule: warpgroups, keys, slots, query_slots, persistent, staged, overlap or waves.",
                 [&](const std::string &given) {
                   const std::vector<std::string> parts = split(given, '=');
                   const std::vector<std::string> names{"warpgroups", "keys",   "slots",   "query_slots",
                                                        "persistent", "staged", "overlap", "waves"};
                   if (parts.size() != 2 || std::ranges::count(names, parts[0]) == 0) {
                     throw UsageError("'" + given + "' should be one of " + join(names, ", ") +
                                      ", then = and a number.");
                   }
                   problem.knobs[parts[0]] = parse_int(parts[1], 0);
                 });
}

void check_problem(const Problem &problem) {
  if (problem.heads % problem.group != 0) {
    throw UsageError("--heads must be a multiple of --group.");
  }
  if (problem.pass == Pass::Decoding && problem.variant != Variant::Plain) {
    throw UsageError("Decoding attends to all the keys of each sequence, so it takes no --variant.");
  }
  if (problem.variant != Variant::Plain && problem.variant != Variant::Ragged && problem.queries > problem.keys) {
    throw UsageError("A causal variant needs at least as many --keys as --queries.");
  }
  if (2.0 * problem.head_size * std::max(problem.queries * 1.0, problem.keys * 1.0 / problem.group) * problem.heads *
          problem.batch >
      INT32_MAX) {
    throw UsageError("Each array must be under 2 GiB.");
  }
}

} // namespace sylvite::apps::attention
