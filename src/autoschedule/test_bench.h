// Runs the tuner's candidates on copies of the example arguments.
#pragma once

#include "autoschedule/analysis/estimator.h"
#include "sylvite/callable.h"

namespace sylvite::ir {

class TestBench {
public:
  /// Takes the values that the pipeline's inputs have now.
  TestBench(const Pipeline &pipeline, const Pipeline::RealizationArg &outputs, bool is_for_gpu);

  /// What a candidate is compiled to take.
  const std::vector<Argument> &inputs() const { return inputs_; }
  const Examples &examples() const { return examples_; }
  /// The shapes and the integers, as text.
  const std::string &sizes() const { return sizes_; }

  /// Later candidates are held to this one's results. It throws if the call fails.
  void take_as_right(const Callable &callable);
  /// Whether a call succeeds, with those results but for the rounding of floats.
  bool is_right(const Callable &callable);

  /// Calls it once, so that its code is loaded before it is timed. False if that fails.
  bool can_run(const Callable &callable);
  double seconds_of(const Callable &callable);
  /// Medians of rounds in which the two take turns.
  std::pair<double, double> seconds_in_turn(const Callable &first, const Callable &second);

private:
  void prepare();
  void run(const Callable &callable, int times);
  void run_afresh(const Callable &callable);

  bool is_for_gpu_;
  std::vector<Argument> inputs_;
  Examples examples_;
  std::string sizes_;
  /// One of the two for each input.
  std::vector<std::pair<Buffer<>, uint64_t>> values_;
  std::vector<sylvite_buffer_t *> given_outputs_;
  std::vector<bool> is_in_place_;
  std::vector<Buffer<>> outputs_, right_outputs_;
};

} // namespace sylvite::ir
