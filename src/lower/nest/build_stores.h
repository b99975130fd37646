// The innermost statement of a stage: its stores, with each read tied to the storage that holds it, under its guards.
#pragma once

#include "lower/host/needed_stages.h"
#include "lower/nest/nest.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

struct StoreBuilder {
  Program &program;
  const CallGraph &graph;
  /// For each Function, when it is needed at all, and the storage that it has here.
  const Needs &needs;
  std::vector<Storage> &storage;
  /// The Function behind each Array of that storage, by id.
  const std::unordered_map<uint64_t, int> &owners;
  Analyzer &analyzer;

  Stmt build(const Nest &nest, const Site &site) const;

private:
  /// Whether the values add nothing where the guard is false. The tensor cores take no guard, so for them the values
  /// are changed to make it so.
  bool add_nothing_past(const Expr &guard, const Nest &nest, const std::vector<Expr> &point,
                        std::vector<Expr> &values) const;
  /// Makes the peak or the weights of an online reduction right with no guard, if `nest` is one of those.
  bool mask_online_term(const Expr &guard, const Nest &nest, const Site &site, Expr &value) const;
};

} // namespace sylvite::ir
