#include "schedules/random_values.h"

namespace sylvite::fuzz {

namespace {

using Freedom = DraftStage::Freedom;

class AlgorithmDrawer {
public:
  explicit AlgorithmDrawer(Draft &draft)
      : draft_(draft), dimensions_(draft.is_large ? draft.pick({1, 2, 2, 2, 3}) : draft.pick({1, 1, 2, 2, 2})) {}

  void draw() {
    draft_.say("p0 = param(i32, ", draft_.pick({0, 1, 2, 3, 3, 4, 5, 5}), ")");
    if (draft_.chance(30)) {
      draft_.say("p0.set_range(0, 6)");
    }
    for (int count = draft_.is_large ? draft_.pick({1, 2}) : 1; count > 0; count--) {
      add_image();
    }
    for (int count = draft_.uses_gpu ? draft_.pick({0, 0, 0, 1, 3}) : draft_.pick({0, 0, 0, 1}); count > 0; count--) {
      add_table();
    }
    for (int count = draft_.is_large ? draft_.pick({2, 3, 3, 4}) : draft_.pick({1, 1, 2, 2, 2, 2, 3}); count > 0;
         count--) {
      add_func(count == 1);
    }
    mark_outputs();
  }

private:
  TypeRef any_type() {
    return type_named(draft_.pick({"u8", "u8", "i8", "u16", "i16", "u32", "u32", "u64", "i32", "i32", "i32", "i64",
                                   "f32", "f32", "f64", "f16", "bf16"}));
  }

  int any_dimensions() {
    return draft_.chance(85) ? dimensions_ : draft_.between(draft_.chance(30) ? 0 : 1, most_dimensions);
  }

  void add_image() {
    DraftFunc image{draft_.fresh("in"), {any_type()}, std::max(any_dimensions(), 1), {}, {8}};
    if (draft_.chance(60)) {
      draft_.say(image.name, " = image(", image.types[0]->name, ", ", image.dimensions, ")");
      draft_.funcs.push_back(image);
      if (draft_.chance(draft_.uses_gpu ? 50 : 10)) {
        add_copy(image, concat(image.name, "(", join(vars(image.dimensions)), ")"));
      } else {
        unread_.push_back(image.name);
      }
    } else {
      for (int d = 0; d < image.dimensions; d++) {
        const bool is_aligned = draft_.is_aligned && d == 0;
        image.bounds.push_back({is_aligned ? 0 : draft_.between(-3, 3), draft_.between(2, d == 0 ? 40 : 12)});
      }
      image.is_compiled_in = draft_.chance(25);
      declare_fixed(image);
      add_boundary(image, "");
    }
    readable_.push_back(draft_.funcs.back().name);
  }

  void declare_fixed(const DraftFunc &input) {
    std::string bounds;
    for (const Span &span : input.bounds) {
      bounds += concat(", ", span.min, ", ", span.extent);
    }
    draft_.say(input.name, input.is_compiled_in ? " = buffer(" : " = image(", input.types[0]->name, bounds, ")");
    draft_.funcs.push_back(input);
  }

  void add_table() {
    DraftFunc table{draft_.fresh("t"), {any_type()}, 1, {}, {8}};
    // Some are large enough to compete for the constant bank.
    const int extent = draft_.chance(20) ? 240000 / table.types[0]->bits : draft_.between(1, 40);
    table.bounds = {{draft_.pick({0, 0, -2}), extent}};
    table.is_compiled_in = draft_.chance(60);
    declare_fixed(table);
    tables_.push_back(table.name);
    readable_.push_back(table.name);
  }

  /// A Func that reads `source` at its own point, or near it.
  DraftFunc &add_view(const DraftFunc &source, const std::string &name) {
    DraftStage stage{var_loops(source.dimensions), {{source.name, 1, true}}};
    std::erase(unread_, source.name);
    unread_.push_back(name);
    return draft_.funcs.emplace_back(name, source.types, source.dimensions, std::vector{stage}, source.magnitudes);
  }

  void add_copy(const DraftFunc &source, const std::string &value) {
    DraftFunc &copy = add_view(source, draft_.fresh("f"));
    copy.is_copy = true;
    draft_.say(copy.name, "(", join(vars(copy.dimensions)), ") = ", value);
  }

  void add_boundary(const DraftFunc &source, const std::string &bounds) {
    const std::string kind = draft_.pick({"repeat_edge", "repeat_edge", "constant_exterior", "constant_exterior",
                                          "constant_exterior", "repeat_image", "mirror_image", "mirror_interior"});
    const std::string exterior = kind == "constant_exterior" ? draft_.pick({", 0", ", 0", ", 7"}) : "";
    const bool is_copy = source.is_input() && exterior == ", 0";
    DraftFunc &extended = add_view(source, draft_.fresh("e"));
    extended.is_copy = is_copy;
    extended.stages[0].reads[0] = {source.name, 2, false, kind == "repeat_edge" || !exterior.empty()};
    extended.magnitudes[0] += 7;
    draft_.say(extended.name, " = ", kind, "(", source.name, exterior, bounds, ")");
  }

