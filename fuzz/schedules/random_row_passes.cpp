// Passes over rows whose schedules need many directives to agree: beside sums of columns, in place, or into a scatter.
#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

class PassDrawer {
public:
  PassDrawer(Draft &draft, bool autoschedules)
      : draft_(draft), autoschedules_(autoschedules), type_(draft.pick({"i32", "f32"})),
        width_(draft.chance(50) ? 8 * draft.between(1, 20) : draft.between(1, 150)),
        height_(draft.between(1, autoschedules && width_ < 9 ? 2500 : 21)), lanes_(draft.pick({1, 2, 4, 8})),
        threads_(draft.pick({8, 32, 64})) {}

  void draw() {
    if (draft_.uses_gpu) {
      draft_.say("target(cuda, cuda_capability_", draft_.pick({75, 80, 90, 90, 90, 120}), ")");
    }
    draft_.say("p0 = param(i32, ", width_, ")\np1 = param(i32, ", height_, ")");
    draft_.say("estimate(p0, 4096)\nestimate(p1, 16384)\nr0 = rdom(0, p0)\nr1 = rdom(0, p1)");
    (this->*draft_.pick({&PassDrawer::strips, &PassDrawer::strips, &PassDrawer::in_place, &PassDrawer::scatter}))();
    draft_.script += autoschedules_ ? "autoschedule(4096, 16384)\n" : schedule_;
    draft_.say("call(0, ", width_, ", 0, ", height_, ")");
    draft_.say("call(", draft_.pick({0, 0, -8, 3}), ", ", draft_.between(0, 90), ", ", starts_at_top_ ? 0 : -2, ", ",
               draft_.between(0, 21), ")");
  }

private:
  template <class... Parts>
  void direct(const std::string &subject, const Parts &...parts) {
    schedule_ += concat(subject, '.', parts..., '\n');
  }

  void add_input() {
    draft_.say("a = image(", type_, ", 2)\ndata(a, small)");
    draft_.say("layout(a, ", draft_.pick({"dense", "aligned", "aligned", "padded"}), ")");
  }

  /// `of_row`, at that loop of `out`.
  void add_row_reduction(const std::string &row, const std::string &level) {
    draft_.say("of_row(x) = ", type_, "(0)\nof_row(x) = max(of_row(x), a(r0x, ", row, "))");
    direct("of_row", "compute_at(out, ", level, ")");
    if (draft_.uses_gpu && draft_.chance(70)) {
      direct("of_row.update(0)", "gpu_reduce(r0x, ", threads_, ")");
    }
    if (draft_.uses_gpu && draft_.chance(70)) {
      direct("of_row", "store_in(Register)");
    }
  }

  /// Leaves x as the loop over tiles, around `thread` and `lane`, and inside the `outer` loops but for `between`.
  void spread(const std::string &stage, const std::string &between, const std::string &outer) {
    direct(stage, "split(x, x, lane, ", lanes_, ", GuardWithIf)");
    direct(stage, "split(x, x, thread, ", threads_, ", GuardWithIf)");
    direct(stage, "reorder(lane, thread, ", between, "x, ", outer, ")");
    direct(stage, draft_.chance(50) || between == "ri, " ? "unroll(lane)" : "vectorize(lane)");
    if (draft_.uses_gpu) {
      direct(stage, "gpu_threads(thread)");
    }
  }

  void strips() {
    draft_.note("strips of rows");
    add_input();
    const bool has_reduction = draft_.chance(70), sums_read_it = has_reduction && draft_.chance(40);
    if (has_reduction) {
      add_row_reduction("x", "line");
    }
    draft_.say("out(x, y) = a(x, y) * 3", has_reduction ? " - of_row(y)" : "");
    const std::string term = concat("a(x, r1x)", sums_read_it ? " * of_row(r1x)" : "");
    draft_.say("total(x) = ", type_, "(", draft_.pick({"0", "x"}), ")");
    draft_.say("total(x) = ", draft_.chance(70) ? "total(x) + " + term : concat("min(total(x), ", term, ")"));
    draft_.say("output(out)\noutput(total)");
    starts_at_top_ = draft_.chance(70);
    if (starts_at_top_) {
      draft_.say("out.set_min(y, 0)");
    }
    const int length = draft_.between(1, 6);
    direct("total.update(0)", "split(r1x, r1x, ri, ", length, ")");
    schedule_ += "part = total.update(0).rfactor(r1x, strip)\nkept = part.in(total)\nkept.compute_root()\n";
    direct("out", "split(y, strip, line, ", draft_.chance(85) ? length : 3, ", GuardWithIf)");
    spread("out", "line, ", "strip");
    spread("kept", "", "strip");
    spread("part", "", "strip");
    spread("part.update(0)", "ri, ", "strip");
    direct("part", "compute_at(out, x)");
    direct("kept", "compute_with(out, x, NoAlign)");
    direct("part.update(0)", "compute_with(out, ", draft_.pick({"line", "line", "thread"}), ", NoAlign)");
    for (const char *stage : {"out", "kept"}) {
      direct(stage, draft_.uses_gpu ? "gpu_blocks(x, strip)" : "parallel(strip)");
    }
    if (draft_.uses_gpu) {
      direct("part", "store_in(", draft_.pick({"Register", "Register", "GPUShared", "Global"}), ")");
      direct("total.update(0)", "gpu_blocks(x)");
    }
  }

  void in_place() {
    draft_.note("rows in place");
    add_input();
    const std::string level = draft_.pick({"strip", "strip", "line", "line", "x"});
    add_row_reduction(draft_.chance(85) ? "x" : "max(x - 1, 0)", level);
    draft_.say("out(x, y) = a(", draft_.chance(90) ? "x" : "x / 2", ", y) - of_row(y) - 1\noutput(out)\nin_place(a)");
    direct("out", "split(y, strip, line, ", draft_.between(1, 4), ", GuardWithIf)");
    spread("out", "", "line, strip");
    direct("out", draft_.uses_gpu ? "gpu_blocks(strip)" : "parallel(strip)");
    if (draft_.uses_gpu && level != "strip" && draft_.chance(40)) {
      direct("out", "gpu_threads(line)");
    }
  }

  /// The sums stay small enough to be exact in any order.
  void scatter() {
    draft_.note("rows scattered by atomics");
    type_ = draft_.pick({"f32", "f32", "f16", "bf16"});
    add_input();
    const std::string place = "out(x, clamp(ids(r1x), 0, " + std::to_string(std::min(height_ - 1, 3)) + "))";
    draft_.say("ids = image(i32, 1)\nout(x, y) = ", type_, "(1)");
    draft_.say(place, " = ", place, draft_.pick({" + ", " - "}), "a(x, r1x)\noutput(out)\nlayout(out, aligned)");
    starts_at_top_ = true;
    direct("out.update(0)", "atomic()");
    spread("out.update(0)", "", "r1x");
    direct("out.update(0)", draft_.uses_gpu ? "gpu_blocks(x, r1x)" : "parallel(r1x)");
  }

  Draft &draft_;
  bool autoschedules_, starts_at_top_ = false;
  std::string type_;
  int width_, height_, lanes_, threads_;
  /// It follows the whole algorithm.
  std::string schedule_;
};

} // namespace

void draw_row_pass(Draft &draft, bool autoschedules) {
  PassDrawer(draft, autoschedules).draw();
}

} // namespace sylvite::fuzz
