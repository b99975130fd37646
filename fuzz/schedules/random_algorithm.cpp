#include "schedules/random_values.h"

#include <regex>
#include <utility>

namespace sylvite::fuzz {

namespace {

using Freedom = DraftStage::Freedom;

class AlgorithmDrawer {
public:
  explicit AlgorithmDrawer(Draft &draft)
      : draft_(draft), themes_(draft.themes),
        dimensions_(draft.is_large ? draft.pick({1, 2, 2, 2, 3}) : draft.pick({1, 1, 2, 2, 2})) {}

  void draw() {
    draft_.say("p0 = param(i32, ", draft_.pick({0, 1, 2, 3, 3, 4, 5, 5}), ")");
    if (draft_.chance(30)) {
      draft_.say("p0.set_range(0, 6)");
    }
    if (themes_.huge_param) {
      draft_.say("p1 = param(i32, ", draft_.pick({1 << 30, -(1 << 30), 2147483600, INT32_MAX, -INT32_MAX}), ")");
    }
    if (themes_.ragged || themes_.loaded_origins) {
      draft_.say("marks = image(i32, 1)", draft_.chance(25) ? "\ndata(marks, large)" : "");
    }
    for (int count = draft_.is_large ? draft_.pick({1, 2}) : 1; count > 0; count--) {
      add_image();
    }
    for (int count = draft_.uses_gpu ? draft_.pick({0, 0, 0, 1, 3}) : draft_.pick({0, 0, 0, 1}); count > 0; count--) {
      add_table();
    }
    if (tables_.empty() && (themes_.special_floats || themes_.overflow) && draft_.chance(30)) {
      add_table();
    }
    const int funcs = draft_.is_large ? draft_.pick({2, 3, 3, 4}) : draft_.pick({1, 1, 2, 2, 2, 2, 3});
    for (int count = std::max(funcs, themes_.twins ? 3 : themes_.scans ? 2 : 1); count > 0; count--) {
      maybe_add_extern();
      add_func(count == 1);
    }
    mark_outputs();
    if (themes_.in_place) {
      draft_.say("in_place(", draft_.funcs[0].name, ")");
    }
  }

private:
  TypeRef any_type() {
    if (themes_.fractions && draft_.chance(75)) {
      return type_named(draft_.pick({"f32", "f32", "f32", "f32", "f64", "f16", "bf16"}));
    }
    if (themes_.overflow && draft_.chance(70)) {
      return type_named(draft_.pick({"i32", "i32", "i32", "i64"}));
    }
    return type_named(draft_.pick({"u8", "u8", "i8", "u16", "i16", "u32", "u32", "u64", "i32", "i32", "i32", "i64",
                                   "f32", "f32", "f64", "f16", "bf16"}));
  }

  int any_dimensions() {
    return themes_.in_place || draft_.chance(85) ? dimensions_
                                                 : draft_.between(draft_.chance(30) ? 0 : 1, most_dimensions);
  }

  void describe_data(const DraftFunc &input) {
    if (input.types[0]->is_float() && themes_.fractions) {
      draft_.say("data(", input.name, themes_.special_floats ? ", special)" : ", fractions)");
    } else if (!input.types[0]->is_float() && !input.types[0]->wraps() && themes_.overflow) {
      draft_.say("data(", input.name, ", large)");
    }
  }

  void declare_queried(const DraftFunc &image) {
    draft_.say(image.name, " = image(", image.types[0]->name, ", ", image.dimensions, ")");
    describe_data(image);
    draft_.funcs.push_back(image);
  }

