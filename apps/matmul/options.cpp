#include "matmul/options.h"

#include "matmul/ahead_of_time/built_in.h"
#include "matmul/survey.h"
#include "support/flags.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <set>

namespace sylvite::apps::matmul {
namespace {

// The values of each flag. Everything runs with everything.
struct Choices {
  std::vector<Problem> sizes;
  std::vector<Precision> precisions;
  std::vector<std::string> transpositions;
  std::vector<int> batches;
  std::vector<const NamedSchedule *> schedules;
  std::map<std::string, std::vector<int>> knobs;
  bool tunes = false;
};

std::string flag_of_knob(std::string knob) {
  std::replace(knob.begin(), knob.end(), '_', '-');
  return knob;
}

std::vector<std::string> names_of(const std::vector<Precision> &precisions) {
  std::vector<std::string> names(precisions.size());
  std::transform(precisions.begin(), precisions.end(), names.begin(), [](Precision p) { return to_string(p); });
  return names;
}

std::vector<std::string> schedule_names() {
  std::vector<std::string> names;
  for (const NamedSchedule &schedule : schedules()) {
    names.push_back(schedule.name);
  }
  return names;
}

size_t index_of(const std::string &name, const std::vector<std::string> &names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw UsageError("'" + name + "' is not one of " + join(names, ", ") + ".");
  }
  return found - names.begin();
}

Problem parse_size(const std::string &text) {
  const std::vector<std::string> sides = split(text, 'x');
  if (sides.size() == 1) {
    const int side = parse_int(text, 1);
    return {side, side, side};
  }
  if (sides.size() != 3) {
    throw UsageError("'" + text + "' should be one number or MxNxK, such as 256 or 1000x999x1001.");
  }
  return {parse_int(sides[0], 1), parse_int(sides[1], 1), parse_int(sides[2], 1)};
}

void add_problem_flags(Flags &flags, Choices &choices) {
  flags.add_list("size", "SIZE", "N for squares, or MxNxK: A is M x K and B is K x N. Default: 1024.",
                 [&](const std::string &size) { choices.sizes.push_back(parse_size(size)); });
  flags.add_list("type", "TYPE", join(names_of(all_precisions()), ", ") + ". Default: f32.",
                 [&](const std::string &name) {
                   choices.precisions.push_back(all_precisions()[index_of(name, names_of(all_precisions()))]);
                 });
  flags.add_list("transpose", "AB", "nn, nt, tn or tt: t where A or B is stored transposed. Default: nn.",
                 [&](const std::string &name) {
                   index_of(name, {"nn", "nt", "tn", "tt"});
                   choices.transpositions.push_back(name);
                 });
  flags.add_list("batch", "N", "Independent products in one call. Default: 1.",
                 [&](const std::string &count) { choices.batches.push_back(parse_int(count, 1)); });
}

void add_schedule_flags(Flags &flags, Choices &choices) {
  flags.add_list("schedule", "NAME", "See below. Default: all that take the type.", [&](const std::string &name) {
    choices.schedules.push_back(&schedules()[index_of(name, schedule_names())]);
  });
  std::map<std::string, std::vector<std::string>> schedules_of_knob;
  for (const NamedSchedule &schedule : schedules()) {
    for (const auto &knob : schedule.default_knobs(Problem{})) {
      schedules_of_knob[knob.first].push_back(schedule.name);
    }
  }
  for (const auto &entry : schedules_of_knob) {
    flags.add_list(flag_of_knob(entry.first), "N", "Tunes " + join(entry.second, ", ") + ".",
                   [&choices, knob = entry.first](const std::string &value) {
                     choices.knobs[knob].push_back(parse_int(value, 1));
                   });
  }
}

std::vector<Problem> all_problems(const Choices &choices) {
  std::vector<Problem> problems;
  for (const Precision precision : choices.precisions) {
    for (const std::string &transposition : choices.transpositions) {
      for (const int batch : choices.batches) {
        for (const Problem &size : choices.sizes) {
          problems.push_back(
              {size.m, size.n, size.k, precision, transposition[0] == 't', transposition[1] == 't', batch});
        }
      }
    }
  }
  return problems;
}

void check_fits(const Problem &problem) {
  const double smallest_side = std::min({problem.m, problem.n, problem.k});
  const double largest_matrix = problem.operations() / 2 / smallest_side;
  if (largest_matrix * output_type(problem.precision).bytes() > std::numeric_limits<int>::max()) {
    throw UsageError(to_string(problem) + " is too large: each matrix, with its batch, must be under 2 GiB.");
  }
}

// The schedule with every combination of the values given for its knobs.
std::vector<Candidate> candidates_of(const NamedSchedule &schedule, const Problem &problem, const Choices &choices) {
  const Knobs defaults = schedule.default_knobs(problem);
  std::vector<Candidate> candidates = {{&schedule, defaults, true, schedule.name + "/" + to_string(problem)}};
  for (size_t i = 0; choices.tunes && i < schedule.tunings.size(); i++) {
    Candidate tuned = candidates[0];
    tuned.is_default = false;
    for (const auto &[knob, value] : schedule.tunings[i]) {
      if (!choices.knobs.contains(knob)) {
        tuned.knobs[knob] = value;
        tuned.name += "/" + knob + ":" + std::to_string(value);
      }
    }
    if (std::ranges::find(candidates, tuned.knobs, &Candidate::knobs) == candidates.end()) {
      candidates.push_back(tuned);
    }
  }
  for (const auto &[knob, values] : choices.knobs) {
    if (!defaults.contains(knob)) {
      continue;
    }
    std::vector<Candidate> varied;
    for (const Candidate &candidate : candidates) {
      for (const int value : values) {
        varied.push_back(
            {&schedule, candidate.knobs, false, candidate.name + "/" + knob + ":" + std::to_string(value)});
        varied.back().knobs[knob] = value;
      }
    }
    candidates = std::move(varied);
  }
  return candidates;
}

Sweep sweep_of(const Problem &problem, const Choices &choices) {
  check_fits(problem);
  Sweep sweep{problem, {}};
  for (const NamedSchedule *schedule : choices.schedules) {
    if (std::count(schedule->precisions.begin(), schedule->precisions.end(), problem.precision) > 0) {
      const std::vector<Candidate> candidates = candidates_of(*schedule, problem, choices);
      sweep.candidates.insert(sweep.candidates.end(), candidates.begin(), candidates.end());
    }
  }
  if (sweep.candidates.empty()) {
    throw UsageError("None of the chosen schedules takes --type " + to_string(problem.precision) + ".");
  }
  return sweep;
}

// A flag that would change nothing is a mistake.
void check_all_used(const Choices &choices, const std::vector<const NamedSchedule *> &named,
                    const std::vector<Sweep> &sweeps) {
  std::set<const NamedSchedule *> used_schedules;
  Knobs used_knobs;
  for (const Sweep &sweep : sweeps) {
    for (const Candidate &candidate : sweep.candidates) {
      used_schedules.insert(candidate.schedule);
      used_knobs.insert(candidate.knobs.begin(), candidate.knobs.end());
    }
  }
  for (const NamedSchedule *schedule : named) {
    if (!used_schedules.contains(schedule)) {
      throw UsageError(schedule->name + " takes only --type " + join(names_of(schedule->precisions), ",") + ".");
    }
  }
  for (const auto &knob : choices.knobs) {
    if (!used_knobs.contains(knob.first)) {
      throw UsageError("None of the chosen schedules is tuned by --" + flag_of_knob(knob.first) + ".");
    }
  }
}

Sweep ahead_of_time_sweep(const Problem &problem, const Choices &choices) {
  check_fits(problem);
  const NamedSchedule &schedule = built_in_schedule();
  const bool has_other_flags = !choices.knobs.empty() || choices.schedules != std::vector{&schedule};
  if (has_other_flags || problem.precision != built_in_problem.precision || problem.transpose_a ||
      problem.transpose_b || problem.batch != 1 || problem.n % 4 != 0) {
    throw UsageError("--ahead-of-time runs " + schedule.name +
                     " as it was built, so only --size can vary, and N must be a multiple of 4.");
  }
  const std::string name = schedule.name + "/" + to_string(problem) + "/ahead_of_time";
  return {problem, {{&schedule, schedule.default_knobs(built_in_problem), true, name}}};
}

void fill_in_defaults(Choices &choices) {
  const auto default_to = [](auto &values, const auto &value) {
    if (values.empty()) {
      values.emplace_back(value);
    }
  };
  default_to(choices.sizes, Problem{});
  default_to(choices.precisions, Precision::F32);
  default_to(choices.transpositions, "nn");
  default_to(choices.batches, 1);
  if (choices.schedules.empty()) {
    for (const NamedSchedule &schedule : schedules()) {
      choices.schedules.push_back(&schedule);
    }
  }
}

std::string help_text(const Flags &flags) {
  std::string text = R"(Usage: matmul_bench [FLAGS]

Compiles schedules of the row-major product C = A * B, checks each on random data, and times it beside cuBLAS in
alternating rounds. `ratio` is speed over cuBLAS's. A list runs every combination.

)" + flags.help() + "\nSchedules, with their types and their defaults at 1024:\n";
  for (const NamedSchedule &schedule : schedules()) {
    text +=
        "  " + schedule.name + ": " + schedule.summary + "\n      --type " + join(names_of(schedule.precisions), ",");
    for (const auto &[knob, value] : schedule.default_knobs({.precision = schedule.precisions.at(0)})) {
      text += " --" + flag_of_knob(knob) + " " + std::to_string(value);
    }
    text += '\n';
  }
  return text + R"(
Google Benchmark's flags work too, such as --benchmark_out=results.json.
Exits with 1 if a result is wrong or a problem has no schedule that runs, and with 2 for a bad flag.

Examples:
  matmul_bench --check --type f32 --size 256
  matmul_bench --size 1024,2048,4096
  matmul_bench --schedule ring --size 4096 --block-k 16,32 --stages 2,3,4
  matmul_bench --tune --type bf16 --size 4000x3000x1000

)";
}

} // namespace

