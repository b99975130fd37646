// Schedules as values, which the autoscheduler and the tuner make. See docs/guides/autoscheduler.md.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sylvite/target.h"

namespace sylvite {

namespace ir {
struct Access;
struct ScheduleContents;
} // namespace ir

/// A list of directives, which names the Funcs that they are for. It is immutable, and tied to no Pipeline.
class Schedule {
public:
  /// Has no directives.
  Schedule();

  /// Statements that can take the place of the call that made it. The language is "cpp" or "python".
  std::string to_source(const std::string &language = "cpp") const;

  /// The contents of a schedule file.
  std::string to_text() const;
  static Schedule from_text(const std::string &text);
  void save(const std::string &path) const;
  static Schedule load(const std::string &path);

private:
  friend struct ir::Access;
  std::shared_ptr<const ir::ScheduleContents> contents_;
};

// Halide's spellings. The name of each of its autoschedulers means Sylvite's own. Of `extra`, only the names of
// Sylvite's own choices count.

struct AutoschedulerParams {
  AutoschedulerParams() = default;
  AutoschedulerParams(std::string name, std::map<std::string, std::string> extra = {})
      : name(std::move(name)), extra(std::move(extra)) {}

  std::string name;
  std::map<std::string, std::string> extra;
};

struct AutoSchedulerResults {
  Target target;
  AutoschedulerParams autoscheduler_params;
  std::string schedule_source;
  /// Always empty.
  std::vector<uint8_t> featurization;
};

/// Loads nothing, since the autoscheduler is built in. It refuses a name that is not an autoscheduler's.
void load_plugin(const std::string &name);

} // namespace sylvite
