#include "autoschedule/analysis/input_needs.h"

#include <algorithm>
#include <bit>
#include <map>

#include "arith/linear.h"
#include "autoschedule/analysis/graph.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// A Func that a longer reduction reads would be computed again far too often.
constexpr double longest_repeated_domain = 64;

bool has(uint64_t dimensions, size_t d) {
  return (dimensions >> d & 1) != 0;
}

uint64_t dimensions_in(const FuncContents &func, const Expr &e) {
  uint64_t found = 0;
  for (size_t d = 0; d < func.variables.size(); d++) {
    found |= uses_variable(e, func.variables[d]) ? uint64_t{1} << d : 0;
  }
  return found;
}

uint64_t dimensions_outside_reads(const FuncContents &func, const Expr &e) {
  uint64_t found = 0;
  visit(e, [&](const Expr &node) {
    found |= node.op() == Op::Variable ? dimensions_in(func, node) : 0;
    return node.op() != Op::Reference;
  });
  return found;
}

/// Whether an index with this span stays within the input, as under a boundary condition.
bool is_confined(const Expr &index, const Span &span, const Entity &input, int position) {
  if (const auto *embedded = dynamic_cast<const EmbeddedBuffer *>(&input)) {
    return span.min >= embedded->buffer.dim(position).min() && span.max <= embedded->buffer.dim(position).max();
  }
  const auto *image = dynamic_cast<const ParameterContents *>(&input);
  return span.is_bounded() && std::ranges::any_of(find_all(index, Op::Variable), [&](const Expr &variable) {
           const auto *field = entity_as<ParameterVariable>(variable);
           return field != nullptr && image != nullptr && field->binding == image->binding &&
                  field->field == Field::Extent && field->dimension == position;
         });
}

bool share_a_variable(const Coordinate &a, const Coordinate &b) {
  return std::ranges::any_of(a.steps, [&](const auto &step) { return b.uses(step.variable); });
}

/// Whether the points that are read leave out a corner of their box, in these dimensions.
bool misses_a_corner(const FuncNode &node, uint64_t dimensions) {
  for (size_t i = 0; i < node.region.size(); i++) {
    for (size_t j = 0; j < i && has(dimensions, i); j++) {
      for (int corner = 0; corner < 4 && has(dimensions, j); corner++) {
        const auto reaches = [&](const Read &use, size_t d, bool is_max) {
          const Span span = use.at[d].span(use.reader->spans);
          return is_max ? span.max >= node.region[d].max : span.min <= node.region[d].min;
        };
        if (std::ranges::none_of(node.uses, [&](const Read &use) {
              return reaches(use, i, corner % 2 == 1) && reaches(use, j, corner / 2 == 1) &&
                     !share_a_variable(use.at[i], use.at[j]);
            })) {
          return true;
        }
      }
    }
  }
  return false;
}

/// Whether a read jumps over points in one of these dimensions.
bool leaves_gaps(const Read &use, uint64_t dimensions) {
  for (size_t d = 0; d < use.at.size(); d++) {
    const auto is_short_step = [](const auto &step) { return step.slope != 0 && std::abs(step.slope) <= 1; };
    if (has(dimensions, d) && std::ranges::none_of(use.at[d].steps, is_short_step)) {
      return true;
    }
  }
  return false;
}

/// Whether a `where` sets limits to a read, and so may rule out some of its points, or all.
bool skips_points(const Read &use) {
  const auto limits_it = [&](const Expr &condition) {
    const bool compares = condition.op() == Op::Less || condition.op() == Op::LessEqual || condition.op() == Op::Equal;
    const bool is_uniform = std::ranges::all_of(find_all(condition, Op::Variable), entity_as<ParameterVariable>);
    if (condition->reads_memory || is_uniform) {
      return !condition->reads_memory;
    }
    return compares && condition[0].type() == Int(32) &&
           std::ranges::any_of(linear_form(condition[0] - condition[1]).terms, [&](const Linear::Term &term) {
             const std::vector<Expr> variables = find_all(term.atom, Op::Variable);
             return term.atom.op() != Op::Mul &&
                    std::ranges::any_of(variables, [&](const Expr &variable) { return moves_with(use.at, variable); });
           });
  };
  return std::ranges::any_of(conjuncts(without_likely(use.reader->definition->predicate)), limits_it);
}

} // namespace

