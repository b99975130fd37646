// A script while it is being drawn at random, with as much of its structure as a likely schedule needs.
#pragma once

#include <algorithm>
#include <random>
#include <set>

#include "schedules/script.h"
#include "schedules/values.h"

namespace sylvite::fuzz {

struct Read {
  std::string source;
  /// About how many of the source's points one point needs.
  int points = 1;
  /// At the reader's own Vars.
  bool is_pointwise = false;
  /// A tile of constant size then needs one of constant size.
  bool is_local = true;
  /// Not a shift of the reader's point, so that the box around it and another read may be large.
  bool is_warped = false;
};

struct DraftLoop {
  enum class Kind : uint8_t { Serial, Unrolled, Vectorized, Parallel, Block, Thread };

  std::string name;
  /// 0 unless it is a constant.
  int extent = 0;
  bool is_reduction = false;
  Kind kind = Kind::Serial;
  /// Whether it comes from a fuse, so that a piece of it may span whole rows.
  bool is_fused = false;
  /// The stage, as `f.pure()` or `f.update(0)`.
  std::string owner = {};
  /// Whether an iteration covers a constant number of points.
  bool has_constant_body = false;

  friend bool operator==(const DraftLoop &, const DraftLoop &) = default;
};

struct DraftStage {
  /// What a schedule may do with the RVars. Each allows what those before it do.
  enum class Freedom : uint8_t { InOrder, Associative, Commutative, Independent };

  /// Innermost first.
  std::vector<DraftLoop> loops;
  std::vector<Read> reads = {};
  Freedom freedom = Freedom::InOrder;
  /// Whether it stores at its Vars in every dimension.
  bool stores_at_vars = true;
  bool has_inline_reduction = false;
  /// Whether its RDom was drawn to be empty often.
  bool may_be_empty = false;
};

struct DraftFunc {
  std::string name;
  std::vector<TypeRef> types;
  int dimensions = 0;
  /// None for an input.
  std::vector<DraftStage> stages = {};
  bool is_output = false;
  /// A plain copy of an input, perhaps padded with zeros or gathered through a table.
  bool is_copy = false;
  /// For an input that has fixed bounds: those.
  Box bounds = {};
  bool is_compiled_in = false;
  bool is_extern = false;

  bool is_input() const { return stages.empty(); }
};

/// What an algorithm dwells on. Each is drawn for a whole script, since its faults need several choices to meet.
struct Themes {
  bool fractions = false;
  /// NaNs and infinities among the fractions.
  bool special_floats = false;
  bool float_coordinates = false;
  bool overflow = false;
  /// A Param, p1, so large that an index with it may overflow.
  bool huge_param = false;
  bool gathers = false;
  bool empty_extents = false;
  bool in_place = false;
  bool undef = false;
  bool extern_stages = false;
  /// Conditions on RVars, and origins, that come from the table `marks`.
  bool ragged = false, loaded_origins = false;
  bool scans = false;
  /// Independent Funcs with the same loops, for compute_with.
  bool twins = false;
};

class Draft {
public:
  explicit Draft(uint64_t seed) : engine_(seed) {}

  int between(int least, int greatest) { return least + static_cast<int>(engine_() % (greatest - least + 1)); }
  bool chance(int percent) { return between(0, 99) < (is_bold && percent <= 15 ? 3 * percent : percent); }
  template <class Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[engine_() % items.size()];
  }
  template <class Item>
  const Item &pick(const std::vector<Item> &items) {
    return items[engine_() % items.size()];
  }

  template <class... Parts>
  void say(const Parts &...parts) {
    script += concat(parts..., '\n');
  }
  /// Names, for the tally, what no one directive shows.
  void note(const std::string &feature) { notes.insert(feature); }
  /// A name that nothing has yet, and that is no type's, as f16 is.
  std::string fresh(const std::string &prefix) {
    const std::string name = concat(prefix, names_++);
    return type_named(name) ? fresh(prefix) : name;
  }

  DraftFunc &func(const std::string &name) { return *std::ranges::find(funcs, name, &DraftFunc::name); }

  std::string script;
  std::set<std::string> notes;
  /// Producers first.
  std::vector<DraftFunc> funcs;
  Themes themes;
  bool uses_gpu = false;
  /// Most scripts are small. They find most faults, and LLVM takes a fraction of the time over them.
  bool is_large = false;
  /// Makes rare choices commoner, so that they meet in one script.
  bool is_bold = false;
  /// Whether every buffer is laid out for wide copies.
  bool is_aligned = false;

private:
  std::mt19937_64 engine_;
  int names_ = 0;
};

inline std::string var_name(int dimension) {
  return {"xyz"[dimension]};
}

/// The loops over the Vars of a Func.
inline std::vector<DraftLoop> var_loops(int dimensions) {
  std::vector<DraftLoop> loops(dimensions);
  for (int d = 0; d < dimensions; d++) {
    loops[d].name = var_name(d);
  }
  return loops;
}

/// Stencils, reductions, scans, scatters and tuples over a few inputs.
void draw_algorithm(Draft &draft);
void draw_schedule(Draft &draft);
/// A matrix product with its schedule and calls. Few schedules drawn freely would reach the tensor cores.
void draw_matmul(Draft &draft);
/// The same for a kernel that has TMA or warpgroups, and no product.
void draw_tiles(Draft &draft);
/// Reductions, scans, convolutions and attention, for the autoscheduler.
void draw_rows(Draft &draft);
/// Up to about a hundred stages of pyramids, stencils, tables and gathers, also for the autoscheduler.
void draw_pyramid(Draft &draft);
/// A few stencils with large windows, likewise.
void draw_stencils(Draft &draft);
/// Rows beside sums of their columns, in place, or scattered.
void draw_row_pass(Draft &draft, bool autoschedules);
/// Ends a script with the autoscheduler, which gets estimates that have nothing to do with the calls.
void draw_autoschedule(Draft &draft);

} // namespace sylvite::fuzz
