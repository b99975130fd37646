#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

/// Each has the inputs `a` and `b`, and the RDom `r0` of `p0` points.
class RowsDrawer {
public:
  explicit RowsDrawer(Draft &draft)
      : draft_(draft), length_(draft.chance(5) ? draft.between(0, 1) : draft.between(2, draft.pick({9, 70, 300}))) {}

  void draw() {
    if (draft_.uses_gpu) {
      draft_.say("target(cuda, cuda_capability_", draft_.pick({75, 80, 86, 90, 90, 90, 90, 120}), ")");
    }
    const auto kind =
        draft_.pick({&RowsDrawer::statistics, &RowsDrawer::softmax, &RowsDrawer::totals, &RowsDrawer::histogram,
                     &RowsDrawer::scattered_rows, &RowsDrawer::scan, &RowsDrawer::scan, &RowsDrawer::state_space,
                     &RowsDrawer::convolution, &RowsDrawer::attention, &RowsDrawer::attention});
    const bool needs_floats = kind == &RowsDrawer::softmax || kind == &RowsDrawer::attention;
    type_ =
        needs_floats ? draft_.pick({"f32", "bf16", "f16"}) : draft_.pick({"f32", "f32", "bf16", "f64", "i32", "u8"});
    sum_ = type_ == "f64" ? "f64" : type_named(type_)->is_float() ? "f32" : "i32";
    draft_.say("p0 = param(i32, ", length_, ")");
    draft_.say("estimate(p0, ", draft_.pick({40, 200, 4096, 4096, 100000, 3000000}), ")");
    has_fixed_rows_ = kind == &RowsDrawer::softmax && length_ > 0 && draft_.chance(40);
    draft_.say(has_fixed_rows_ ? concat("r0 = rdom(0, ", length_, ")")
                               : concat("r0 = rdom(", draft_.pick({0, 0, 0, 3, -8}), ", p0)"));
    for (const char *input : {"a", "b"}) {
      draft_.say(input, " = image(", type_, ", 2)");
      draft_.say("data(", input, draft_.chance(30) && type_ == "f32" ? ", fractions)" : ", small)");
      draft_.say("layout(", input, ", ", draft_.pick({"dense", "aligned", "aligned", "padded", "transposed"}), ")");
    }
    (this->*kind)();
    draft_.say("output(out)");
    for (int call = 0; call < 2; call++) {
      const int left = starts_at_zero_ ? 0 : draft_.pick({0, 0, 8, -3}),
                top = starts_at_zero_ ? 0 : draft_.pick({0, 0, -5});
      draft_.say("call(", left, ", ", width_ > 0 ? width_ : draft_.between(1, 90), ", ", top, ", ",
                 draft_.between(1, most_rows_), ")");
    }
    estimates_.empty() ? draw_autoschedule(draft_) : draft_.say(estimates_);
  }

private:
  std::string wide(const std::string &value) const { return concat(sum_, "(", value, ")"); }

  std::string folded(const std::string &old, const std::string &term) {
    const int lot = draft_.between(0, 3);
    return lot < 2 ? concat(old, " + ", term) : concat(lot == 2 ? "max(" : "min(", old, ", ", term, ")");
  }

  void maybe_output(const std::string &func) {
    if (draft_.chance(35)) {
      draft_.say("output(", func, ")");
      draft_.say(func, ".set_min(x, 0)");
      draft_.say("out.set_min(x, 0)\nout.set_min(y, 0)");
      starts_at_zero_ = true;
      estimates_ = "autoschedule(4096, 4096)";
    }
  }

  void statistics() {
    if (draft_.chance(25)) {
      draft_.say("r0.where(r0x % 3 != 1)");
    }
    const bool is_variance = sum_ != "i32" && draft_.chance(50);
    draft_.say("first(x) = ", is_variance
                                  ? concat("sum(r0, ", wide("a(r0x, x)"), ") / ", wide("max(p0, 1)"))
                                  : wide(concat(draft_.pick({"sum", "maximum"}), "(r0, ", wide("a(r0x, x)"), ")")));
    const std::string gap = concat("(", wide("a(r0x, x)"), " - first(x))");
    draft_.say("second(x) = ", wide("0"));
    draft_.say("second(x) = ", is_variance ? concat("second(x) + ", gap, " * ", gap)
                                           : folded("second(x)", gap + " * " + wide("b(r0x, 0)")));
    draft_.say("out(x, y) = ", wide("b(x, y)"), " * first(y) + second(y)");
    maybe_output(draft_.pick({"first", "second"}));
  }

