// Ahead-of-time code: one C function, with a version of its pipeline for each target.
#pragma once

#include "codegen/codegen.h"
#include "lang/program/snapshot.h"

namespace sylvite::ir {

/// A pipeline as it is scheduled for one target.
struct Variant {
  Target target;
  Pipeline pipeline;
  std::vector<Argument> inputs;
  /// What the autoscheduler did, if it ran.
  std::string schedule_source = {};
};

/// What the caller sees.
struct Signature {
  std::string name;
  /// The inputs, then the outputs.
  std::vector<Argument> arguments;
  /// Whether a `void *` for the handlers comes before them.
  bool has_user_context = false;
  std::vector<Target> targets;
};

struct CompiledVariant {
  Target target;
  /// Its Program has been used up.
  Snapshot source;
  /// It has bitcode, and no object.
  Code code;
};

/// Compiles when something first needs it.
class Library {
public:
  /// Throws unless the variants can be one function of this name.
  Library(const std::string &name, std::vector<Variant> variants);

  const Signature &signature() const { return signature_; }
  /// The only symbols that these define are those that the C header declares.
  const std::string &object();
  std::string assembly();
  std::string archive();
  /// With several targets, these have each one's text after a comment that names it.
  std::string ptx();
  std::string lowered_stmt() const;
  std::string schedule_source() const;
  std::string report(bool as_json);

private:
  const std::vector<CompiledVariant> &compiled();
  std::string heading(const Target &target) const;

  Signature signature_;
  std::vector<Variant> variants_;
  std::vector<CompiledVariant> compiled_;
  std::string object_;
};

} // namespace sylvite::ir