  void add_image() {
    DraftFunc image{draft_.fresh("in"), {any_type()}, std::max(any_dimensions(), 1)};
    if (themes_.gathers || themes_.huge_param || draft_.chance(themes_.in_place ? 90 : 60)) {
      declare_queried(image);
      if (themes_.gathers) {
        add_gather(image);
      } else if (!themes_.huge_param && draft_.chance(draft_.uses_gpu ? 50 : 10)) {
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
    describe_data(input);
    draft_.funcs.push_back(input);
  }

  void add_table() {
    DraftFunc table{draft_.fresh("t"), {any_type()}, 1};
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
    return draft_.funcs.emplace_back(name, source.types, source.dimensions, std::vector{stage});
  }

  void add_copy(const DraftFunc &source, const std::string &value) {
    DraftFunc &copy = add_view(source, draft_.fresh("f"));
    copy.is_copy = true;
    draft_.say(copy.name, "(", join(vars(copy.dimensions)), ") = ", value);
  }

  /// A copy whose last coordinate comes from a table that is only as long as the bounds query asks.
  void add_gather(const DraftFunc &image) {
    const DraftFunc rows{draft_.fresh("rows"), {type_named(draft_.pick({"i32", "i32", "u8", "i16"}))}, 1};
    declare_queried(rows);
    std::vector<std::string> at = vars(image.dimensions);
    at.back() = concat("clamp(i32(", rows.name, "(", at.back(), ")), 0, ", draft_.between(3, 9), ")");
    add_copy(image, concat(image.name, "(", join(at), ")"));
    draft_.funcs.back().stages[0].reads = {{image.name, 6, false, false}, {rows.name}};
  }

  void maybe_add_extern() {
    if (!themes_.extern_stages || unread_.empty() || !draft_.chance(70)) {
      return;
    }
    const DraftFunc source = draft_.func(unread_.back());
    if (source.types.size() == 1 && source.dimensions > 0) {
      DraftFunc &stage = add_view(source, draft_.fresh("c"));
      stage.is_extern = true;
      stage.stages[0].reads[0].is_pointwise = false;
      draft_.say(stage.name, " = extern(", source.name, ", ", draft_.between(-2, 9), ")");
      readable_.push_back(stage.name);
    }
  }

  void add_boundary(const DraftFunc &source, const std::string &bounds) {
    const std::string kind = draft_.pick({"repeat_edge", "repeat_edge", "constant_exterior", "constant_exterior",
                                          "constant_exterior", "repeat_image", "mirror_image", "mirror_interior"});
    const std::string exterior =
        kind == "constant_exterior" ? draft_.chance(1) ? ", 300" : draft_.pick({", 0", ", 0", ", 7"}) : "";
    const bool is_copy = source.is_input() && exterior == ", 0";
    DraftFunc &extended = add_view(source, draft_.fresh("e"));
    extended.is_copy = is_copy;
    extended.stages[0].reads[0] = {source.name, 2, false, kind == "repeat_edge" || !exterior.empty()};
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
    is_sibling_ = !is_last && draft_.funcs.back().name[0] == 'f' && !draft_.funcs.back().is_copy &&
                  draft_.chance(themes_.twins ? 100 : 40);
    DraftFunc func{draft_.fresh("f"), {any_type()}, any_dimensions()};
    if (themes_.in_place && is_last) {
      func.types = draft_.funcs[0].types;
    }
    const int percent_searches = themes_.in_place ? 0 : themes_.special_floats || themes_.empty_extents ? 15 : 4;
    if (draft_.chance(2 * percent_searches)) {
      define_by_reduction(func);
    } else {
      define_in_stages(func, is_last, draft_.chance(percent_searches));
    }
    draft_.funcs.push_back(func);
    unread_.push_back(func.name);
    if (!is_last && func.types.size() == 1 && func.dimensions > 0 && draft_.chance(6)) {
      add_boundary(func, concat(", ", draft_.between(-2, 2), ", ", draft_.between(2, 14)));
    }
    readable_.push_back(draft_.funcs.back().name);
  }

  void define_in_stages(DraftFunc &func, bool is_last, bool finds_best) {
    while (func.types.size() < 3 && (finds_best ? func.types.size() < 2 : !themes_.in_place && draft_.chance(8))) {
      func.types.push_back(finds_best ? type_named("i32") : any_type());
    }
    DraftStage stage{var_loops(func.dimensions)};
    const bool needs_update =
        finds_best || (themes_.scans && !is_last) ||
        ((themes_.ragged || themes_.empty_extents || themes_.undef || (themes_.in_place && !is_last)) &&
         draft_.chance(50));
    const int updates = needs_update ? 1 + (themes_.scans && !finds_best && draft_.chance(30))
                        : is_last    ? draft_.pick({0, 0, 0, 0, 0, 0, 1, 1, 1, 2})
                                     : draft_.pick({0, 0, 0, 0, 0, 1, 1, 1, 1, 2});
    std::vector<std::string> values;
    for (TypeRef type : func.types) {
      const std::string start = themes_.special_floats && type->is_float() && draft_.chance(30)
                                    ? draft_.pick({"-inf", "-inf", "inf", "nan"})
                                    : concat(draft_.between(0, 2));
      std::string value = updates > 0 && !themes_.in_place && draft_.chance(60) ? concat(type->name, "(", start, ")")
                                                                                : pure_value(stage, type);
      // Only an output has contents that undef could leave.
      if (themes_.undef && is_last && draft_.chance(70)) {
        value = updates > 0 && stage.reads.empty() ? concat("undef(", type->name, ")") : or_undef(stage, value, type);
      }
      values.push_back(value);
    }
    add_stage(func, stage, vars(func.dimensions), values);
    for (int i = 0; i < updates; i++) {
      finds_best ? add_search(func) : add_update(func);
    }
  }

  std::string or_undef(DraftStage &stage, const std::string &value, TypeRef type) {
    return concat("select(", ValueDrawer(draft_, stage, sources()).condition(), ", ", value, ", undef(", type->name,
                  "))");
  }

  /// An inline reduction whose own Func has a name, so that it can be scheduled.
  void define_by_reduction(DraftFunc &func) {
    const std::string kind = draft_.pick({"argmax", "argmax", "argmin", "maximum", "minimum"});
    const bool is_search = kind.starts_with("arg");
    DraftStage update{var_loops(func.dimensions), {}, is_search ? Freedom::Associative : Freedom::Commutative};
    const size_t start = draft_.script.size();
    const int rvars = draft_.chance(15) ? 2 : 1;
    const std::string domain = add_domain(update, rvars, rvars == 1 ? 12 : 3);
    maybe_restrict(update, domain, 40);
    std::string term = term_over(update, func.types[0], draft_.pick({0, 0, 1}));
    if (is_search && func.types[0]->bits == 8 && draft_.chance(50)) {
      // Often no point beats the value that the search starts from.
      term = concat(kind == "argmax" ? "saturating_sub(" : "saturating_add(", term, ", 120)");
    }
    if (is_search) {
      func.types.insert(func.types.begin(), rvars, type_named("i32"));
    }
    // Its dimensions are the Vars that the term and the condition use.
    const std::string text = draft_.script.substr(start) + term;
    const int used = static_cast<int>(std::ranges::count_if(vars(func.dimensions), [&](const std::string &var) {
      return std::regex_search(text, std::regex("\\b" + var + "\\b"));
    }));
    update.loops.resize(rvars + used);
    DraftFunc inner{draft_.fresh("g"), func.types, used, {{var_loops(used)}, update}};
    for (const Read &read : update.reads) {
      std::erase(unread_, read.source);
    }
    draft_.funcs.push_back(inner);
    add_stage(func, {var_loops(func.dimensions), {{inner.name, 1, used == func.dimensions}}}, vars(func.dimensions),
              {concat(kind, "(", domain, ", ", term, ", ", inner.name, ")")});
  }

  std::string pure_value(DraftStage &stage, TypeRef type) {
    if (type->bits == 16 || !draft_.chance(8)) {
      return ValueDrawer(draft_, stage, sources())
          .value(type, draft_.pick({themes_.fractions ? 2 : 0, 1, 1, draft_.is_large ? 2 : 1}));
    }
    stage.has_inline_reduction = true;
    DraftStage inner{stage.loops};
    const std::string domain = add_domain(inner, 1, 5), term = term_over(inner, type, 1);
    stage.reads.insert(stage.reads.end(), inner.reads.begin(), inner.reads.end());
    return concat(draft_.chance(30) ? draft_.pick({"maximum(", "minimum("}) : "sum(", domain, ", ", term, ")");
  }

  /// A value for a stage that may have just been given an RDom. If that spans an input, it reads the input.
  std::string term_over(DraftStage &stage, TypeRef type, int depth) {
    std::string value = ValueDrawer(draft_, stage, sources()).value(type, depth);
    if (spanned_.empty()) {
      return value;
    }
    stage.reads.push_back({spanned_, 8, false, false});
    return concat("(", type->name, "(", std::exchange(spanned_, ""), "(", stage.loops[0].name, ")) + ", value, ")");
  }

  /// The bounds of an RDom that is often empty.
  std::string scant_bounds() {
    if (draft_.chance(40)) {
      return draft_.pick({"0, 0", "2, 0", "0, p0 / 4", "-1, max(p0 - 3, 0)"});
    }
    DraftFunc input{draft_.fresh("in"), {type_named("i8")}, 1};
    input.bounds = {{0, draft_.pick({0, 0, 0, 1, 7})}};
    declare_fixed(input);
    spanned_ = input.name;
    return concat("0, extent(", input.name, ")");
  }

  /// Declares an RDom, and puts its loops inside the stage's.
  std::string add_domain(DraftStage &stage, int dimensions, int longest) {
    const std::string name = draft_.fresh("r");
    std::vector<std::string> bounds;
    for (int d = 0; d < dimensions; d++) {
      const bool is_scant = d == 0 && themes_.empty_extents && draft_.chance(80);
      const int extent = is_scant || draft_.chance(15) ? 0 : draft_.between(1, longest);
      stage.may_be_empty = stage.may_be_empty || is_scant;
      bounds.push_back(is_scant ? scant_bounds()
                                : concat(draft_.pick({"0", "0", "0", "-1", "1", "-3", "p0"}), ", ",
                                         extent > 0 ? concat(extent) : draft_.pick({"p0", "p0 + 2"})));
      stage.loops.insert(stage.loops.begin() + d, {name + var_name(d), extent, true});
    }
    draft_.say(name, " = rdom(", join(bounds), ")");
    return name;
  }

  void maybe_restrict(DraftStage &stage, const std::string &domain, int percent = 15) {
    if (draft_.chance(themes_.ragged ? 60 : percent)) {
      draft_.say(domain, ".where(", ValueDrawer(draft_, stage, sources()).condition(), ")");
    }
  }

  static std::string own_value(const DraftFunc &func, const std::vector<std::string> &coordinates, size_t element) {
    return concat(func.name, "(", join(coordinates), ")", func.types.size() > 1 ? concat("[", element, "]") : "");
  }

  /// An argmax or argmin, written with select.
  void add_search(DraftFunc &func) {
    DraftStage stage{var_loops(func.dimensions), {}, Freedom::Associative};
    const std::string domain = add_domain(stage, 1, 9);
    maybe_restrict(stage, domain);
    const std::vector<std::string> at = vars(func.dimensions);
    const std::string value = term_over(stage, func.types[0], draft_.pick({0, 1}));
    const std::string best = own_value(func, at, 0), index = own_value(func, at, 1);
    // The second form differs from the first only at a NaN, which it takes and then forgets.
    if (draft_.chance(themes_.special_floats ? 75 : 90)) {
      const std::string is_better = concat("select(", value, draft_.pick({" > ", " > ", " < "}), best, ", ");
      add_stage(func, stage, at,
                {concat(is_better, value, ", ", best, ")"), concat(is_better, domain, "x, ", index, ")")});
    } else {
      const std::string is_kept = concat("select(", best, " >= ", value, ", ");
      add_stage(func, stage, at, {concat(is_kept, best, ", ", value, ")"), concat(is_kept, index, ", ", domain, "x)")});
    }
  }

  void add_update(DraftFunc &func) {
    enum Shape : uint8_t { Reduction, Scan, Scatter, Overwrite, Slice, Whole };
    const Shape shape =
        func.dimensions == 0 || ((themes_.empty_extents || themes_.ragged) && draft_.chance(50)) ? Reduction
        : themes_.scans && draft_.chance(85) ? draft_.pick({Scan, Scan, Scan, func.stages.size() == 1 ? Slice : Scan})
        : themes_.in_place && draft_.chance(60) ? draft_.pick({Scan, Scan, Slice, Whole})
                                                : draft_.pick({Reduction, Reduction, Reduction, Reduction, Scan,
                                                               Scatter, Scatter, Overwrite, Slice, Whole});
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
    if (shape == Scan && draft_.chance(20)) {
      at[moved] = concat(draft_.between(4, 20), " - ", at[moved]);
      from[moved] = at[moved] + " + 1";
    } else if (shape == Scan || shape == Slice) {
      from[moved] += draft_.pick({" - 1", " - 1", " + 1", " - 2"});
    }
    stage.freedom = shape == Scan ? Freedom::InOrder : shape == Overwrite ? Freedom::Independent : Freedom::Commutative;
    std::vector<std::string> values(func.types.size());
    for (size_t i = 0; i < values.size(); i++) {
      // An update that reads no input leaves it to the Func's reads of itself to rule out a call in place.
      values[i] = themes_.in_place && from != at && draft_.chance(70)
                      ? concat(own_value(func, from, i), " + ", own_value(func, at, i))
                      : folded_in(stage, own_value(func, from, i), func.types[i]);
      if (themes_.undef && draft_.chance(50)) {
        values[i] = i > 0 && draft_.chance(40) ? concat("undef(", func.types[i]->name, ")")
                                               : or_undef(stage, values[i], func.types[i]);
        stage.freedom = stage.freedom == Freedom::Commutative && draft_.chance(90) ? Freedom::InOrder : stage.freedom;
      }
    }
    spanned_.clear();
    add_stage(func, stage, at, values);
  }

  /// A new value for the element that is now `old`.
  std::string folded_in(DraftStage &stage, const std::string &old, TypeRef type) {
    std::string term = term_over(stage, type, draft_.pick({0, 0, 0, 1}));
    if (themes_.ragged && draft_.chance(45)) {
      const std::string other = type->is_float() ? draft_.pick({"0", "0", "0", "-inf"}) : "0";
      term = concat("select(", ValueDrawer(draft_, stage, sources()).condition(), ", ", term, ", ", type->name, "(",
                    other, "))");
    }
    if (draft_.chance(!type->is_float() ? 12 : type->bits == 16 ? 85 : themes_.special_floats ? 50 : 12)) {
      const char *extreme = draft_.pick({"min(", "max("});
      return draft_.chance(70) ? concat(extreme, old, ", ", term, ")") : concat(extreme, term, ", ", old, ")");
    }
    const std::string op = type->wraps() ? draft_.pick({" + ", " + ", " + ", " - ", " ^ ", " * 3 + "})
                                         : draft_.pick({" + ", " + ", " - "});
    if (op == " * 3 + " && stage.freedom != Freedom::Independent) {
      stage.freedom = Freedom::InOrder;
    }
    if (draft_.chance(10)) {
      return concat("select(", ValueDrawer(draft_, stage, sources()).condition(), ", ", old, op, term, ", ", old, ")");
    }
    return old + op + term;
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
  const Themes &themes_;
  int dimensions_;
  /// Whether the Func at hand reads only the first input, and so is independent of the one before.
  bool is_sibling_ = false;
  /// The input that the latest RDom spans, until a term reads it.
  std::string spanned_;
  std::vector<std::string> readable_, unread_, tables_;
};

} // namespace

void draw_algorithm(Draft &draft) {
  AlgorithmDrawer(draft).draw();
}

} // namespace sylvite::fuzz
