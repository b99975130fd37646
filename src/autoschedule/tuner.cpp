// Pipeline::tune: changes the recipes' choices, one at a time and then a few together, and keeps each change that makes
// a call quicker.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <random>
#include <ranges>
#include <set>
#include <thread>

#include <unistd.h>

#include "autoschedule/planner.h"
#include "autoschedule/test_bench.h"
#include "compile/cache/cache.h"
#include "compile/cache/key.h"
#include "compile/quiet_call.h"
#include "compile/targets.h"
#include "ir/interrupt.h"
#include "ir/trial.h"
#include "lang/program/copy_funcs.h"
#include "lang/program/snapshot.h"
#include "sylvite/compile_options.h"
#include "sylvite/compiled_module.h"

namespace sylvite {

namespace ir {
namespace {

/// A smaller gain could be noise.
constexpr double least_gain = 1.01;

/// How many joint changes in a row may fail before it stops.
constexpr size_t most_fruitless_draws = 400;

struct Candidate {
  Settings settings;
  Plan plan = {};
  /// Undefined if it is refused, or is a schedule that has been tried.
  Callable callable = {};
};

class Tuner {
public:
  Tuner(const Pipeline &pipeline, const Target &target, TestBench &bench, double seconds)
      : pipeline_(pipeline), target_(target), bench_(bench), seconds_(seconds),
        shows_progress_(isatty(STDERR_FILENO) != 0) {}
  Tuner(const Tuner &) = delete;
  Tuner &operator=(const Tuner &) = delete;
  ~Tuner() {
    if (shows_progress_ && tried_ > 0) {
      std::fputc('\n', stderr);
    }
  }

  Schedule search() {
    best_.plan = plan_schedule(pipeline_, target_, {}, bench_.examples());
    seen_.insert(best_.plan.schedule.to_text());
    best_.callable = compiled(best_.plan.schedule);
    bench_.take_as_right(best_.callable);
    first_seconds_ = best_seconds_ = bench_.seconds_of(best_.callable);
    while (has_time() && (gains_by_single_changes() || gains_by_a_joint_change())) {
    }
    return best_.plan.schedule;
  }

private:
  bool gains_by_single_changes() {
    bool has_gained = false;
    for (size_t next = 0; next < best_.plan.knobs.size() && has_time();) {
      std::vector<Candidate> batch = candidates_from(next);
      compile_all(batch);
      has_gained = race(batch) || has_gained;
    }
    return has_gained;
  }

  /// Some choices pay only together, as a narrower patch does with a deeper one.
  bool gains_by_a_joint_change() {
    for (size_t drawn = 0; drawn < most_fruitless_draws && !best_.plan.knobs.empty() && has_time(); drawn += cores_) {
      std::vector<Candidate> batch(cores_);
      std::ranges::generate(batch, [&] { return Candidate{joint_change()}; });
      compile_all(batch);
      if (race(batch)) {
        return true;
      }
    }
    return false;
  }

  /// Of two or three choices of one kernel. The costlier kernels, whose knobs come first, are drawn more often.
  Settings joint_change() {
    const auto kernel_of = [](const Knob &knob) { return knob.key.substr(0, knob.key.rfind('.')); };
    std::vector<Knob> knobs = best_.plan.knobs;
    const std::string kernel = kernel_of(knobs[std::min(random_() % knobs.size(), random_() % knobs.size())]);
    std::erase_if(knobs, [&](const Knob &knob) { return kernel_of(knob) != kernel || knob.options.size() < 2; });
    std::ranges::shuffle(knobs, random_);
    Settings settings = best_.settings;
    for (Knob &knob : knobs | std::views::take(2 + random_() % 2)) {
      std::ranges::shuffle(knob.options, random_);
      const auto other = std::ranges::find_if(knob.options, [&](int option) { return option != knob.value; });
      settings[knob.key] = other != knob.options.end() ? *other : knob.value;
    }
    return settings;
  }

  bool has_time() const { return std::chrono::steady_clock::now() - start_ < std::chrono::duration<double>(seconds_); }

  Callable compiled(const Schedule &schedule) const {
    Pipeline copy = copy_of(pipeline_);
    run_schedule(*Access::contents(schedule), copy);
    return copy.compile_to_callable(bench_.inputs(), target_);
  }

  /// The other values of the next knobs, until there is one for each core.
  std::vector<Candidate> candidates_from(size_t &next) const {
    std::vector<Candidate> batch;
    for (; next < best_.plan.knobs.size() && batch.size() < cores_; next++) {
      const Knob &knob = best_.plan.knobs[next];
      for (const int option : std::set(knob.options.begin(), knob.options.end())) {
        if (option != knob.value) {
          batch.emplace_back(Candidate{best_.settings}).settings[knob.key] = option;
        }
      }
    }
    return batch;
  }

