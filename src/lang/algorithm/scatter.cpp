#include "lang/algorithm/scatter.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "sylvite/effects.h"

namespace sylvite {

namespace ir {
namespace {

/// What a Call names until a definition takes it in. Its operands are the list.
struct Scatter : Entity {
  using Entity::Entity;
};

bool is_list(const Expr &node) {
  return entity_as<Scatter>(node) != nullptr;
}

/// 0 if the definition has no lists.
size_t list_length(const FuncContents &func, const Definition &definition) {
  size_t length = 0;
  for_each_part(definition, [&](const Expr &part) {
    for (const Expr &call : find_all(part, Op::Call)) {
      length = is_list(call) && length == 0 ? call->operands.size() : length;
      if (is_list(call) && length != call->operands.size()) {
        user_error(stage_name(func, definition), " scatters or gathers lists of ", length, " and of ",
                   call->operands.size(), " values. They must be of one length.");
      }
    }
  });
  return length;
}

} // namespace

bool has_scatter(const Expr &e) {
  const std::vector<Expr> calls = find_all(e, Op::Call);
  return std::any_of(calls.begin(), calls.end(), is_list);
}

void expand_scatter(const FuncContents &func, Definition &definition) {
  const size_t length = list_length(func, definition);
  if (length == 0) {
    return;
  }
  if (definition.index == 0) {
    user_error("The first definition of ", func.name, " uses scatter or gather, which only an update can.");
  }
  const std::vector<Expr> args = definition.args;
  const std::vector<Expr> values = std::exchange(definition.values, {});
  for (size_t place = 0; place < length; place++) {
    const auto pick = [place](std::vector<Expr> parts) {
      for (Expr &part : parts) {
        part = rewrite(part, Op::Call, [place](const Expr &call) { return is_list(call) ? call[place] : call; });
      }
      return parts;
    };
    if (place == 0) {
      definition.args = pick(args);
    } else {
      definition.values.push_back(call_func(nullptr, func, pick(args), 0));
    }
    for (Expr &value : pick(values)) {
      definition.values.push_back(std::move(value));
    }
  }
}

std::vector<std::vector<Expr>> stored_points(const FuncContents &func, const Definition &definition) {
  std::vector<std::vector<Expr>> points{definition.args};
  for (size_t i = func.types.size(); i < definition.values.size(); i += func.types.size() + 1) {
    points.push_back(definition.values[i]->operands);
  }
  return points;
}

} // namespace ir

Expr scatter(const std::vector<Expr> &values) {
  if (values.empty()) {
    ir::user_error("scatter and gather need at least one value.");
  }
  std::vector<ir::Expr> list = ir::match_constants(values, "scatter or gather");
  const Type type = list[0].type();
  const uint64_t id = ir::reserve_ids();
  return wrap(make_node(ir::Op::Call, type, std::move(list), id, std::make_shared<ir::Scatter>("scatter", id)));
}

Expr gather(const std::vector<Expr> &values) {
  return scatter(values);
}

} // namespace sylvite
