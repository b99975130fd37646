// Kernels without a matmul whose tiles TMA loads and stores, or whose threads come in warpgroups.
#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

class TileDrawer {
public:
  explicit TileDrawer(Draft &draft)
      : draft_(draft), type_(type_named(draft.pick({"i32", "i32", "f32", "u16", "u8", "i64"}))),
        width_(draft.pick({16, 32})), rows_(draft.pick({32 / width_, 2, 4})), steps_(draft.between(1, 4)),
        grouping_(draft.pick({NoGroups, GroupsInStep, GroupsInStep, GroupsAroundSteps})),
        groups_(grouping_ == NoGroups ? 1 : draft.pick({1, 2, 2})),
        height_(grouping_ == GroupsInStep ? rows_ * groups_ : rows_), has_fixed_width_(draft.chance(50)),
        has_tma_(grouping_ == NoGroups || draft.chance(80)) {}

  void draw() {
    draft_.say("target(cuda, cuda_capability_", has_tma_ ? draft_.pick({90, 90, 90, 90, 100, 120}) : 80,
               draft_.chance(10) ? ", no_barrier_elision)" : ")");
    std::string value = near(add_source());
    for (int count = draft_.pick({0, 1, 1, 2}); count > 0; count--) {
      value = add_middle(value);
    }
    if (draft_.chance(20)) {
      value = concat("(", value, " - ", near(add_source()), ")");
    }
    add_output(value);
    draft_.script += schedule_;
    for (int count = draft_.between(1, 2); count > 0; count--) {
      const int origin = draft_.pick({0, 0, 1, -1});
      draft_.say("call(", has_fixed_width_ ? concat("0, ", width_) : concat(origin * 16, ", ", any_width()), ", ",
                 paged_rows_ > 0 ? concat("0, ", paged_rows_)
                                 : concat(is_paged_ ? 0 : origin * 3, ", ", draft_.between(1, 2 * block_height() + 2)),
                 ")");
    }
  }

private:
  enum Grouping : uint8_t { NoGroups, GroupsInStep, GroupsAroundSteps };

  /// Schedules follow the whole algorithm.
  template <class... Parts>
  void direct(const std::string &subject, const Parts &...parts) {
    schedule_ += concat(subject, '.', parts..., '\n');
  }

  int block_height() const { return rows_ * groups_ * steps_; }
  int any_width() { return stores_by_tma_ ? 16 * draft_.between(1, 3) : draft_.between(1, 48); }

  /// A read that crosses threads.
  std::string near(const std::string &func) {
    const std::string x = has_fixed_width_ ? draft_.pick<std::string>({"x", concat(width_ - 1, " - x")}) : "x";
    std::string own = concat(func, "(", x, ", y)");
    if (func[0] != 'w' || is_paged_ || draft_.chance(50)) {
      return own;
    }
    const char *shift = has_fixed_width_ ? draft_.pick({"", " + 1", has_tma_ ? " + 2" : " - 1"}) : "";
    if (*shift != 0) {
      direct(func, "align_bounds(x, ", 128 / type_->bits, ", 0)");
    }
    return concat("(", own, " + ", func, "(x", shift, ", y", draft_.pick({" + 1", " - 1", " + 2"}), ") * 3)");
  }

  /// The row of an input that a page table gives for y.
  std::string paged_row() {
    const std::string table = draft_.fresh("t"), page = draft_.fresh("page");
    is_paged_ = true;
    draft_.note("origins from memory");
    draft_.say(table, " = image(i32, 1)");
    draft_.say(page, "(x) = ", table, "(x) + 1");
    if (const int place = draft_.between(0, 5); place == 0) {
      direct(page, "compute_root()");
      direct(page, "gpu_single_thread()");
    } else if (place <= 2) {
      direct(page, "compute_at(out, ", draft_.pick({"x", "step"}), ")");
      direct(page, "store_in(", draft_.pick({"GPUShared", "Global"}), ")");
    }
    return concat("clamp(", page, "(y / ", height_, "), 0, 3) * ", height_, " + y % ", height_);
  }

