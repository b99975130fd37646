#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

/// Every stage's values lie from 0 to 255, so that no sum overflows and each may index the table.
class PyramidDrawer {
public:
  explicit PyramidDrawer(Draft &draft) : draft_(draft), has_channels_(draft.chance(30)) {}

  void draw_pyramid() {
    start(true);
    for (int steps = draft_.between(6, draft_.pick({12, 12, 25, 70})); steps > 0; steps--) {
      const int lot = draft_.between(0, 9);
      lot < 2 && levels_.size() < 6 ? go_down() : lot < 4 && levels_.size() > 1 ? go_up() : stay();
    }
    while (levels_.size() > 1) {
      go_up();
    }
    finish(40, 12);
    draft_.say("too_long_to_inline()");
    draft_.note("a long pipeline of pyramids and tables");
    draw_autoschedule(draft_);
  }

  /// Its calls may span several tiles.
  void draw_stencils() {
    const int steps = draft_.between(1, 5);
    start(steps > 2 || draft_.chance(60));
    for (int step = 0; step < steps; step++) {
      filter();
    }
    finish(draft_.pick({20, 150}), draft_.pick({8, 40}));
    draft_.say(steps > 2 ? "too_long_to_inline()\n" : "", "choose(tile, ", draft_.between(0, 5), ")");
    draft_.note("a chain of stencils");
    draft_.say("autoschedule(", draft_.pick({"4096, 8192, 3", "8192, 8192, 1", "56, 56, 10000"}), ")");
  }

private:
  void start(bool has_edges) {
    if (draft_.uses_gpu) {
      draft_.say("target(cuda, cuda_capability_", draft_.pick({75, 80, 90, 90, 120}), ")");
    }
    draft_.say("table = image(u8, 0, 256)");
    if (!has_edges) {
      draft_.say("edged = image(u8, ", has_channels_ ? 3 : 2, ")");
    } else {
      draft_.say("in = image(u8, 0, ", draft_.between(1, 40), ", 0, ", draft_.between(1, 20),
                 has_channels_ ? ", 0, 3)" : ")");
      draft_.say("edged = ", draft_.pick({"repeat_edge(in)", "mirror_image(in)", "constant_exterior(in, 7)"}));
    }
    levels_.push_back({define(concat("i32(", at("edged"), ")"))});
  }

  void finish(int widest, int highest) {
    draft_.say(at("out"), " = u8(", at(last()), ")\noutput(out)");
    draft_.say("call(", draft_.pick({0, 0, -3}), ", ", draft_.between(1, widest), ", ", draft_.pick({0, 0, 5}), ", ",
               draft_.between(1, highest), ", 0, ", draft_.between(1, 3), ")");
  }

  void filter() {
    const std::string func = last(), r = draft_.fresh("r");
    std::string value = at(draft_.pick(levels_.back()));
    if (const int lot = draft_.between(0, 3); lot == 0) {
      for (int taps = draft_.between(3, 9); taps > 0; taps--) {
        value += concat(" + ", at(func, concat("x + ", draft_.between(0, 4)), concat("y - ", draft_.between(0, 2))));
      }
    } else if (lot == 1) {
      draft_.say(r, " = rdom(-2, ", draft_.pick({3, 5, 7}), ", -1, ", draft_.pick({3, 5}), ")");
      value = concat("sum(", r, ", i32(table(", r, "x + 9)) * ",
                     at(func, concat("x + ", r, "x"), concat("y + ", r, "y")), ")");
    } else {
      const std::string taps = draft_.fresh("taps");
      draft_.say(r, " = rdom(-3, ", draft_.pick({3, 7, 13, 27}), ")\n", taps, "(x) = x * x % 7 + 1");
      const std::string read = along(lot == 2, func, "", concat(" + ", r, "x"));
      value = draft_.chance(70) ? concat("sum(", r, ", ", taps, "(", r, "x) * ", read, ")")
                                : concat("i32(", draft_.pick({"minimum(", "maximum("}), r, ", ",
                                         draft_.pick({"u8(", "i8(", "i16("}), read, ")))");
    }
    levels_.back().push_back(define(concat("(", value, ") % 256")));
  }

  std::string at(const std::string &func, const std::string &x = "x", const std::string &y = "y") const {
    return concat(func, "(", x, ", ", y, has_channels_ ? ", z)" : ")");
  }

  /// A read at `x` along one axis.
  std::string along(bool is_vertical, const std::string &func, const std::string &scale,
                    const std::string &rest) const {
    return is_vertical ? at(func, "x", concat(scale, "y", rest)) : at(func, concat(scale, "x", rest));
  }

  std::string define(const std::string &value) {
    const std::string name = draft_.fresh("f");
    draft_.say(at(name), " = ", value);
    return name;
  }

  const std::string &last() const { return levels_.back().back(); }

  void go_down() {
    std::string func = last();
    for (const bool is_vertical : {true, false}) {
      func =
          define(concat("(", along(is_vertical, func, "2 * ", " - 1"), " + 2 * ", along(is_vertical, func, "2 * ", ""),
                        " + ", along(is_vertical, func, "2 * ", " + 1"), ") / 4"));
    }
    levels_.push_back({func});
  }

  void go_up() {
    std::string func = last();
    levels_.pop_back();
    for (const bool is_vertical : {false, true}) {
      func = define(concat("(", along(is_vertical, func, "", " / 2"), " + ", along(is_vertical, func, "(", " + 1) / 2"),
                           ") / 2"));
    }
    levels_.back().push_back(define(concat("(", at(func), " + ", at(draft_.pick(levels_.back())), ") / 2")));
  }

  void stay() {
    const std::string func = last(), other = draft_.pick(levels_.back()), here = at(func);
    const bool is_vertical = draft_.chance(50);
    std::string value;
    switch (draft_.between(0, 4)) {
    case 0:
      value = concat("i32(table(clamp(", here, ", 0, 255)))");
      break;
    case 1:
      value = at(other, concat("x + clamp(", here, " / 64 - 1, -1, 2)"));
      break;
    case 2: {
      const std::string r = draft_.fresh("r");
      draft_.say(r, " = rdom(-1, ", draft_.pick({3, 5}), ")");
      value = concat(draft_.pick({"sum(", "maximum("}), r, ", ", along(is_vertical, func, "", concat(" + ", r, "x")),
                     ") % 256");
      break;
    }
    case 3:
      value = concat("select(", here, " > 100, ", at(other), ", 255 - ", here, ")");
      break;
    default:
      value = concat("(", along(is_vertical, func, "", " - 1"), " + 3 * ", along(!is_vertical, other, "", " + 1"),
                     ") % 256");
    }
    levels_.back().push_back(define(value));
  }

  Draft &draft_;
  bool has_channels_;
  /// The stages so far of each level that is still open, the finest first.
  std::vector<std::vector<std::string>> levels_;
};

} // namespace

void draw_pyramid(Draft &draft) {
  PyramidDrawer(draft).draw_pyramid();
}

void draw_stencils(Draft &draft) {
  PyramidDrawer(draft).draw_stencils();
}

} // namespace sylvite::fuzz