std::string flags_of(const Candidate &candidate) {
  std::string flags = "--schedule " + candidate.schedule->name;
  for (const auto &[knob, value] : candidate.knobs) {
    flags += " --" + flag_of_knob(knob) + " " + std::to_string(value);
  }
  return flags;
}

Options parse_options(int argc, char **argv) {
  Options options;
  Choices choices;
  bool wants_help = false;
  Flags flags;
  flags.add_switch("check", "Verify without timing. With no GPU, this uses the simulator.", options.check_only);
  flags.add_switch("counts", "With --check on the simulator: show each kernel's accesses.", options.show_counts);
  flags.add_switch("ahead-of-time", "Run ring as it was compiled at build time. `ratio` is its speed over JIT's.",
                   options.ahead_of_time);
  flags.add_switch("tune", "Try each schedule's usual tile shapes, and print only the best.", options.tunes);
  std::optional<int> seed;
  int shape_count = 60;
  flags.add("survey", "SEED", "Time auto on bf16 shapes drawn from this seed, under CUDA graphs and with L2 cold.",
            [&](const std::string &given) { seed = parse_int(given, 0); });
  flags.add("shapes", "N", "How many --survey draws. Default: 60.",
            [&](const std::string &given) { shape_count = parse_int(given, 1); });
  add_problem_flags(flags, choices);
  add_schedule_flags(flags, choices);
  flags.add_switch("help", "Show this.", wants_help);
  options.benchmark_flags = flags.parse(argc, argv);
  if (wants_help) {
    options.help = help_text(flags);
    return options;
  }
  if (options.show_counts && !options.check_only) {
    throw UsageError("--counts needs --check, since the simulator times nothing.");
  }
  if (options.tunes && options.ahead_of_time) {
    throw UsageError("--tune cannot change what was compiled ahead of time.");
  }
  if (options.tunes && !options.benchmark_flags.empty()) {
    throw UsageError(options.benchmark_flags.front() + " does not go with --tune, which prints only the best.");
  }
  if (options.check_only && !options.benchmark_flags.empty()) {
    throw UsageError(options.benchmark_flags.front() + " is for timing, which --check leaves out.");
  }

  if (seed) {
    const bool is_auto = choices.schedules.empty() || choices.schedules == std::vector{&schedules().back()};
    if (!is_auto || !choices.sizes.empty() || !choices.batches.empty() || !choices.knobs.empty() || options.tunes ||
        options.ahead_of_time ||
        std::ranges::count(choices.precisions, Precision::BF16) != std::ssize(choices.precisions) ||
        std::ranges::count(choices.transpositions, "nt") != std::ssize(choices.transpositions)) {
      throw UsageError("--survey draws its own sizes, for --schedule auto --type bf16 --transpose nt.");
    }
    options.surveyed = draw_shapes(*seed, shape_count);
    return options;
  }

  const std::vector<const NamedSchedule *> named = choices.schedules;
  if (options.ahead_of_time && named.empty()) {
    choices.schedules = {&built_in_schedule()};
  }
  choices.tunes = options.tunes;
  if (options.tunes && choices.schedules.empty()) {
    for (const NamedSchedule &schedule : schedules()) {
      if (!schedule.tunings.empty()) {
        choices.schedules.push_back(&schedule);
      }
    }
  }
  fill_in_defaults(choices);
  for (const Problem &problem : all_problems(choices)) {
    options.sweeps.push_back(options.ahead_of_time ? ahead_of_time_sweep(problem, choices)
                                                   : sweep_of(problem, choices));
  }
  check_all_used(choices, named, options.sweeps);
  return options;
}

} // namespace sylvite::apps::matmul