InputNeeds::Summary InputNeeds::summary_of(const FuncContents &caller, const Expr &read) const {
  if (FuncContents *callee = callee_of(read)) {
    const auto known = summaries_.find(resolve_call(caller, callee));
    return known != summaries_.end() ? known->second[read->payload] : Summary();
  }
  Summary own;
  for (int d = 0; d < std::ssize(read->operands); d++) {
    own.indices.insert({read->entity.get(), d, Dimensions{1} << d, 0});
    own.used |= Dimensions{1} << d;
  }
  return own;
}

void InputNeeds::add_reads(const FuncContents &func, const Expr &value, Summary &summary) {
  visit(value, [&](const Expr &node) {
    if (node.op() != Op::Reference) {
      summary.used |= node.op() == Op::Variable ? dimensions_in(func, node) : 0;
      return true;
    }
    if (callee_of(node) == &func) {
      return true;
    }
    const Summary inner = summary_of(func, node);
    Point at(node->operands.size());
    std::vector<Dimensions> moving(at.size()), erratic(at.size());
    for (size_t d = 0; d < at.size(); d++) {
      if (!has(inner.used, d)) {
        continue;
      }
      // Inlining simplifies an index, and whatever cancels there is never read.
      const Expr index = node[d].op() == Op::Variable ? node[d] : analyzer_.simplify(node[d]);
      add_reads(func, index, summary);
      at[d] = estimator_.coordinate(node[d], {});
      // The call checks an index that is loaded over all its range, wherever it was loaded from.
      moving[d] = at[d].offset.is_bounded() ? dimensions_outside_reads(func, index) : dimensions_in(func, index);
      for (const auto &[variable, slope] : at[d].steps) {
        moving[d] |= slope != 0 ? dimensions_in(func, variable) : 0;
        erratic[d] |= slope == 0 && !index->reads_memory ? dimensions_in(func, variable) : 0;
      }
    }
    for (const Index &index : inner.indices) {
      Index outer{index.input, index.position, 0, 0};
      for (size_t d = 0; d < at.size(); d++) {
        outer.moving |= has(index.moving, d) ? moving[d] : 0;
        outer.erratic |= has(index.erratic, d) ? moving[d] : has(index.moving, d) ? erratic[d] : 0;
      }
      const size_t only = std::countr_zero(index.moving);
      if (!std::has_single_bit(index.moving) ||
          !is_confined(node[only], at[only].span({}), *index.input, index.position)) {
        summary.indices.insert(outer);
      }
    }
    return false;
  });
}

void InputNeeds::note_untaken_arms(const FuncContents &func) {
  // Of each callee, if each select on the arguments alone takes this arm. With 0 those keep both.
  const auto count_reads = [&](std::optional<size_t> arm) {
    const auto settle = [&](const Expr &choice) {
      if (!arm || choice[0]->reads_memory) {
        return choice;
      }
      const Expr condition = analyzer_.simplify(without_likely(choice[0]));
      const bool is_uniform = std::ranges::all_of(find_all(condition, Op::Variable), entity_as<ParameterVariable>);
      return is_true(condition)       ? choice[1]
             : is_false(condition)    ? choice[2]
             : is_uniform && *arm > 0 ? choice[*arm]
                                      : choice;
    };
    std::map<const FuncContents *, int> counts;
    for (const Definition &definition : func.definitions) {
      for_each_part(definition, [&](const Expr &part) {
        for (const Expr &read : find_all(rewrite(part, Op::Select, settle), Op::Reference)) {
          counts[callee_of(read) != nullptr ? resolve_call(func, callee_of(read)) : nullptr]++;
        }
      });
    }
    return counts;
  };
  auto live = count_reads(0), with_first = count_reads(1), with_second = count_reads(2);
  for (const auto &[callee, written] : count_reads(std::nullopt)) {
    if (live[callee] < written) {
      dead_calls_.emplace(&func, callee);
    }
    if (with_first[callee] == 0 || with_second[callee] == 0) {
      optional_calls_.emplace(&func, callee);
    }
  }
}

