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

DrawnValue converted(const DrawnValue &value, TypeRef from, TypeRef to) {
  const std::string whole = from->is_float() ? concat("i32(", value.text, ")") : value.text;
  if (to->wraps()) {
    return {from == to ? value.text : concat(to->name, "(", whole, ")")};
  }
  if (!from->wraps() && value.magnitude <= (is_short_float(to) ? 64 : 1024)) {
    return {from == to ? value.text : concat(to->name, "(", value.text, ")"), value.magnitude};
  }
  return is_short_float(to) ? DrawnValue{concat(to->name, "(i8(", whole, ") % 31)"), 31}
                            : DrawnValue{concat(to->name, "(i8(", whole, "))"), 128};
}

DrawnValue ValueDrawer::value(TypeRef type, int depth) {
  return depth == 0 || draft_.chance(15) ? leaf(type) : combination(type, depth);
}

DrawnValue ValueDrawer::leaf(TypeRef type) {
  if (stage_.reads.empty() || draft_.chance(85)) {
    return load(type);
  }
  return converted({concat(any_variable(), " * ", draft_.between(1, 3), " + ", any_variable()), 1 << 20},
                   type_named("i32"), type);
}

DrawnValue ValueDrawer::combination(TypeRef type, int depth) {
  const int64_t limit = is_short_float(type) ? 128 : 4096;
  const DrawnValue a = value(type, depth - 1);
  const int kind = draft_.between(0, 19);
  if (kind == 0 && !type->is_float()) {
    const char *op = type->wraps() ? draft_.pick({" / ", " % ", " >> ", " << "}) : draft_.pick({" / ", " % ", " >> "});
    return {concat("(", a.text, op, draft_.between(1, 7), ")"), a.magnitude + 7};
  }
  if (kind <= 2 && (type->wraps() || a.magnitude * 3 <= limit)) {
    return {concat("(", a.text, " * 3)"), a.magnitude * 3};
  }
  const DrawnValue b = value(type, depth - 1);
  const int64_t larger = std::max(a.magnitude, b.magnitude);
  if (kind <= 4) {
    return {concat("select(", condition(), ", ", a.text, ", ", b.text, ")"), larger};
  }
  if (kind == 5 && type->wraps()) {
    const char *name = type->bits == 64 ? "max" : draft_.pick({"saturating_add", "saturating_sub", "halving_add"});
    return {concat(name, "(", a.text, ", ", b.text, ")")};
  }
  if (kind <= 7 && type->wraps()) {
    return {concat("(", a.text, draft_.pick({" ^ ", " ^ ", " | ", " / "}), b.text, ")")};
  }
  if (kind <= 9 && (type->wraps() || a.magnitude * b.magnitude <= limit)) {
    return {concat("(", a.text, " * ", b.text, ")"), a.magnitude * b.magnitude};
  }
  if (kind != 10 && (type->wraps() || a.magnitude + b.magnitude <= limit)) {
    return {concat("(", a.text, draft_.pick({" + ", " - "}), b.text, ")"), a.magnitude + b.magnitude};
  }
  return {concat(draft_.pick({"min(", "max("}), a.text, ", ", b.text, ")"), larger};
}

std::string ValueDrawer::condition() {
  const char *comparison = draft_.pick({" < ", " <= ", " > ", " >= ", " == ", " != "});
  switch (draft_.between(0, 5)) {
  case 0:
    return concat("p0", comparison, draft_.between(0, 4));
  case 1:
    return concat(load(type_named("i8")).text, comparison, draft_.between(-3, 3));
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
  const std::string value = load(type_named("u8")).text;
  is_in_index_ = was_in_index;
  return draft_.chance(60) ? concat("i32(", value, " % ", greatest + 1, ")")
                           : concat("clamp(i32(", value, ") - 2, 0, ", greatest, ")");
}

DrawnValue ValueDrawer::load(TypeRef type) {
  const bool is_second = stage_.reads.size() == 1 && sources_.size() > 2 && draft_.chance(50);
  const DraftFunc &source = draft_.func(is_second                                   ? sources_[1]
                                        : stage_.reads.empty() || draft_.chance(35) ? sources_[0]
                                                                                    : draft_.pick(sources_));
  Read read{source.name, 1, true};
  // Reads of one source tend to be alike.
  auto earlier = std::ranges::find(stage_.reads, source.name, &Read::source);
  const int style = earlier != stage_.reads.end() && earlier->is_pointwise && draft_.chance(50)
                        ? Pointwise
                        : draft_.pick({Pointwise, Stencil, Stencil, Stencil, Exotic});
  stage_.reads.push_back(read);
  const size_t position = stage_.reads.size() - 1;
  std::vector<std::string> coordinates(source.dimensions);
  for (int d = 0; d < source.dimensions; d++) {
    coordinates[d] = source.bounds.empty() ? coordinate(d, style, read) : table_index(source.bounds[d]);
    read.is_pointwise = read.is_pointwise && coordinates[d] == var_name(d);
  }
  stage_.reads[position] = read;
  const size_t element = draft_.between(0, static_cast<int>(source.types.size()) - 1);
  const std::string call =
      concat(source.name, "(", join(coordinates), ")", source.types.size() > 1 ? concat("[", element, "]") : "");
  return converted({call, source.magnitudes[element]}, source.types[element], type);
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
  if (kind == 0 && !is_in_index_) {
    return offset_by(bin(std::min(bounds.extent - 1, 100)), bounds.min);
  }
  // Automatic placement takes only tables whose index is the same across a warp.
  auto rvar = std::ranges::find(stage_.loops, true, &DraftLoop::is_reduction);
  const std::string variable = kind == 1 ? any_variable() : rvar != stage_.loops.end() ? rvar->name : "p0";
  return kind == 2 ? concat(bounds.min + draft_.pick({0, bounds.extent - 1}))
                   : offset_by(concat("(", variable, " - ", draft_.between(0, 3), ") % ", bounds.extent), bounds.min);
}

} // namespace sylvite::fuzz
