#include "autoschedule/analysis/products.h"

#include <algorithm>
#include <numeric>

#include "autoschedule/analysis/accesses.h"
#include "ir/traverse.h"
#include "lang/online/terms.h"
#include "lang/schedule/factors.h"

namespace sylvite::ir {

namespace {

/// A factor that moves more slowly than this is a scale for a whole tile.
constexpr double least_slope = 1.0 / 16;
constexpr int most_openings = 256;

bool is_zero(const Expr &e) {
  return is_constant(e, 0) || as_float(e) == 0.0 || (e.op() == Op::Cast && is_zero(e[0]));
}

/// If `e` uses `x` only to find which group of so many it is in, that many; otherwise 0.
int group_size_in(const Expr &e, const Expr &x) {
  int64_t size = 0;
  visit(e, [&](const Expr &node) {
    const std::optional<int64_t> divisor = node.op() == Op::Div && node[0] == x ? as_int(node[1]) : std::nullopt;
    size = std::gcd(size, divisor.value_or(node == x ? 1 : 0));
    return !divisor;
  });
  constexpr int64_t fewest_columns = 8, most_columns = 1 << 20;
  return size % fewest_columns == 0 && size <= most_columns ? static_cast<int>(size) : 0;
}

class FactorReader {
public:
  FactorReader(Graph &graph, FuncNode &node, const std::unordered_set<const FuncNode *> &opened)
      : graph_(graph), node_(node), opened_(opened) {}

  /// `fixed` may be a Var that is the same group's throughout a tile.
  Factor read(int index, const Expr &value, const Expr &fixed = {}) {
    Factor factor{index, value, open(value), {}, {}, false, {}};
    StageNode &stage = node_.stages[1];
    visit(factor.opened, [&](const Expr &part) {
      if (part.op() == Op::Reference) {
        const Expr in_tile = fixed.defined() ? substitute(part, {{fixed, 0}}) : part;
        factor.reads.push_back({&stage, &graph_.source_of(*node_.func, part), graph_.point_of(in_tile, stage.spans)});
      }
      return part.op() != Op::Reference;
    });
    for (const Read &read : factor.reads) {
      for (const Coordinate &index : read.at) {
        for (const auto &[variable, slope] : index.steps) {
          if (std::abs(slope) >= least_slope) {
            factor.variables.insert(variable);
          }
        }
      }
    }
    const Expr &all = factor.opened;
    const bool is_padded = all.op() == Op::Select && !all[0]->reads_memory && is_zero(all[2]);
    factor.is_copy = value.op() == Op::Reference && (is_padded ? all[1] : all).op() == Op::Reference &&
                     factor.reads.size() == 1 && !factor.reads[0].at.empty() &&
                     (is_padded || std::ranges::none_of(factor.reads[0].at, &Coordinate::is_clamped));
    if (factor.is_copy) {
      const Coordinate &along = factor.reads[0].at[factor.reads[0].source->order[0]];
      factor.dense = along.steps.size() == 1 && along.steps[0].slope == 1 ? along.steps[0].variable : Expr();
    }
    return factor;
  }

private:
  Expr open(const Expr &e) {
    return rewrite(e, Op::Reference, [&](const Expr &read) {
      const FuncNode &source = graph_.source_of(*node_.func, read);
      const bool opens = source.state == FuncNode::State::Inlined || opened_.contains(&source);
      const Expr value = opens && ++openings_ < most_openings ? definition_of(read) : Expr();
      return value.defined() ? open(value) : read;
    });
  }

