// The part of a snapshot that finds the pipeline's arguments and applies their constraints.
#pragma once

#include <deque>
#include <map>

#include "lang/program/parameter.h"
#include "lang/program/snapshot.h"

namespace sylvite::ir {

/// Gives each name once: a repeat gets `$1`, `$2`...
class UniqueNames {
public:
  std::string operator()(const std::string &name) {
    const int earlier = counts_[name]++;
    return earlier == 0 ? name : (*this)(concat(name, "$", earlier));
  }

private:
  std::unordered_map<std::string, int> counts_;
};

TableRequest table_request_of(const Buffer<> &buffer);

class SnapshotArguments {
public:
  explicit SnapshotArguments(Snapshot &snapshot) : snapshot_(snapshot) {}

  /// Adds the buffers of one output Func, and returns their Arrays. Call it for each output before anything else.
  std::vector<ArrayRef> add_output(const std::vector<std::shared_ptr<ParameterContents>> &elements);

  /// What stands in the Program for a node whose operands are already converted. It converts the variables of
  /// parameters, reads of images and the numbers of effects, and returns any other node as it is.
  Expr convert_node(const Expr &node);
  /// Converts all of an expression that uses no Func, Var or RVar. An undefined one stays so.
  Expr convert(const Expr &e);

  /// Fills in the arguments and the signature, once everything else is converted.
  void finish(const std::vector<Argument> *listed);

private:
  struct Entry {
    std::shared_ptr<Binding> binding;
    /// Null if nothing holds the constraints any more.
    std::shared_ptr<ParameterContents> parameter;
    ScalarArgument scalar;
    BufferArgument buffer;
    /// The elements of the output tuple that this is one of.
    std::vector<Entry *> siblings;
    Snapshot::Slot slot;
  };

  Entry &add(const std::shared_ptr<Binding> &binding, const std::string &name);
  Entry &entry_for(const std::shared_ptr<Binding> &binding);
  Entry &entry_for(const EmbeddedBuffer &embedded);
  Entry &entry_for(const Argument &argument);
  const Expr &shape(Entry &entry, Field field, int dimension);
  void apply_constraints(Entry &entry);
  void place(Entry &entry);
  std::vector<Entry *> inferred_signature();
  void check_signature(const std::vector<Entry *> &signature) const;

  Snapshot &snapshot_;
  /// In order of discovery.
  std::deque<Entry> entries_;
  std::unordered_map<uint64_t, Entry *> by_id_;
  std::unordered_map<uint64_t, uint64_t> effect_numbers_;
  UniqueNames names_;
};

} // namespace sylvite::ir
