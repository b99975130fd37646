// The schedule of one Func at root, and of the Funcs that it takes in, while a recipe writes it.
#pragma once

#include "autoschedule/analysis/group.h"
#include "autoschedule/script/writer.h"

namespace sylvite::ir {

/// Values that replace a recipe's own choices. A key is a choice's name, or for one kernel `<its head's label>.<name>`.
using Settings = std::map<std::string, int>;

/// A choice that the tuner may make otherwise.
struct Knob {
  std::string key;
  int value;
  std::vector<int> options;
};

class Draft {
public:
  /// How much of the compiler must accept it, before it is kept.
  enum class Check : uint8_t { Directives, Lowering, LoweringWithAnySharedSize };

  Draft(Graph &graph, FuncNode &head, Prelude &prelude, const Machine &machine, const Settings &settings,
        bool is_cautious);
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;

  int choose(const char *name, int usual, std::vector<int> options = {});

  /// Takes the group's Funcs, and puts a plain copy in the place of each that must also be stored at root.
  void adopt(const Group &group);
  /// The Func at root, and the one that has a node's definitions. They differ once there is such a copy.
  Handle stored(const FuncNode &node) { return writer.func(*node.func); }
  Handle defining(const FuncNode &node);
  /// Puts the head at root, with its dense dimension first.
  Handle root();

  /// The extent that a span has in a call, if a Schedule can ask for it; else the estimate.
  Term size_of(const Span &span);
  /// A length of piece that cuts `span` into about `wanted` pieces at the estimated size, and into fewer as the result
  /// grows, so that the partial results stay small. It is a multiple of `step`.
  Term piece_length(const Span &span, int wanted, int step, const FuncNode &result);

  /// Says what the kernel is, and goes on to name the members that have each of these places.
  void describe(const std::string &what,
                const std::vector<std::pair<const char *, std::vector<FuncNode *>>> &places = {});

  Graph &graph;
  FuncNode &head;
  const Machine &machine;
  /// Set once a recipe's first draft has been refused. It then leaves out whatever it can do without.
  bool is_cautious;
  Writer writer;
  Check check = Check::Directives;
  /// Whether what it reads at root must stay there.
  bool needs_stored_sources = false;
  std::vector<Knob> knobs;
  /// The head and its siblings, and all that they take in.
  std::vector<FuncNode *> heads, members;
  std::string description;

private:
  const Settings &settings_;
  std::unordered_map<const FuncNode *, Term> sources_;
};

/// The Funcs that have these nodes' definitions.
Terms handles_of(Draft &draft, const std::vector<FuncNode *> &nodes);

/// As messages name it.
std::string name_of(const FuncNode &node);

} // namespace sylvite::ir
