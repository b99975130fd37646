// fuzz_schedules: no accepted schedule changes the answer, races or crashes.
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <mutex>
#include <regex>
#include <set>
#include <thread>

#include "schedules/random_script.h"
#include "schedules/script.h"
#include "schedules/shrink.h"
#include "schedules/tally.h"
#include "schedules/worker.h"
#include "support/flags.h"

namespace sylvite::fuzz {

namespace {

using Kind = Outcome::Kind;

struct Options {
  int seed = 1, scripts = std::numeric_limits<int>::max(), accepted = std::numeric_limits<int>::max();
  int seconds = 0, jobs = 1, patience = 300, failures = 1, percent_large = 5, percent_autoscheduled = 20;
  Targets targets = Targets::Both;
  std::vector<std::string> replays;
  bool keeps_going = false, on_real_gpu = false, prints = false, shrinks_not = false, shows_reasons = false,
       helps = false;
};

std::string shrunk(const std::string &script, const Outcome &failure, Worker &worker) {
  // Each attempt at a hang would take all of the patience.
  if (failure.message.starts_with("Hang")) {
    return script;
  }
  return to_text(shrink(parse_script(script), [&](const Script &candidate) {
    const Outcome outcome = worker.run(to_text(candidate));
    return outcome.kind == Kind::Failed && gist_of(outcome.message) == gist_of(failure.message);
  }));
}

std::string failure_report(const std::string &source, const std::string &script, const Outcome &failure, Worker &worker,
                           const Options &options) {
  const std::string smallest = options.shrinks_not ? script : shrunk(script, failure, worker);
  const Outcome last = smallest == script ? failure : worker.run(smallest);
  worker.stop();
  std::string report = "# FAILED: " + source + "\n";
  std::istringstream lines(last.kind == Kind::Failed ? last.message : failure.message);
  for (std::string line; std::getline(lines, line);) {
    report += "# " + line + "\n";
  }
  return report + smallest + "\n";
}

/// What two reports of one fault are likely to share: the gist of the message, and the words that the shrunk script
/// uses.
std::set<std::string> signature_of(const std::string &report, const Outcome &failure) {
  std::set<std::string> words{gist_of(failure.message)};
  const std::function<void(const Term &)> collect = [&](const Term &term) {
    // Funcs and inputs have numbers in their names, as most types do.
    if (term.kind != Term::Kind::Name && term.name.find_first_of("0123456789") == std::string::npos) {
      words.insert(term.name);
    }
    std::ranges::for_each(term.parts, collect);
  };
  std::ranges::for_each(parse_script(report), collect);
  return words;
}

/// A script must be right, or refused with the text that follows `# refused: ` in it.
bool replay(const std::filesystem::path &path, Worker &worker, const Options &options) {
  std::ifstream file(path);
  const std::string script = file ? concat(file.rdbuf()) : throw apps::UsageError("Cannot read " + path.string());
  const std::string mark = "# refused: ";
  const size_t start = script.find(mark);
  const std::string refusal = start == std::string::npos
                                  ? ""
                                  : script.substr(start + mark.size(), script.find('\n', start) - start - mark.size());
  const Outcome outcome = worker.run(script);
  if (outcome.kind == Kind::Failed) {
    std::cout << failure_report(path, script, outcome, worker, options);
    return false;
  }
  const bool is_expected =
      refusal.empty() ? outcome.kind == Kind::Right : outcome.message.find(refusal) != std::string::npos;
  std::cout << (is_expected ? "ok " : "UNEXPECTED ") << path.filename().string()
            << (is_expected ? "" : ": " + (outcome.kind == Kind::Right ? "accepted" : outcome.message)) << '\n';
  return is_expected;
}

bool replay_all(const Options &options) {
  std::set<std::filesystem::path> files;
  for (const std::string &path : options.replays) {
    if (std::filesystem::is_directory(path)) {
      files.insert(std::filesystem::directory_iterator(path), {});
    } else {
      files.insert(path);
    }
  }
  Worker worker(options.patience);
  return !files.empty() &&
         std::ranges::count_if(files, [&](const auto &file) { return !replay(file, worker, options); }) == 0;
}

bool search(const Options &options) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(options.seconds);
  std::mutex mutex;
  Tally tally;
  std::map<std::set<std::string>, uint64_t> first_seeds;
  int started = 0;
  auto work = [&] {
    Worker worker(options.patience);
    for (std::unique_lock lock(mutex); started < options.scripts && tally.count(Kind::Right) < options.accepted &&
                                       (options.keeps_going || tally.count(Kind::Failed) < options.failures) &&
                                       (options.seconds == 0 || std::chrono::steady_clock::now() < deadline);) {
      const uint64_t seed = static_cast<uint64_t>(options.seed) + started++;
      lock.unlock();
      std::string script = random_script(seed, options.targets, options.percent_large, options.percent_autoscheduled);
      if (options.on_real_gpu) {
        script = std::regex_replace(script, std::regex("cuda_capability_1.."), "cuda_capability_90");
      }
      const auto start = std::chrono::steady_clock::now();
      const Outcome outcome = worker.run(script);
      const int64_t milliseconds = (std::chrono::steady_clock::now() - start) / std::chrono::milliseconds(1);
      std::string report =
          outcome.kind == Kind::Failed ? failure_report(concat("seed ", seed), script, outcome, worker, options)
          : options.prints
              ? concat("# seed ", seed, ", ", milliseconds,
                       " ms: ", outcome.kind == Kind::Right ? "right" : outcome.message, "\n", script, "\n")
              : "";
      lock.lock();
      if (outcome.kind == Kind::Failed) {
        const uint64_t first = first_seeds.try_emplace(signature_of(report, outcome), seed).first->second;
        report = first == seed ? report : concat("# FAILED: seed ", seed, ", much as seed ", first, " did\n\n");
      }
      std::cout << report << std::flush;
      tally.add(script, outcome);
    }
  };
  {
    std::vector<std::jthread> threads(options.jobs);
    std::ranges::generate(threads, [&] { return std::jthread(work); });
  }
  std::cout << "Seeds " << options.seed << " to " << int64_t{options.seed} + started - 1 << ", kernels on "
            << (options.on_real_gpu ? "the GPU" : "the simulator") << ". ";
  tally.print(std::cout, options.shows_reasons);
  return tally.count(Kind::Failed) == 0 && tally.count(Kind::Right) > 0;
}

apps::Flags flags_for(Options &options) {
  apps::Flags flags;
  auto add_number = [&](const char *name, const char *help, int &value) {
    flags.add(name, "N", help, [&value](const std::string &given) { value = apps::parse_int(given, 1); });
  };
  add_number("seed", "The first script's seed; the others follow it (1)", options.seed);
  add_number("scripts", "Stop after this many scripts", options.scripts);
  add_number("accepted", "Stop once this many have been accepted and right", options.accepted);
  add_number("seconds", "Stop after this long", options.seconds);
  add_number("failures", "Stop after this many failures (1)", options.failures);
  add_number("jobs", "Scripts to run at once (1)", options.jobs);
  add_number("patience", "Seconds of CPU time after which a script counts as a hang (300)", options.patience);
  add_number("large", "The percentage of scripts with more Funcs, dimensions and splits (5)", options.percent_large);
  flags.add("autoscheduled", "N", "The percentage of scripts that the autoscheduler schedules (20)",
            [&](const std::string &given) { options.percent_autoscheduled = apps::parse_int(given, 0); });
  flags.add("only", "cpu|gpu", "Draw schedules for one side only", [&](const std::string &side) {
    options.targets = side == "cpu"   ? Targets::Cpu
                      : side == "gpu" ? Targets::Gpu
                                      : throw apps::UsageError("Expected cpu or gpu");
  });
  flags.add("replay", "PATH", "Run this script, or those in this folder, instead",
            [&](const std::string &path) { options.replays.push_back(path); });
  flags.add_switch("real-gpu", "Run kernels on an sm_90 GPU, not on the simulator", options.on_real_gpu);
  flags.add_switch("keep-going", "Go on after any number of failures", options.keeps_going);
  flags.add_switch("print", "Print every script with its outcome", options.prints);
  flags.add_switch("no-shrink", "Print a failing script as it is", options.shrinks_not);
  flags.add_switch("reasons", "Count the reasons why scripts were not accepted", options.shows_reasons);
  flags.add_switch("help", "Show this", options.helps);
  return flags;
}

int run(int argc, char **argv) {
  Options options;
  const apps::Flags flags = flags_for(options);
  flags.parse(argc, argv);
  if (options.helps) {
    std::cout << "Runs random pipelines under random schedules, and compares them with an evaluator.\n\n"
              << flags.help();
    return 0;
  }
  options.on_real_gpu ? unsetenv("SYLVITE_DEVICE") : setenv("SYLVITE_DEVICE", "sim", 1);
  setenv("SYLVITE_VERIFY", "1", 0);
  setenv("SYLVITE_CACHE", "0", 1);
  // So few multiprocessors make persistent blocks take several tiles.
  setenv("SYLVITE_SIM_SM_COUNT", "3", 0);
  return (options.replays.empty() ? search(options) : replay_all(options)) ? 0 : 1;
}

} // namespace

} // namespace sylvite::fuzz

int main(int argc, char **argv) {
  using namespace sylvite;
  if (argc == 2 && std::string(argv[1]) == fuzz::Worker::flag) {
    return fuzz::Worker::serve();
  }
  return apps::run_main("fuzz_schedules", [&] { return fuzz::run(argc, argv); });
}