  void compile_all(std::vector<Candidate> &batch) {
    std::atomic<size_t> next = 0;
    std::mutex mutex;
    const auto work = [&](const std::stop_token &stop) {
      const Trial trial;
      for (size_t i = next++; i < batch.size() && has_time() && !stop.stop_requested(); i = next++) {
        Candidate &candidate = batch[i];
        try {
          candidate.plan = plan_schedule(pipeline_, target_, candidate.settings, bench_.examples());
          std::unique_lock lock(mutex);
          if (seen_.insert(candidate.plan.schedule.to_text()).second) {
            lock.unlock();
            candidate.callable = compiled(candidate.plan.schedule);
            if (has_real_gpu_) {
              // The driver then assembles it now, on this core, and not at its first call.
              candidate.callable.compiled_module().report();
            }
          }
        } catch (const Error &) {
          continue;
        }
      }
    };
    std::vector<std::jthread> helpers;
    std::generate_n(std::back_inserter(helpers), std::min(cores_, std::max<size_t>(batch.size(), 1)) - 1,
                    [&] { return std::jthread(work); });
    work({});
    std::ranges::for_each(helpers, &std::jthread::join);
  }

  bool race(std::vector<Candidate> &batch) {
    bool has_gained = false;
    for (Candidate &candidate : batch) {
      check_interrupt();
      if (!candidate.callable.defined() || !bench_.can_run(candidate.callable)) {
        continue;
      }
      tried_++;
      // Clocks drift, so one that looks quicker is timed again in turn with the best.
      if (bench_.seconds_of(candidate.callable) < best_seconds_ * least_gain) {
        const auto [own, held] = bench_.seconds_in_turn(candidate.callable, best_.callable);
        best_seconds_ = held;
        // Comparing large outputs takes far longer than timing does, so only a winner's are compared.
        if (own * least_gain < held && bench_.is_right(candidate.callable)) {
          best_ = std::move(candidate);
          best_seconds_ = own;
          has_gained = true;
        }
      }
      if (shows_progress_) {
        std::fprintf(stderr, "\rTuning %s: %d schedules tried; %.1f us, from %.1f ",
                     pipeline_.outputs()[0].given_name().c_str(), tried_, best_seconds_ * 1e6, first_seconds_ * 1e6);
      }
    }
    return has_gained;
  }

  const Pipeline &pipeline_;
  Target target_;
  TestBench &bench_;
  double seconds_;
  bool shows_progress_;
  bool has_real_gpu_ =
      target_.has_gpu_feature() && present_device().value_or(sylvite_device_info_t()).is_simulated == 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t cores_ = std::max(std::thread::hardware_concurrency(), 1U);
  std::set<std::string> seen_;
  std::minstd_rand random_{std::random_device()()};
  Candidate best_;
  double first_seconds_ = 0, best_seconds_ = 0;
  int tried_ = 0;
};

/// All that the best schedule depends on; nothing if that cannot be told.
std::optional<std::string> tuning_question(const Pipeline &pipeline, const Target &target, const TestBench &bench,
                                           double seconds) {
  CompileRequest request{{}, target, {}};
  request.programs.push_back(snapshot(pipeline, &bench.inputs()).program);
  const std::optional<CacheKey> key = cache_key(request);
  const std::string device = target.has_gpu_feature() ? present_device().value_or(sylvite_device_info_t()).name : "";
  return key ? std::optional(
                   concat("tune ", std::string(key->digest.begin(), key->digest.end()), bench.sizes(), device, seconds))
             : std::nullopt;
}

} // namespace
} // namespace ir

Schedule Pipeline::tune(const RealizationArg &outputs, double seconds, const Target &target) const {
  if (!(seconds >= 0)) {
    ir::user_error("tune was given ", seconds, " seconds. Give it a time that is not negative.");
  }
  const Target chosen = ir::for_this_machine(ir::target_to_schedule_for(*this, target));
  ir::TestBench bench(*this, outputs, chosen.has_gpu_feature());
  const auto search = [&] { return std::optional(ir::Tuner(*this, chosen, bench, seconds).search().to_text()); };
  const std::optional<std::string> question = ir::tuning_question(*this, chosen, bench, seconds);
  const std::optional<std::string> text = question ? ir::cached_answer(*question, search) : search();
  Schedule schedule = Schedule::from_text(text.value_or(""));
  apply(schedule);
  return schedule;
}

} // namespace sylvite
