// The methods of Pipeline that make or apply a Schedule, and Halide's spellings of them.
#include <algorithm>
#include <charconv>
#include <filesystem>

#include "autoschedule/planner.h"
#include "ir/trial.h"
#include "lang/program/copy_funcs.h"

namespace sylvite {

namespace {

constexpr std::array<std::string_view, 5> autoscheduler_names{"sylvite", "mullapudi2016", "adams2019", "anderson2021",
                                                              "li2018"};

std::string lowercase(std::string text) {
  std::ranges::transform(text, text.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; });
  return text;
}

Schedule schedule_and_apply(const Pipeline &pipeline, const Target &target, const ir::Settings &settings) {
  Schedule schedule = ir::plan_schedule(pipeline, ir::target_to_schedule_for(pipeline, target), settings).schedule;
  ir::run_schedule(*ir::Access::contents(schedule), pipeline);
  return schedule;
}

} // namespace

Schedule Pipeline::autoschedule(const Target &target) const {
  return schedule_and_apply(*this, target, {});
}

void Pipeline::apply(const Schedule &schedule) const {
  const ir::ScheduleContents &steps = *ir::Access::contents(schedule);
  // A copy goes first, so that a step that is refused changes nothing.
  ir::run_schedule(steps, ir::copy_of(*this));
  ir::run_schedule(steps, *this);
}

AutoSchedulerResults Pipeline::apply_autoscheduler(const Target &target, const AutoschedulerParams &parameters) const {
  if (std::ranges::count(autoscheduler_names, lowercase(parameters.name)) == 0) {
    ir::user_error(
        "There is no autoscheduler called \"", parameters.name,
        "\". Name Sylvite, or one of Halide's, which all mean it: Mullapudi2016, Adams2019, Anderson2021 or Li2018.");
  }
  ir::Settings settings;
  for (const auto &[key, text] : parameters.extra) {
    // Halide's own settings, which need not be numbers, name no choice here.
    int value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size() &&
        !text.empty()) {
      settings[key] = value;
    }
  }
  return {target, parameters, schedule_and_apply(*this, target, settings).to_source(), {}};
}

void load_plugin(const std::string &name) {
  const std::string file = lowercase(std::filesystem::path(name).filename());
  if (std::ranges::none_of(autoscheduler_names,
                           [&](std::string_view known) { return file.find(known) != std::string::npos; })) {
    ir::user_error("load_plugin takes the name of an autoscheduler, such as autoschedule_adams2019, and not \"", name,
                   "\". Sylvite's own is built in, and it has no other plugins.");
  }
}

} // namespace sylvite
