// Linker: compiles separately written pipelines into one GPU module, with one constant bank.
#pragma once

#include "sylvite/callable.h"
#include "sylvite/compile_options.h"

namespace sylvite {

class Linker {
public:
  /// These options govern the module. Of the pipelines' own, only the linked code is kept.
  explicit Linker(CompileOptions options = {}) : options_(std::move(options)) {}

  /// The arguments are as for `compile_to_callable`.
  Linker &add(const Pipeline &pipeline, const std::vector<Argument> &arguments);

  /// Declares that these ImageParams are one table, which then exists once. A call fails unless it is given `table`
  /// for each of them. The table's contents may still change.
  Linker &share(const Buffer<> &table, const std::vector<Argument> &inputs);

  /// A Callable for each pipeline, in the order in which they were added.
  std::vector<Callable> link(const Target &target = Target()) const;

private:
  CompileOptions options_;
  std::vector<std::pair<Pipeline, std::vector<Argument>>> pipelines_;
  std::vector<std::pair<Buffer<>, std::vector<Argument>>> shared_;
};

} // namespace sylvite