  /// Defines `weight` and `total` from `score`.
  void weigh() {
    const std::string mask =
        draft_.pick<std::string>({"", "x <= y + 3", "x <= y + 9 && y - 20 < x", "x % 5 != 2", "y * 2 - 8 <= x"});
    if (!mask.empty()) {
      draft_.note("a softmax with a mask");
    }
    draft_.say("logit(x, y) = ", mask.empty() ? "score(x, y)"
                                              : concat("select(", mask, ", score(x, y), ",
                                                       draft_.pick({"-inf", "-inf", "-1.0e30"}), ")"));
    draft_.say("top(x) = maximum(r0, logit(r0x, x))");
    draft_.say("weight(x, y) = exp(logit(x, y) - top(y))");
    draft_.say("total(x) = f32(0)\ntotal(x) = total(x) + weight(r0x, x)");
  }

  void softmax() {
    draft_.say("score(x, y) = f32(a(x, y)) * ", draft_.pick({"0.25", "1.0", "3.0"}));
    weigh();
    if (has_fixed_rows_) {
      draft_.say("out(x, y) = select(top(y) > -inf, weight(x, y) / total(y), 0.0)\nout.bound(x, 0, ", length_, ")");
      starts_at_zero_ = true;
      width_ = length_;
      return;
    }
    // Where the plain order gives a NaN, an online one may give anything.
    draft_.say("out(x, y) = select(top(y) > -inf, ", draft_.pick({"f32(b(x, y)) / total(y)", "total(y) + top(y)"}),
               ", 0.0)");
  }

  void attention() {
    const int depth = draft_.pick({16, 32, 64, 24});
    draft_.say("p1 = param(i32, ", draft_.chance(70) ? depth : draft_.between(1, 70), ")\nestimate(p1, ", depth, ")");
    draft_.say("r1 = rdom(0, ", draft_.chance(50) ? "p1" : concat(depth), ")");
    draft_.say("v = image(", type_, ", 2)\ndata(v, small)");
    draft_.say("dot(x, y) = f32(0)\ndot(x, y) = dot(x, y) + f32(a(r1x, y)) * f32(b(r1x, x))");
    draft_.say("score(x, y) = dot(x, y) * 0.015625", draft_.chance(25) ? " + f32(x - y) * 0.03125" : "");
    weigh();
    draft_.say("mixed(x, y) = f32(0)\nmixed(x, y) = mixed(x, y) + f32(", type_, "(weight(r0x, y))) * f32(v(x, r0x))");
    draft_.say("out(x, y) = select(top(y) > -inf, mixed(x, y) / total(y), 0.0)");
    width_ = draft_.between(1, 40);
    most_rows_ = length_ > 70 ? 20 : 140;
    estimates_ = concat("autoschedule(", draft_.pick({32, 64}), ", ", draft_.pick({64, 4096, 100000}), ")");
  }

  void totals() {
    const std::string term = wide(draft_.pick<std::string>({"a(x, r0x)", "a(r0x, x)", "a(r0x, 0)"})) +
                             (draft_.chance(40) ? " * " + wide("b(r0x, y)") : "");
    draft_.say("sums(x, y) = ", wide(draft_.pick({"0", "x"})));
    draft_.say("sums(x, y) = ", folded("sums(x, y)", term));
    draft_.say("out(x, y) = sums(x, y)", draft_.pick({"", " * 2", " + sums(x + 1, y)"}));
    estimates_ = concat("autoschedule(", draft_.pick({1, 30, 4096}), ", ", draft_.pick({1, 1, 3, 500}), ")");
  }

  void scattered_rows() {
    const std::string at = "sums(x, clamp(i32(b(r0x, 0)) + 8, 0, 15))";
    draft_.say("sums(x, y) = ", wide("0"), '\n', at, " = ", folded(at, wide("a(x, r0x)")));
    draft_.say("out(x, y) = sums(x, y % 16)");
  }

  void histogram() {
    const bool has_planes = draft_.chance(50);
    const std::string bin = concat("clamp(i32(a(r0x, ", has_planes ? "y" : "0", ")) + 8, 0, 15)");
    const std::string at = concat("counts(", bin, has_planes ? ", y)" : ")");
    draft_.say(has_planes ? "counts(x, y) = " : "counts(x) = ", wide("0"));
    draft_.say(at, " = ", folded(at, wide(draft_.pick({"1", "b(r0x, 0)"}))));
    draft_.say("out(x, y) = counts(", draft_.pick({"x", "clamp(x, 0, 20)", "x % 16"}), has_planes ? ", y)" : ")");
  }