  static std::vector<std::string> vars(int dimensions) {
    std::vector<std::string> names(dimensions);
    std::ranges::transform(var_loops(dimensions), names.begin(), &DraftLoop::name);
    return names;
  }

  /// What nothing reads yet comes first.
  std::vector<std::string> sources() {
    if (is_sibling_) {
      return {readable_[0]};
    }
    std::vector<std::string> names = {unread_.empty() ? draft_.pick(readable_) : unread_.back()};
    names.insert(names.end(), unread_.begin(), unread_.end());
    names.insert(names.end(), tables_.begin(), tables_.end());
    if (draft_.chance(40)) {
      names.push_back(draft_.pick(readable_));
    }
    return names;
  }

  void add_stage(DraftFunc &func, const DraftStage &stage, const std::vector<std::string> &coordinates,
                 const std::vector<std::string> &values) {
    draft_.say(func.name, "(", join(coordinates),
               ") = ", values.size() > 1 ? concat("tuple(", join(values), ")") : values[0]);
    const std::string definition = join(coordinates) + join(values);
    const bool has_domain =
        !stage.loops.empty() &&
        definition.find(stage.loops[0].name.substr(0, stage.loops[0].name.size() - 1)) != std::string::npos;
    func.stages.push_back(stage);
    std::erase_if(func.stages.back().loops, [&](const DraftLoop &loop) { return loop.is_reduction && !has_domain; });
    for (const Read &read : stage.reads) {
      std::erase(unread_, read.source);
    }
  }

  void add_func(bool is_last) {
    is_sibling_ = !is_last && draft_.funcs.back().name[0] == 'f' && !draft_.funcs.back().is_copy && draft_.chance(40);
    DraftFunc func{draft_.fresh("f"), {any_type()}, any_dimensions()};
    const bool finds_best = draft_.chance(4);
    while (func.types.size() < 3 && (finds_best ? func.types.size() < 2 : draft_.chance(8))) {
      func.types.push_back(finds_best ? type_named("i32") : any_type());
    }
    DraftStage stage{var_loops(func.dimensions)};
    const int updates = finds_best ? 1
                        : is_last  ? draft_.pick({0, 0, 0, 0, 0, 0, 1, 1, 1, 2})
                                   : draft_.pick({0, 0, 0, 0, 0, 1, 1, 1, 1, 2});
    std::vector<std::string> values;
    for (TypeRef type : func.types) {
      const DrawnValue value = updates > 0 && draft_.chance(60)
                                   ? DrawnValue{concat(type->name, "(", draft_.between(0, 2), ")"), 2}
                                   : pure_value(stage, type);
      values.push_back(value.text);
      func.magnitudes.push_back(value.magnitude);
    }
    add_stage(func, stage, vars(func.dimensions), values);
    for (int i = 0; i < updates; i++) {
      finds_best ? add_search(func) : add_update(func);
    }
    draft_.funcs.push_back(func);
    unread_.push_back(func.name);
    if (!is_last && func.types.size() == 1 && func.dimensions > 0 && draft_.chance(6)) {
      add_boundary(func, concat(", ", draft_.between(-2, 2), ", ", draft_.between(2, 14)));
    }
    readable_.push_back(draft_.funcs.back().name);
  }

  DrawnValue pure_value(DraftStage &stage, TypeRef type) {
    if (type->bits == 16 || !draft_.chance(8)) {
      return ValueDrawer(draft_, stage, sources()).value(type, draft_.pick({0, 1, 1, draft_.is_large ? 2 : 1}));
    }
    stage.has_inline_reduction = true;
    DraftStage inner{stage.loops};
    const std::string domain = add_domain(inner, 1, 5);
    const DrawnValue term = ValueDrawer(draft_, inner, sources()).value(type, 1);
    stage.reads.insert(stage.reads.end(), inner.reads.begin(), inner.reads.end());
    return {concat(type->wraps() && draft_.chance(30) ? "maximum(" : "sum(", domain, ", ", term.text, ")"),
            term.magnitude * 8};
  }

  /// Declares an RDom, and puts its loops inside the stage's.
  std::string add_domain(DraftStage &stage, int dimensions, int longest) {
    const std::string name = draft_.fresh("r");
    std::vector<std::string> bounds;
    for (int d = 0; d < dimensions; d++) {
      const int extent = draft_.chance(15) ? 0 : draft_.between(1, longest);
      bounds.push_back(concat(draft_.pick({"0", "0", "0", "-1", "1", "-3", "p0"}), ", ",
                              extent > 0 ? concat(extent) : draft_.pick({"p0", "p0 + 2"})));
      stage.loops.insert(stage.loops.begin() + d, {name + var_name(d), extent, true});
    }
    draft_.say(name, " = rdom(", join(bounds), ")");
    return name;
  }

  void maybe_restrict(DraftStage &stage, const std::string &domain) {
    if (draft_.chance(15)) {
      draft_.say(domain, ".where(", ValueDrawer(draft_, stage, sources()).condition(), ")");
    }
  }