  std::string add_source() {
    const std::string image = draft_.fresh("in"), tile = draft_.fresh("w");
    const int kind = draft_.between(0, 9);
    if (kind < 3) {
      draft_.say(image, " = image(", type_->name, ", 0, ", draft_.between(1, 50), ", 0, ", draft_.between(1, 20), ")");
      draft_.say(tile, " = constant_exterior(", image, ", 0)");
    } else {
      draft_.say(image, " = image(", type_->name, ", 2)");
      const std::string row = kind < 6 && sources_ == 0 ? paged_row() : "y";
      draft_.say(tile, "(x, y) = ", image, "(x, ", row, ")");
    }
    sources_++;
    draft_.say("layout(", image, draft_.chance(50) ? ", aligned)" : ", aligned, promised)");
    const bool by_tma = has_tma_ && draft_.chance(85), has_ring = draft_.chance(70);
    direct(tile, "compute_at(out, step)");
    direct(tile, "store_in(", by_tma || draft_.chance(60) ? "GPUSharedAsync" : "GPUShared", ")");
    direct(tile, by_tma ? "gpu_copy(TMA)" : "gpu_copy()");
    if (has_ring) {
      direct(tile, "ring_buffer(", draft_.between(2, 4), ")");
    }
    if (by_tma && grouping_ == GroupsInStep && draft_.chance(has_ring ? 60 : 20)) {
      direct(tile, "async()");
    }
    return tile;
  }

  /// Gives a stage thread loops, of which a warpgroup has room for 32 x 4.
  void spread(const std::string &stage) {
    direct(stage, "split(x, x, xt, ", grouping_ == NoGroups ? 32 : draft_.pick({8, 16, 32}), ")");
    direct(stage, "split(y, y, yt, ", draft_.pick({1, 2, 4}), ")");
    direct(stage, "reorder(xt, yt, x, y)");
    direct(stage, "gpu_threads(xt, yt)");
  }

  /// The level of the stages between the loads and the output.
  std::string level() const { return is_per_group_ ? "compute_at(out, group)" : "compute_at(out, step)"; }

  std::string add_stored(const std::string &value, const char *memory) {
    const std::string func = draft_.fresh("f");
    draft_.say(func, "(x, y) = ", value);
    direct(func, level());
    direct(func, "store_in(", memory, ")");
    return func;
  }

  std::string add_middle(const std::string &value) {
    const int kind = draft_.between(0, 9);
    if (kind >= 7 && has_fixed_width_) {
      return add_row_reduction(value);
    }
    const bool is_global = kind >= 4 && draft_.chance(70);
    const std::string func = add_stored(value + " + 1", is_global ? "Global" : "GPUShared");
    spread(func);
    if ((is_per_group_ || grouping_ == GroupsAroundSteps) && is_global) {
      draft_.note("Global inside a warpgroup");
    }
    if (kind < 2 && has_tma_) {
      draft_.note("TMA store that the kernel reads");
      const std::string copy = add_stored(func + "(x, y)", "Global");
      direct(copy, "gpu_copy(TMA)");
      return near(copy);
    }
    if (kind == 2 && !is_per_group_) {
      draft_.note("ring that threads fill");
      direct(func, "ring_buffer(2)");
    }
    if (kind == 3) {
      draft_.note("compute_with in a kernel");
      const std::string twin = add_stored(value + " * 3", draft_.pick({"GPUShared", "Global"}));
      spread(twin);
      direct(twin, "compute_with(", func, ", ", draft_.pick({"y", "x", "yt", "xt"}), ", AlignStart)");
      return concat("(", near(func), " - ", near(twin), ")");
    }
    return near(func);
  }

