// A pipeline that is ready to run in this process, and the calling of it.
#pragma once

#include "compile/jit/jit.h"
#include "lang/program/snapshot.h"

namespace sylvite::ir {

/// What an EntryPoint takes. It starts with the Embedded buffers filled in, and allocates only for a very long list.
class ArgumentList {
public:
  explicit ArgumentList(const Snapshot &source);
  ArgumentList(const ArgumentList &) = delete;
  ArgumentList &operator=(const ArgumentList &) = delete;

  /// `address` is that of a scalar's value or of a buffer's descriptor.
  void set(Snapshot::Slot slot, const void *address) {
    pointers_[slot.is_buffer ? slot.index : buffer_count_ + slot.index] = const_cast<void *>(address);
  }
  void *const *data() const { return pointers_; }

private:
  std::array<void *, 128> few_;
  std::vector<void *> many_;
  void **pointers_ = few_.data();
  size_t buffer_count_;
};

/// The handlers of one call: the context's, and where it has none the pipeline's.
class Call {
public:
  /// The context may be null.
  Call(JITUserContext *context, const JITHandlers &fallback);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  /// These two throw RuntimeError on failure, or tell the error handler and return the code.
  int run(EntryPoint entry, const ArgumentList &arguments);
  int fail(int code, const std::string &message) const;
  /// Reports the runtime's latest error, unless `code` is 0.
  int check(int code) const { return code == 0 ? 0 : fail(code, sylvite_last_error()); }

  const sylvite_context_t *runtime_context() const { return &runtime_context_; }
  /// Has the runtime tell the error handler itself, for a use that goes through neither `run` nor `check`.
  void report_errors_at_once();

private:
  /// Makes a handler of the runtime's call this member of `handlers_`, if that is set.
  template <auto Handler, class Result, class... Arguments>
  void forward(Result (*&runtime_handler)(void *, Arguments...));

  JITUserContext own_context_;
  JITUserContext *context_;
  JITHandlers handlers_;
  sylvite_context_t runtime_context_{};
};

/// The code of one pipeline, or of several that were linked, loaded into this process.
struct JitModule {
  JitModule(std::vector<Program> programs, const Target &requested, const std::map<std::string, JITExtern> &externs);

  Target target;
  Code code;
  LoadedCode loaded;
};

struct CompiledPipeline {
  /// `requested` is not the unknown target.
  CompiledPipeline(Snapshot snapshot, const Target &requested, const std::map<std::string, JITExtern> &externs);
  /// One of the pipelines of a module that is already compiled.
  CompiledPipeline(Snapshot snapshot, const Target &requested, std::shared_ptr<const JitModule> linked, size_t index);

  const Binding &binding(Snapshot::Slot slot) const {
    return *(slot.is_buffer ? source.buffers : source.scalars)[slot.index];
  }

  /// Its Program has been used up.
  Snapshot source;
  Target requested;
  std::shared_ptr<const JitModule> module;
  EntryPoint entry;
};

} // namespace sylvite::ir