  static std::string own_value(const DraftFunc &func, const std::vector<std::string> &coordinates, size_t element) {
    return concat(func.name, "(", join(coordinates), ")", func.types.size() > 1 ? concat("[", element, "]") : "");
  }

  /// An argmax.
  void add_search(DraftFunc &func) {
    DraftStage stage{var_loops(func.dimensions), {}, Freedom::Associative};
    const std::string domain = add_domain(stage, 1, 9);
    maybe_restrict(stage, domain);
    const std::vector<std::string> at = vars(func.dimensions);
    const DrawnValue value = ValueDrawer(draft_, stage, sources()).value(func.types[0], 1);
    const std::string is_better = concat("select(", value.text, " > ", own_value(func, at, 0), ", ");
    add_stage(func, stage, at,
              {concat(is_better, value.text, ", ", own_value(func, at, 0), ")"),
               concat(is_better, domain, "x, ", own_value(func, at, 1), ")")});
    func.magnitudes = {std::max(func.magnitudes[0], value.magnitude), func.magnitudes[1] + 20};
  }

  void add_update(DraftFunc &func) {
    enum Shape : uint8_t { Reduction, Scan, Scatter, Overwrite, Slice, Whole };
    const Shape shape = func.dimensions == 0 ? Reduction
                                             : draft_.pick({Reduction, Reduction, Reduction, Reduction, Scan, Scatter,
                                                            Scatter, Overwrite, Slice, Whole});
    DraftStage stage{var_loops(func.dimensions), {}, Freedom::Commutative, shape == Reduction || shape == Whole};
    std::vector<std::string> at = vars(func.dimensions);
    const int moved = stage.stores_at_vars ? -1 : draft_.between(0, func.dimensions - 1);
    if (moved >= 0) {
      stage.loops.erase(stage.loops.begin() + moved);
    }
    std::string domain;
    if (shape <= Overwrite) {
      const bool is_square = (shape == Reduction || shape == Scatter) && draft_.chance(35);
      domain = add_domain(stage, is_square ? 2 : 1, is_square ? 4 : draft_.pick({4, 9, 20}));
      maybe_restrict(stage, domain);
    }
    if (shape == Scatter) {
      at[moved] = draft_.chance(75) ? ValueDrawer(draft_, stage, sources()).bin(draft_.between(1, 12))
                                    : concat(domain, draft_.pick({"x / 2", "x % 3"}));
    } else if (moved >= 0) {
      at[moved] = shape == Slice ? concat(draft_.between(0, 3))
                                 : concat(domain, shape == Overwrite && draft_.chance(30) ? "x * 2" : "x");
    }
    std::vector<std::string> from = at;
    if (shape == Scan || shape == Slice) {
      from[moved] += draft_.pick({" - 1", " - 1", " + 1", " - 2"});
    }
    stage.freedom = shape == Scan ? Freedom::InOrder : shape == Overwrite ? Freedom::Independent : Freedom::Commutative;
    std::vector<std::string> values(func.types.size());
    for (size_t i = 0; i < values.size(); i++) {
      values[i] = folded_in(func, stage, own_value(func, from, i), i);
    }
    add_stage(func, stage, at, values);
  }

  /// A new value for the element that is now `old`.
  std::string folded_in(DraftFunc &func, DraftStage &stage, const std::string &old, size_t element) {
    TypeRef type = func.types[element];
    const DrawnValue term = ValueDrawer(draft_, stage, sources()).value(type, draft_.pick({0, 0, 0, 1}));
    if ((type->is_float() && type->bits == 16) || draft_.chance(12)) {
      func.magnitudes[element] = std::max(func.magnitudes[element], term.magnitude);
      return concat(draft_.pick({"min(", "max("}), old, ", ", term.text, ")");
    }
    func.magnitudes[element] += term.magnitude * 64;
    const std::string op = type->wraps() ? draft_.pick({" + ", " + ", " + ", " - ", " ^ ", " * 3 + "})
                                         : draft_.pick({" + ", " + ", " - "});
    if (op == " * 3 + " && stage.freedom != Freedom::Independent) {
      stage.freedom = Freedom::InOrder;
    }
    if (draft_.chance(10)) {
      return concat("select(", ValueDrawer(draft_, stage, sources()).condition(), ", ", old, op, term.text, ", ", old,
                    ")");
    }
    return old + op + term.text;
  }

  void mark_outputs() {
    for (DraftFunc &func : draft_.funcs) {
      const bool is_spare = func.name[0] == 'f' && (std::ranges::count(unread_, func.name) > 0 || draft_.chance(2));
      func.is_output = &func == &draft_.funcs.back() || is_spare;
      if (func.is_output) {
        draft_.say("output(", func.name, ")");
      }
    }
  }

  Draft &draft_;
  int dimensions_;
  /// Whether the Func at hand reads only the first input, and so is independent of the one before.
  bool is_sibling_ = false;
  std::vector<std::string> readable_, unread_, tables_;
};

} // namespace

void draw_algorithm(Draft &draft) {
  AlgorithmDrawer(draft).draw();
}

} // namespace sylvite::fuzz
