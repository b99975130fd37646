// The generator's options that fill in CompileOptions, and the list of the files that they read.
#pragma once

#include "ir/support.h"
#include "sylvite/compile_options.h"

namespace sylvite::ir {

class ModuleFlags {
public:
  static const char *help();

  /// Returns whether `word` is one of these options. `next_word` gives its value.
  bool parse(const std::string &word, Callback<std::string()> next_word);

  /// These come after the pipeline's own, and so have the last word.
  CompileOptions applied_to(CompileOptions options) const;

  /// Empty unless one was asked for.
  const std::string &depfile() const { return depfile_; }

private:
  CompileOptions given_;
  bool has_strategy_ = false;
  std::vector<std::string> link_flags_;
  std::string depfile_;
};

/// A rule for make or ninja: the outputs depend on each file that a compile with one of these options reads.
std::string dependency_rule(const std::vector<std::string> &outputs, const std::vector<CompileOptions> &options);

} // namespace sylvite::ir
