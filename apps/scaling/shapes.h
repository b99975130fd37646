// Programs that can be made as long as one likes, each in a way of its own.
#pragma once

#include <sylvite/sylvite.h>

#include <functional>
#include <string>
#include <vector>

namespace sylvite::apps {

struct LongProgram {
  Callable callable;
  /// Runs it, and compares the result with plain C++.
  std::function<bool(const Callable &)> is_right;
};

struct Shape {
  std::string name;
  bool on_gpu;
  /// A length that takes a fraction of a second.
  int length;
  /// Defines, schedules and compiles it.
  LongProgram (*compile)(int length, const Target &target);
};

const std::vector<Shape> &shapes();

} // namespace sylvite::apps
