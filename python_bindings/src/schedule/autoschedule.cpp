// Schedule, and the methods of Func and Pipeline that make or apply one.
#include <nanobind/stl/map.h>

#include "arrays/call.h"
#include "bindings.h"

namespace sylvite::python {
namespace {

void bind_schedule(nb::module_ &module) {
  nb::class_<Schedule> type(module, "Schedule", "A list of directives, which names the Funcs that they are for.");
  type.def(nb::init<>())
      .def("__str__", [](const Schedule &self) { return self.to_source("python"); })
      .def("__getstate__", &Schedule::to_text)
      .def("__setstate__",
           [](Schedule *self, const std::string &text) { new (self) Schedule(Schedule::from_text(text)); })
      .def_static("from_text", &Schedule::from_text, "Reads what to_text gives.", "text"_a)
      .def_static("load", [](const Path &path) { return Schedule::load(path); }, "Reads a schedule file.", "path"_a);
  add_method(type, "to_source", R"(Statements that can take the place of the call that made it, in "python" or "cpp".)",
             &Schedule::to_source, "language"_a = "python");
  add_method(type, "to_text", "The contents of a schedule file.", &Schedule::to_text);
  add_method(
      type, "save", "Writes a schedule file.", [](const Schedule &self, const Path &path) { self.save(path); },
      "path"_a);
}

void bind_halide_spellings(nb::module_ &module) {
  using Extra = std::map<std::string, std::string>;
  nb::class_<AutoschedulerParams>(module, "AutoschedulerParams",
                                  "For apply_autoscheduler. Each of Halide's names means Sylvite's own.")
      .def(nb::init<std::string, Extra>(), "name"_a = "", "extra"_a = Extra())
      .def_rw("name", &AutoschedulerParams::name, "Of the autoscheduler.")
      .def_rw("extra", &AutoschedulerParams::extra, "Values for the autoscheduler's choices.");
  nb::class_<AutoSchedulerResults>(module, "AutoSchedulerResults", "What apply_autoscheduler did.")
      .def_ro("target", &AutoSchedulerResults::target, "What it scheduled for.")
      .def_ro("autoscheduler_params", &AutoSchedulerResults::autoscheduler_params, "What it was given.")
      .def_ro("schedule_source", &AutoSchedulerResults::schedule_source, "The schedule, as C++.")
      .def_ro("featurization", &AutoSchedulerResults::featurization, "Always empty.");
  add_function(
      module, "load_plugin", "Loads nothing, since the autoscheduler is built in.",
      [](const Path &name) { load_plugin(name); }, "lib_name"_a);
}

} // namespace

void bind_autoschedule(nb::module_ &module) {
  bind_schedule(module);
  bind_halide_spellings(module);
  const auto target = "target"_a = nb::none();
  for (const nb::handle type : {nb::type<Pipeline>(), nb::type<Func>()}) {
    add_method(
        type, "autoschedule",
        "Schedules each Func that has no schedule yet, for the estimated sizes, and returns what it did.",
        [](const AnyPipeline &self, const Target &machine) { return self.autoschedule(machine); }, target,
        WithoutGil());
    add_method(
        type, "tune",
        "As autoschedule, by timing candidates for about this long on the Params' present values, and on outputs like "
        "these arrays. No array changes. The result is kept in the cache.",
        [](const AnyPipeline &self, nb::handle outputs, double seconds, const Target &machine) {
          return tune(self, outputs, seconds, machine);
        },
        "outputs"_a, "seconds"_a = 60.0, target);
    add_method(
        type, "apply",
        "Gives the Funcs a Schedule's directives. It changes nothing if that does not match the pipeline.",
        [](const AnyPipeline &self, const Schedule &schedule) { self.apply(schedule); }, "schedule"_a, WithoutGil());
  }
  add_method(
      nb::type<Pipeline>(), "apply_autoscheduler", "As autoschedule, in Halide's spelling.",
      [](const Pipeline &self, const Target &machine, const AutoschedulerParams &parameters) {
        return self.apply_autoscheduler(machine, parameters);
      },
      "target"_a, "autoscheduler_params"_a, WithoutGil());
}

} // namespace sylvite::python