  void scan() {
    const bool is_along_rows = draft_.chance(65), runs_backwards = draft_.chance(20);
    const auto at = [&](const char *func, const std::string &place) {
      return is_along_rows ? concat(func, "(", place, ", y)") : concat(func, "(x, ", place, ")");
    };
    const std::string here = concat(runs_backwards ? "p0 - r0x" : "r0x", draft_.pick({"", "", " + 1"})),
                      before = at("running", here + (runs_backwards ? " + 1" : " - 1"));
    const std::string term = wide(at("a", here));
    draft_.say("running(x, y) = ", wide(draft_.pick({"0", "b(x, y)"})));
    draft_.say(at("running", here), " = ",
               draft_.chance(25) ? concat(before, " * ", wide(concat("i32(", at("b", here), ") % 3 - 1")), " + ", term)
               : draft_.chance(25) ? concat("select(", at("b", here), " > 5, ", term, ", ",
                                            draft_.chance(30) ? before : folded(before, term), ")")
                                   : folded(before, term));
    draft_.say("out(x, y) = running(x, y)", draft_.pick({"", " * 2", " - running(x - 1, y - 1)"}));
    width_ = is_along_rows ? draft_.between(1, length_ + 9) : 0;
    most_rows_ = is_along_rows ? 6 : 80;
  }

  /// Each column carries several values, which the output sums.
  void state_space() {
    draft_.say("r1 = rdom(0, ", draft_.pick({2, 5, 16}), ")");
    draft_.say("state(x, y, z) = ", wide(draft_.pick({"0", "x"})));
    draft_.say("state(x, y, r0x) = state(x, y, r0x - 1) * ", wide("(x + y) % 3 - 1"), " + ", wide("a(y, r0x)"), " * ",
               wide("b(x, r0x)"));
    draft_.say("out(x, y) = sum(r1, state(r1x, x, y) * ", wide("b(r1x, y)"), ")");
    draft_.note("a scan with a state");
    most_rows_ = 40;
  }

  /// Along one axis, with the channels on the other.
  void convolution() {
    const bool is_planar = draft_.chance(50), is_grouped = !is_planar && draft_.chance(40);
    const int channels = draft_.pick({5, 16, 32, 72}), taps = draft_.pick({2, 3, 16});
    const int width = draft_.between(2, 40), all_channels = is_grouped ? 3 * channels : channels;
    draft_.say("pixels = image(", type_, ", 0, ", is_planar ? width : all_channels, ", 0, ",
               is_planar ? all_channels : width, ")");
    draft_.say("weights = image(", type_, ", 3)\ndata(pixels, small)\ndata(weights, small)");
    draft_.say("padded = ",
               draft_.pick({"constant_exterior(pixels, 0)", "constant_exterior(pixels, 0)", "repeat_edge(pixels)"}));
    draft_.say("source(x, y) = padded(", !draft_.chance(20) ? "x, y)" : is_planar ? "x / 2, y)" : "x, y / 2)");
    draft_.say("r1 = rdom(0, ", channels, ", -1, ", taps, ")");
    const std::string step = draft_.pick({"", "", "2 * "}),
                      channel = is_grouped ? concat("x / 32 * ", channels, " + r1x") : "r1x";
    draft_.say(
        "out(x, y) = sum(r1, ",
        wide(is_planar ? concat("source(", step, "x + r1y, r1x)") : concat("source(", channel, ", ", step, "y + r1y)")),
        " * ", wide(concat(draft_.pick({"weights(r1x, r1y, ", "weights(r1y, r1x, "}), is_planar ? "y)" : "x)")), ")");
    starts_at_zero_ = is_grouped && draft_.chance(75);
    if (starts_at_zero_) {
      draft_.say("out.set_min(x, 0)");
    }
    draft_.note(is_planar ? "a planar convolution" : is_grouped ? "a grouped convolution" : "a convolution");
    width_ = draft_.between(1, 70);
    estimates_ = is_planar ? "autoschedule(30000, 128)" : "autoschedule(128, 30000)";
  }

  Draft &draft_;
  int length_;
  std::string type_, sum_, estimates_;
  /// Of the calls; a width of 0 is drawn for each.
  int width_ = 0, most_rows_ = 12;
  bool starts_at_zero_ = false, has_fixed_rows_ = false;
};

} // namespace

void draw_rows(Draft &draft) {
  RowsDrawer(draft).draw();
}

void draw_autoschedule(Draft &draft) {
  for (int count = draft.pick({0, 0, 1, 3}); count > 0; count--) {
    draft.say("choose(",
              draft.pick({"lanes, 1", "lanes, 8", "depth, 2", "threads, 64", "threads, 512", "fusion, 2", "fusion, 6",
                          "turns, 2", "online, 1", "points, 4", "tiling, 3", "tiling, 9", "pieces, 3", "rows, 2",
                          "columns, 16", "tile, 1", "tile, 4", "runs, 0"}),
              ")");
  }
  const auto side = [&] { return draft.pick({1, 3, 20, 300, 2000, 2000, 8192}); };
  const int width = side(), height = side();
  draft.say(draft.chance(20) ? "autoschedule()"
                             : concat("autoschedule(", width, ", ", height, ", ", draft.pick({1, 3, 16}), ")"));
}

} // namespace sylvite::fuzz
