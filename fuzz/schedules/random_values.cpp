#include "schedules/random_values.h"

#include <algorithm>
#include <utility>

namespace sylvite::fuzz {

namespace {

enum AccessStyle : uint8_t { Pointwise, Stencil, Exotic };

bool is_short_float(TypeRef type) {
  return type->is_float() && type->bits == 16;
}

std::string offset_by(const std::string &base, int offset) {
  return offset == 0 ? base : concat(base, offset < 0 ? " - " : " + ", std::abs(offset));
}

} // namespace

std::string ValueDrawer::converted(const std::string &value, TypeRef from, TypeRef to) {
  if (from == to) {
    return value;
  }
  if (from->is_float() && to->wraps() && draft_.chance(draft_.themes.fractions ? 40 : 90)) {
    // Keeps negative values apart, which would otherwise saturate.
    return concat(to->name, "(i32(", value, "))");
  }
  if (!from->wraps() || to->wraps() || (draft_.themes.overflow && !is_short_float(to))) {
    return concat(to->name, "(", value, ")");
  }
  return concat(to->name, "(i8(", value, is_short_float(to) ? ") % 31)" : "))");
}

std::string ValueDrawer::value(TypeRef type, int depth) {
  return depth == 0 || draft_.chance(15) ? leaf(type) : combination(type, depth);
}

std::string ValueDrawer::leaf(TypeRef type) {
  if (draft_.between(0, 499) == 0) {
    return concat(type->name, "(", misfit(), ")");
  }
  if (stage_.reads.empty() || draft_.chance(85)) {
    return load(type);
  }
  const std::string sum = concat(any_variable(), " * ", draft_.between(1, 3), " + ", any_variable());
  return type->wraps() ? concat(type->name, "(", sum, ")") : converted(concat("i8(", sum, ")"), type_named("i8"), type);
}

/// An int32 that is wrong if a constant or an operand is cut down to the type beside it.
std::string ValueDrawer::misfit() {
  if (draft_.chance(50)) {
    return concat("i32(", load(type_named("u32")), draft_.pick({" > ", " < "}), any_variable(), " - 3)");
  }
  return concat("i32(select(", condition(), ", ", draft_.pick({-1, 70000}), ", ",
                load(type_named(draft_.pick({"u8", "u16"}))), "))");
}

std::string ValueDrawer::float_constant(TypeRef type) {
  const std::string real = draft_.themes.special_floats && draft_.chance(8)
                               ? draft_.pick({"nan", "inf", "-inf"})
                               : draft_.pick({"0.1", "0.5", "-0.7", "1.2", "3.0", "6.2831855", "41.0", "-2.5"});
  return type->bits == 32 ? real : concat(type->name, "(", real, ")");
}

std::string ValueDrawer::float_function(TypeRef type, const std::string &operand, int depth) {
  auto other = [&] { return draft_.chance(50) ? float_constant(type) : value(type, depth - 1); };
  // These would make a bfloat16 a float32.
  const std::string rounding = type->precision == 8 ? "abs" : draft_.pick({"floor", "floor", "ceil", "round", "trunc"});
  switch (draft_.between(0, type->precision == 8 ? 6 : 8)) {
  case 0:
    return concat("(", operand, " * ", other(), " + ", other(), ")");
  case 1:
    return concat("(", operand, " / ", other(), ")");
  case 2:
    return concat("(", operand, " % ", other(), ")");
  case 3: {
    // The quotient is at or beside a whole number.
    const std::string divisor =
        draft_.chance(60) ? concat(type->name, "(", draft_.pick({"41", "47", "7", "1.2", "0.6"}), ")") : other();
    return concat(rounding, "(", operand, " * ", divisor, " / ", divisor, ")");
  }
  case 4:
    return concat(rounding, "(", operand, " * ", other(), " + ", other(), ")");
  case 5:
    return concat("clamp(", operand, ", ", draft_.between(-3, 0), ", ", draft_.between(1, 4), ")");
  case 6:
    return draft_.chance(50) ? concat(draft_.pick({"min(", "max("}), operand, ", ", other(), ")")
                             : concat(draft_.pick({"min(", "max("}), other(), ", ", operand, ")");
  case 7:
    return concat("hypot(", operand, ", ", other(), ")");
  default:
    return draft_.chance(70) ? concat("sqrt(abs(", operand, "))") : concat("sqrt(", operand, ")");
  }
}

std::string ValueDrawer::combination(TypeRef type, int depth) {
  const std::string a = value(type, depth - 1);
  if (type->is_float() && draft_.themes.fractions && draft_.chance(65)) {
    return float_function(type, a, depth);
  }
  const int kind = draft_.between(0, 19);
  if (!type->is_float() && !type->wraps() && draft_.themes.overflow && draft_.chance(40)) {
    // Each would simplify if nothing overflowed.
    const int factor = draft_.pick({4, 1000, 65537});
    return concat("(", a, " * ", factor, draft_.pick({" / ", " % "}), factor, ")");
  }
  if (kind == 0 && !type->is_float()) {
    const char *op = type->wraps() ? draft_.pick({" / ", " % ", " >> ", " << "}) : draft_.pick({" / ", " % ", " >> "});
    return concat("(", a, op, draft_.between(1, 7), ")");
  }
  if (kind <= 2) {
    return concat("(", a, " * 3)");
  }
  const std::string b = value(type, depth - 1);
  if (kind <= 4) {
    return concat("select(", condition(), ", ", a, ", ", b, ")");
  }
  if (kind == 5 && type->wraps()) {
    const char *name = type->bits == 64 ? "max" : draft_.pick({"saturating_add", "saturating_sub", "halving_add"});
    return concat(name, "(", a, ", ", b, ")");
  }
  if (kind <= 7 && type->wraps()) {
    return concat("(", a, draft_.pick({" ^ ", " ^ ", " | ", " / "}), b, ")");
  }
  return kind == 10 ? concat(draft_.pick({"min(", "max("}), a, ", ", b, ")")
                    : concat("(", a, kind <= 9 ? " * " : draft_.pick({" + ", " - "}), b, ")");
}

std::string ValueDrawer::mark(const std::string &apart_from) {
  const std::string variable = any_variable();
  return concat("marks(", variable == apart_from ? "0" : variable, draft_.pick({"", "", " + 1", " / 4", " / 8"}), ")");
}

std::string ValueDrawer::limit_on(const std::string &rvar) {
  draft_.note("a condition that narrows a loop");
  auto side = [&]() -> std::string {
    switch (draft_.between(0, 5)) {
    case 0:
      return concat(any_variable(), draft_.pick({"", " - 3", " * 2", " / 2", " + p0"}));
    case 1:
      return concat(mark(rvar), " + ", draft_.chance(50) ? any_variable() : "6");
    case 2:
      return concat(draft_.pick({"min(", "max("}), mark(rvar), ", ", draft_.between(0, 5), ")");
    default:
      return mark(rvar);
    }
  };
  const std::string scaled = concat(rvar, draft_.pick({"", "", "", " + 2", " * 2", " / 3"}));
  const std::string one = concat(scaled, draft_.pick({" < ", " < ", " <= ", " > ", " >= ", " == "}), side());
  return draft_.chance(35) ? concat("(", side(), " <= ", rvar, draft_.pick({" && ", " && ", " || "}), one, ")") : one;
}

std::string ValueDrawer::loaded_origin(const std::string &base, const std::string &var) {
  draft_.note("origins from memory");
  if (draft_.chance(35)) {
    const int page = draft_.pick({2, 4, 8});
    return concat("clamp(marks(", base, " / ", page, "), 0, 2) * ", page, " + ", base, " % ", page);
  }
  return concat("clamp(", mark(var), ", ", draft_.pick({0, 0, -2}), ", 4)", draft_.chance(70) ? " + " + base : "");
}

std::string ValueDrawer::condition() {
  const char *comparison = draft_.pick({" < ", " <= ", " > ", " >= ", " == ", " != "});
  const auto rvars = std::ranges::count(stage_.loops, true, &DraftLoop::is_reduction);
  if (draft_.themes.ragged && rvars > 0 && draft_.chance(85)) {
    return limit_on(stage_.loops[draft_.between(0, static_cast<int>(rvars) - 1)].name);
  }
  if (draft_.themes.fractions && draft_.chance(30)) {
    return concat(load(type_named("f32")), comparison, float_constant(type_named("f32")));
  }
  if (draft_.themes.overflow && draft_.chance(30)) {
    const std::string data = load(type_named("i32"));
    return concat(data, draft_.pick({" + 2147483000", " * 3"}), comparison, draft_.chance(50) ? data : "0");
  }
  if (draft_.themes.overflow && draft_.chance(draft_.themes.huge_param ? 70 : 20)) {
    return draft_.themes.huge_param ? concat(draft_.pick({"(", "likely("}),
                                             offset_by(any_variable(), draft_.between(-3, 3)), comparison, "p1)")
                                    : concat(overflowing(any_variable(), 4), comparison, 2);
  }
  switch (draft_.between(0, 5)) {
  case 0:
    return concat("p0", comparison, draft_.between(0, 4));
  case 1:
    return concat(load(type_named("i8")), comparison, draft_.between(-3, 3));
  case 2:
    return concat("(", any_variable(), " + ", any_variable(), ") % ", draft_.between(2, 4), comparison, 1);
  case 3:
    return concat("(", condition(), draft_.pick({" && ", " || "}), condition(), ")");
  case 4:
    return concat("likely(", any_variable(), comparison, draft_.between(-2, 12), ")");
  default:
    return concat(any_variable(), comparison,
                  offset_by(draft_.chance(50) ? any_variable() : "p0", draft_.between(-2, 8)));
  }
}

std::string ValueDrawer::bin(int greatest) {
  const bool was_in_index = std::exchange(is_in_index_, true);
  std::string index;
  if (draft_.themes.fractions && draft_.chance(75)) {
    index = float_bin(greatest);
  } else if (draft_.themes.overflow && draft_.chance(75)) {
    index = overflowing(load(type_named("i32")), greatest);
  } else {
    const std::string value = load(type_named("u8"));
    index = draft_.chance(60) ? concat("i32(", value, " % ", greatest + 1, ")")
                              : concat("clamp(i32(", value, ") - 2, 0, ", greatest, ")");
  }
  is_in_index_ = was_in_index;
  return index;
}

std::string ValueDrawer::float_bin(int greatest) {
  const std::string value = load(type_named("f32"));
  switch (draft_.between(0, 4)) {
  case 0:
    return concat("i32(clamp(", value, ", 0.0, 1.0) * ", greatest, ")");
  case 1:
    return concat("i32(min(1.0, max(0.0, ", value, ")) * ", greatest, ")");
  case 2:
    return concat("clamp(i32(", value, " * 2.3 + 0.7), 0, ", greatest, ")");
  case 3:
    return concat("min(i32(u8(", value, " / 0.6)), ", greatest, ")");
  default:
    return concat("clamp(i32(sqrt(", value, ") * 3), 0, ", greatest, ")");
  }
}

/// From 0 to `greatest`, by way of an int32 that may overflow.
std::string ValueDrawer::overflowing(const std::string &operand, int greatest) {
  const std::string large = draft_.chance(50)
                                ? concat("(", operand, " * 4099) * (", operand, " * 4099)")
                                : concat(operand, draft_.pick({" * 1000000007", " * 268435456", " + 2147483640"}));
  switch (draft_.between(0, 3)) {
  case 0:
    return concat("(", large, ") % ", greatest + 1);
  case 1:
    return concat("min(max(", large, ", 0), ", greatest, ")");
  default:
    return concat("clamp(", large, ", 0, ", greatest, ")");
  }
}

/// Its value is often at or beside a whole number before it is rounded.
std::string ValueDrawer::float_coordinate(const std::string &base) {
  const std::string real = concat("f32(", base, ")");
  const int kind = draft_.between(0, 9);
  const std::string scaled =
      kind < 4   ? concat(real, " / ", draft_.pick({"1.2", "0.6", "1.1", "2.4", "3.0", "41.0"}))
      : kind < 7 ? concat(real, draft_.pick({" * 0.7 + 0.3", " * 1.3 - 0.5", " * 0.1 + 0.9", " * -0.6 + 0.2"}))
      : kind < 9 ? concat(real, " / (f32(p0) * ", draft_.pick({"0.2", "1.0"}), " + 1.0)")
                 : concat("sqrt(abs(", real, "))");
  return concat("i32(", draft_.pick({"(", "(", "floor(", "floor(", "ceil(", "round("}), scaled, "))");
}

std::string ValueDrawer::load(TypeRef type) {
  const bool is_second = stage_.reads.size() == 1 && sources_.size() > 2 && draft_.chance(50);
  const DraftFunc &source = draft_.func(is_second                                   ? sources_[1]
                                        : stage_.reads.empty() || draft_.chance(35) ? sources_[0]
                                                                                    : draft_.pick(sources_));
  Read read{source.name, 1, true};
  // Reads of one source tend to be alike.
  auto earlier = std::ranges::find(stage_.reads, source.name, &Read::source);
  const int style = (earlier != stage_.reads.end() && earlier->is_pointwise && draft_.chance(50)) ||
                            (draft_.themes.in_place && draft_.chance(95))
                        ? Pointwise
                        : draft_.pick({Pointwise, Stencil, Stencil, Stencil, Exotic});
  stage_.reads.push_back(read);
  const size_t position = stage_.reads.size() - 1;
  std::vector<std::string> coordinates(source.dimensions);
  for (int d = 0; d < source.dimensions; d++) {
    coordinates[d] = source.bounds.empty() ? coordinate(d, style, read) : table_index(source.bounds[d]);
    read.is_pointwise = read.is_pointwise && coordinates[d] == var_name(d);
  }
  // The region of a Func would be too large to compute.
  if (draft_.themes.huge_param && source.is_input() && source.bounds.empty() && draft_.chance(60)) {
    coordinates[0] = concat("(", coordinates[0], ")", draft_.pick({" + p1", " - p1", " * p1"}));
    read = {source.name, 1, false, false};
  }
  stage_.reads[position] = read;
  const size_t element = draft_.between(0, static_cast<int>(source.types.size()) - 1);
  const std::string call =
      concat(source.name, "(", join(coordinates), ")", source.types.size() > 1 ? concat("[", element, "]") : "");
  return converted(call, source.types[element], type);
}

std::string ValueDrawer::any_variable() {
  return stage_.loops.empty() ? "p0" : draft_.pick(stage_.loops).name;
}

std::string ValueDrawer::coordinate(int dimension, int style, Read &read) {
  std::vector<DraftLoop> rvars;
  std::ranges::copy_if(stage_.loops, std::back_inserter(rvars), &DraftLoop::is_reduction);
  const bool has_var = std::ranges::count(stage_.loops, var_name(dimension), &DraftLoop::name) > 0;
  std::string base = has_var ? var_name(dimension) : "1";
  if (!rvars.empty() && (!has_var || ((style != Pointwise || stage_.reads.size() == 1) && draft_.chance(70)))) {
    const DraftLoop &rvar = rvars[dimension % rvars.size()];
    base = has_var && draft_.chance(75) ? concat("(", base, draft_.pick({" + ", " + ", " - "}), rvar.name, ")")
                                        : rvar.name;
    read.points *= rvar.extent > 0 ? rvar.extent : 5;
    read.is_local = read.is_local && rvar.extent > 0;
  }
  if (draft_.themes.loaded_origins && draft_.chance(30)) {
    read = {read.source, read.points * 3, false, read.is_local && draft_.chance(50), true};
    return loaded_origin(base, var_name(dimension));
  }
  if (draft_.themes.float_coordinates && draft_.chance(45)) {
    read = {read.source, read.points * 2, false, read.is_local && draft_.chance(20), true};
    return float_coordinate(base);
  }
  const bool is_by_data =
      !is_in_index_ && (draft_.themes.special_floats || draft_.themes.overflow) && draft_.chance(12);
  if (is_by_data || (draft_.themes.overflow && draft_.chance(12))) {
    read = {read.source, read.points * 6, false, false, true};
    return is_by_data ? bin(draft_.between(2, 7)) : overflowing(base, draft_.between(2, 7));
  }
  if (style != Exotic || draft_.chance(35)) {
    return offset_by(base, style == Pointwise ? 0 : draft_.pick({0, 0, 1, -1, 2, -3}));
  }
  const int kind = draft_.between(0, 11), number = draft_.between(2, 5);
  read.is_warped = true;
  if (kind >= 7) {
    read.points *= 6;
    read.is_local = false;
  }
  switch (kind) {
  case 0:
    return offset_by(base + " * 2", draft_.between(-1, 1));
  case 1:
    return concat("(", offset_by(base, draft_.between(-1, 2)), ") / ", number);
  case 2:
    return concat(number, " - ", base);
  case 3:
    return concat("clamp(", base, ", ", -number, ", ", draft_.between(0, 20), ")");
  case 4:
    return concat(draft_.pick({"min(", "max("}), base, ", ", draft_.between(-2, 12), ")");
  case 5:
    return concat(base, " % ", number);
  case 6:
    return is_in_index_ ? base : concat(base, " + ", bin(number));
  case 7:
    return any_variable();
  case 8:
    return concat(base, draft_.pick({" + ", " - "}), any_variable());
  case 9:
    return concat(base, draft_.pick({" + p0", " - p0", " / p0", " % p0", " * (p0 - 2)"}));
  case 10:
    return concat("select(", base, " < ", number, ", ", base, ", ", offset_by(any_variable(), 1), ")");
  default:
    return concat(draft_.between(-2, 6));
  }
}

std::string ValueDrawer::table_index(const Span &bounds) {
  const int kind = draft_.between(0, 5);
  if (kind <= (draft_.themes.fractions || draft_.themes.overflow ? 3 : 0) && !is_in_index_) {
    return offset_by(bin(std::min(bounds.extent - 1, 100)), bounds.min);
  }
  // Automatic placement takes only tables whose index is the same across a warp.
  auto rvar = std::ranges::find(stage_.loops, true, &DraftLoop::is_reduction);
  const std::string variable = kind == 1 ? any_variable() : rvar != stage_.loops.end() ? rvar->name : "p0";
  return kind == 2 ? concat(bounds.min + draft_.pick({0, bounds.extent - 1}))
                   : offset_by(concat("(", variable, " - ", draft_.between(0, 3), ") % ", bounds.extent), bounds.min);
}

} // namespace sylvite::fuzz