void InputNeeds::learn(const FuncContents &func) {
  note_untaken_arms(func);
  std::vector<Summary> elements(func.types.size());
  if (func.definitions.size() == 1) {
    for (size_t i = 0; i < elements.size(); i++) {
      add_reads(func, func.definitions[0].values[i], elements[i]);
    }
  } else {
    // One with updates has all its elements computed, even where it is inlined.
    Summary all{{}, ~Dimensions{0}};
    for (const Definition &definition : func.definitions) {
      for_each_part(definition, [&](const Expr &part) { add_reads(func, part, all); });
    }
    std::ranges::fill(elements, all);
  }
  summaries_[&func] = std::move(elements);
}

bool InputNeeds::is_read_in_parts(const FuncNode &node) const {
  const std::vector<Summary> &elements = summaries_.at(node.func);
  const auto lacks_an_element = [&](const FuncContents &caller, std::span<const Expr> values) {
    std::map<uint64_t, std::set<size_t>> read_at;
    for (const Expr &value : values) {
      for (const Expr &read : find_all(value, Op::Reference)) {
        if (callee_of(read) != nullptr && resolve_call(caller, callee_of(read)) == node.func) {
          uint64_t point = 0;
          std::ranges::for_each(read->operands, [&](const Expr &e) { point = hash_of({point, e->fingerprint.low}); });
          read_at[point].insert(read->payload);
        }
      }
    }
    for (size_t i = 0; i < elements.size(); i++) {
      if (!elements[i].indices.empty() &&
          std::ranges::any_of(read_at, [&](const auto &each) { return !each.second.contains(i); })) {
        return true;
      }
    }
    return false;
  };
  return std::ranges::any_of(node.callers, [&](const FuncNode *caller) {
    std::vector<Expr> parts;
    for (const Definition &definition : caller->func->definitions) {
      for_each_part(definition, [&](const Expr &part) { parts.push_back(part); });
    }
    return !read_in_parts_.contains(caller) ? lacks_an_element(*caller->func, parts)
                                            : std::ranges::any_of(parts, [&](const Expr &part) {
                                                return lacks_an_element(*caller->func, {&part, 1});
                                              });
  });
}

bool InputNeeds::grow_if_fused(const FuncNode &node) {
  const bool is_optional = !node.is_output && std::ranges::all_of(node.callers, [&](const FuncNode *caller) {
    return optional_.contains(caller) || optional_calls_.contains({caller->func, node.func});
  });
  if (is_optional && !node.has_updates()) {
    optional_.insert(&node);
  }
  return is_optional && node.has_updates() && !summaries_.at(node.func)[0].indices.empty();
}

bool InputNeeds::grow_if_stored(const FuncNode &node) {
  const std::vector<Summary> &elements = summaries_.at(node.func);
  const auto has_dead_reads = [&](const FuncNode *caller) {
    return partly_dead_.contains(caller) || dead_calls_.contains({caller->func, node.func});
  };
  if (!node.has_updates() && std::ranges::any_of(node.callers, has_dead_reads) &&
      std::ranges::any_of(elements, [](const Summary &element) { return !element.indices.empty(); })) {
    partly_dead_.insert(&node);
    read_in_parts_.insert(&node);
    return true;
  }
  if (!node.has_updates() && elements.size() > 1 && is_read_in_parts(node)) {
    read_in_parts_.insert(&node);
    return true;
  }
  const auto any_use = [&](Callback<bool(const Read &)> test) { return std::ranges::any_of(node.uses, test); };
  for (const Summary &element : elements) {
    // Its reader would load an index that the Func itself ignores.
    for (size_t d = 0; d < node.region.size(); d++) {
      if (!has(element.used, d) && any_use([&](const Read &use) { return use.at[d].tag != 0; })) {
        return true;
      }
    }
    for (const Index &index : element.indices) {
      const auto is_missed_by = [&](const Read &use) {
        return use.reader->domain() <= longest_repeated_domain &&
               (skips_points(use) || leaves_gaps(use, index.erratic));
      };
      if (any_use(is_missed_by) || misses_a_corner(node, index.moving)) {
        return true;
      }
    }
  }
  return false;
}

} // namespace sylvite::ir