  Graph &graph_;
  FuncNode &node_;
  const std::unordered_set<const FuncNode *> &opened_;
  int openings_ = 0;
};

bool any_uses(const std::vector<Factor> &factors, const Expr &variable) {
  return std::ranges::any_of(factors, [&](const Factor &factor) { return factor.variables.contains(variable); });
}

/// Whether it is a convolution's pixels, and no box of them can be copied as it lies.
bool needs_repacking(const Factor &factor) {
  const auto is_stretched = [](const Coordinate &index) {
    return std::ranges::any_of(index.steps, [](const Coordinate::Step &step) { return std::abs(step.slope) < 1; });
  };
  return factor.slides() && callee_of(factor.value) != nullptr &&
         (!factor.dense.defined() || std::ranges::any_of(factor.reads[0].at, is_stretched));
}

} // namespace

bool Factor::slides() const {
  return std::ranges::any_of(reads, [](const Read &read) { return ir::slides(read.at); });
}

Expr Product::rvar_of_pieces() const {
  std::vector<Expr> others = update().rvars();
  std::erase(others, k);
  constexpr double shortest = 12;
  return others.empty() ? k : extent(others.back()) >= shortest ? others.back() : Expr();
}

double Product::row_count() const {
  double count = 1;
  std::ranges::for_each(rows, [&](const Expr &row) { count *= extent(row); });
  return count;
}

std::optional<Product> match_product(Graph &graph, FuncNode &node, const Expr &x,
                                     const std::unordered_set<const FuncNode *> &opened) {
  if (node.stages.size() != 2 || !node.is_pointwise() || node.stages[1].rvars().empty() || node.has_effects) {
    return std::nullopt;
  }
  const StageNode &update = node.stages[1];
  Product product{&node, x, longest_rvar(update), {}, {}, {}};
  FactorReader reader(graph, node, opened);
  int index = 0;
  for (const Expr &value : factors_of(*node.func, *update.definition)) {
    Factor factor = reader.read(index++, value);
    if (std::ranges::none_of(update.rvars(), [&](const Expr &r) { return factor.variables.contains(r); })) {
      product.is_scaled = true;
      continue;
    }
    if (const int size = group_size_in(factor.opened, x); size > 0) {
      product.column_period = std::gcd(product.column_period, size);
      factor = reader.read(factor.index, value, x);
    }
    constexpr double shortest_run = 16;
    if (factor.dense.defined() && !is_pure_variable(factor.dense) && product.extent(factor.dense) >= shortest_run) {
      product.k = factor.dense;
    }
    (factor.variables.contains(x) ? product.of_columns : product.of_rows).push_back(std::move(factor));
  }
  std::ranges::copy_if(node.vars(), std::back_inserter(product.rows), [&](const Expr &variable) {
    return any_uses(product.of_rows, variable) && !any_uses(product.of_columns, variable);
  });
  for (const Factor &factor : product.of_columns) {
    for (const Expr &read : find_all(factor.opened, Op::Reference)) {
      for (const Coordinate &index : product.rows.empty() ? Point() : graph.point_of(read, update.spans)) {
        const double slope = index.slope(product.rows[0]);
        product.row_period =
            slope > 0 ? std::gcd(product.row_period, static_cast<int>(std::lround(1 / slope))) : product.row_period;
      }
    }
  }
  const size_t terms = node.func->types.size();
  if (product.rows.empty() || product.of_columns.empty() || product.of_rows.size() > terms ||
      product.of_columns.size() > terms || !any_uses(product.of_rows, product.k) ||
      !any_uses(product.of_columns, product.k)) {
    return std::nullopt;
  }
  return product;
}

Product with_pixels_as_rows(Graph &graph, Product product) {
  if (needs_repacking(product.of_columns[0]) && !product.of_rows[0].slides() && product.update().rvars().size() > 1) {
    product = match_product(graph, *product.node, product.rows[0]).value_or(product);
  }
  for (Factor &pixels : product.of_rows) {
    if (!needs_repacking(pixels) || product.update().rvars().size() == 1) {
      continue;
    }
    FuncNode &named = graph.source_of(*product.node->func, pixels.value);
    const Point at = graph.point_of(pixels.value, product.update().spans);
    const auto is_along_k = [&](const Coordinate &index) { return index.as_variable() == product.k; };
    if (!named.cannot_be_stored && named.func->types.size() == 1 && std::ranges::count_if(at, is_along_k) == 1 &&
        std::ranges::all_of(at, &Coordinate::is_affine)) {
      pixels.reads = {{&product.node->stages[1], &named, at}};
      pixels.is_copy = pixels.is_repacked = true;
      pixels.dense = product.k;
    }
  }
  return product;
}

} // namespace sylvite::ir