  std::string add_row_reduction(const std::string &value) {
    const std::string terms = draft_.fresh("f"), total = draft_.fresh("f"), domain = draft_.fresh("r");
    const std::string update = total + ".update(0)", rvar = domain + "x";
    draft_.say(terms, "(x, y) = ", value);
    draft_.say(domain, " = rdom(0, ", width_, ")");
    draft_.say(total, "(x) = ", type_->name, "(0)");
    draft_.say(total, "(x) = ", draft_.chance(50) ? concat("max(", total, "(x), ") : concat("(", total, "(x) + "),
               terms, "(", rvar, ", x))");
    direct(total, level());
    const int threads = draft_.pick({8, 32, 32, 32, 64});
    direct(update, "gpu_reduce(", rvar, ", ", grouping_ == NoGroups ? threads : std::min(threads, 32), ")");
    if (draft_.chance(60)) {
      direct(update, "split(x, x, xt, ", draft_.pick({2, 4}), ")");
      direct(update, "gpu_threads(xt)");
    }
    if (grouping_ != NoGroups) {
      draft_.note("lanes inside or beside warpgroups");
    }
    return concat("(", terms, "(x, y) - ", total, "(y))");
  }

  void add_output(const std::string &value) {
    stores_by_tma_ = has_tma_ && draft_.chance(30);
    std::string stored = value;
    if (stores_by_tma_) {
      const std::string result = draft_.fresh("f");
      draft_.say(result, "(x, y) = ", value);
      direct(result, "compute_at(out, ", grouping_ == GroupsInStep ? "group)" : "step)");
      direct(result, "store_in(GPUShared)");
      spread(result);
      if (grouping_ != GroupsInStep && draft_.chance(50)) {
        direct(result, "ring_buffer(2)");
      }
      stored = result + "(x, y)";
    }
    draft_.say("out(x, y) = ", stored);
    draft_.say("output(out)");
    draft_.say("layout(out, ", stores_by_tma_ ? "aligned" : draft_.pick({"aligned", "padded", "transposed"}), ")");
    if (has_fixed_width_) {
      draft_.say("out.bound(x, 0, ", width_, ")");
    }
    if (is_paged_ && draft_.chance(has_tma_ ? 10 : 50)) {
      draft_.say("out.set_min(y, 0)");
    } else if (is_paged_) {
      paged_rows_ = !has_tma_           ? draft_.between(1, 2 * block_height())
                    : draft_.chance(85) ? 2 * block_height()
                                        : height_ * draft_.between(1, 2 * steps_);
      draft_.say("out.bound(y, 0, ", paged_rows_, ")");
    }
    draft_.say("out.split(x, x, xi, ", width_, ")");
    draft_.say("out.split(y, y, yi, ", height_, ")");
    draft_.say("out.split(y, y, step, ", steps_, ")");
    if (grouping_ == NoGroups) {
      draft_.say("out.reorder(xi, yi, step, x, y)");
    } else {
      const bool is_inside = grouping_ == GroupsInStep;
      draft_.say("out.split(", is_inside ? concat("yi, group, yi, ", rows_) : concat("y, y, group, ", groups_), ")");
      draft_.say("out.reorder(xi, yi, ", is_inside ? "group, step" : "step, group", ", x, y)");
      draft_.say("out.gpu_warpgroups(group)");
    }
    draft_.say("out.gpu_blocks(x, y)");
    draft_.say(stores_by_tma_ ? "out.gpu_copy(xi, yi, TMA)" : "out.gpu_threads(xi, yi)");
    if (draft_.chance(15)) {
      draft_.say("out.gpu_blocks_per_sm(2)");
    }
    if (draft_.chance(20)) {
      draft_.say("out.gpu_persistent()");
    }
    if (draft_.chance(15)) {
      draft_.say("out.gpu_max_registers(", draft_.pick({64, 96, 168, 255}), ")");
    }
  }

  Draft &draft_;
  TypeRef type_;
  /// A warpgroup, or else the block, takes `width_` by `rows_` points at each of its steps.
  int width_, rows_, steps_;
  Grouping grouping_;
  int groups_;
  /// Of the tile that is loaded at a step.
  int height_;
  bool has_fixed_width_, has_tma_;
  bool is_per_group_ = grouping_ == GroupsInStep && draft_.chance(60);
  bool is_paged_ = false, stores_by_tma_ = false;
  int sources_ = 0, paged_rows_ = 0;
  std::string schedule_;
};

} // namespace

void draw_tiles(Draft &draft) {
  TileDrawer(draft).draw();
}

} // namespace sylvite::fuzz
