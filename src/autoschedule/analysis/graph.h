// A pipeline as the autoscheduler sees it: which Funcs are best inlined, and how the rest then read each other.
#pragma once

#include "autoschedule/analysis/input_needs.h"
#include "autoschedule/analysis/roofline.h"

namespace sylvite::ir {

struct FuncNode;
struct StageNode;

/// By a stage, perhaps through inlined Funcs.
struct Read {
  StageNode *reader;
  FuncNode *source;
  /// In the reader's Vars and RVars.
  Point at;
};

struct StageNode {
  FuncNode *owner;
  const Definition *definition;
  /// Of its Vars and RVars.
  Spans spans = {};
  double iterations = 1;
  /// Of one iteration, with the inlined Funcs.
  double operations = 0;
  /// Of inputs, and of the other Funcs that are not inlined.
  std::vector<Read> reads = {};

  /// The RVars, innermost first.
  std::vector<Expr> rvars() const;
  /// How many iterations those have together.
  double domain() const;
  /// The Vars that it has loops over, the dense one first.
  std::vector<Expr> vars() const;
};

struct FuncNode {
  enum class State : uint8_t {
    Input,
    Inlined,
    /// It needs a place and loops.
    Open,
    /// The user has scheduled it, or a recipe has.
    Settled,
  };

  /// Null for a Buffer.
  FuncContents *func = nullptr;
  /// Producers have lower ones.
  int index = 0;
  State state = State::Open;
  bool is_output = false;
  /// Whether it must stay at root, though its loops are open.
  bool stays_at_root = false;
  /// Whether storing it, even as a copy, would change what the pipeline means or needs.
  bool cannot_be_stored = false;
  /// Whether it is inlined, and the compiler works out its values.
  bool is_folded = false;
  /// How many copies of its code there would be if it were inlined.
  double copies = 0;
  /// Whether it, or a Func inlined into it, cannot be in a kernel.
  bool needs_host = false;
  /// Whether the order of its points could be seen.
  bool has_effects = false;
  /// Of a point, and of its narrowest tuple element.
  int bytes = 0, narrowest_bytes = 0;
  /// What is read of it. `computed` also has what its updates touch.
  std::vector<Span> region = {}, computed = {};
  /// Its dimensions, the dense one first.
  std::vector<int> order = {};
  std::deque<StageNode> stages = {};
  std::vector<Read> uses = {};
  /// The Funcs whose definitions name it.
  std::vector<FuncNode *> callers = {};

  double points() const;
  /// Of all its stages, over its whole region.
  double operations() const;
  /// How often its points are read.
  double reads() const;
  /// How often they would be computed if it were inlined: once for all the channels of a reader's pixel.
  double evaluations() const;
  bool has_updates() const { return func->definitions.size() > 1; }
  /// Whether every update stores at the pure Vars.
  bool is_pointwise() const;
  /// In `order`.
  std::vector<Expr> vars() const;
  const Span &span_of(const Expr &variable) const;
};

class Graph {
public:
  Graph(const Pipeline &pipeline, const Machine &machine, const Examples &examples);

  /// Producers first.
  const std::vector<FuncContents *> &funcs() const { return funcs_; }
  FuncNode &node(const FuncContents &func) const { return *nodes_.at(func.id); }
  /// What a Reference in a definition of `caller` reads.
  FuncNode &source_of(const FuncContents &caller, const Expr &read);
  Point point_of(const Expr &read, const Spans &spans);
  const std::vector<FuncNode *> &outputs() const { return outputs_; }

  /// Whether an open Func is better inlined than given a stage at root. If so, it is.
  bool inline_after_all(FuncNode &own) const;

private:
  void classify(FuncNode &own, const std::unordered_set<uint64_t> &loop_owners);
  /// Returns whether `reader` leads to `source` through Funcs that are, or now become, inlined.
  bool inline_path(const FuncNode &reader, const FuncNode &source, std::unordered_map<const FuncNode *, bool> &known);
  void keep_prefetched_reads(const FuncNode &own);
  void find_region(FuncNode &own);
  void find_order(FuncNode &own) const;
  void add_stages(FuncNode &own);
  bool must_be_inlined(const FuncNode &own);
  bool is_cheap_to_inline(const FuncNode &own) const;
  bool is_folded_where_read(const FuncNode &own);
  void pass_on_uses(FuncNode &own);
  void add_use(Read use);

  const Machine &machine_;
  std::vector<FuncContents *> funcs_;
  /// By the id of a Func or a Buffer.
  std::unordered_map<uint64_t, std::unique_ptr<FuncNode>> nodes_;
  std::vector<FuncNode *> outputs_, buffers_;
  Estimator estimator_;
  InputNeeds input_needs_{estimator_};
  /// The Funcs that are, or that lead to, one computed in some other Func's loop.
  std::unordered_set<const FuncNode *> enclosed_;
  std::unordered_set<uint64_t> known_uses_;
};

} // namespace sylvite::ir
