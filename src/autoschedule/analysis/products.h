// Recognises a sum of products, such as a matmul or a convolution, and tells its rows from its columns.
#pragma once

#include "autoschedule/analysis/graph.h"

namespace sylvite::ir {

struct Factor {
  /// As for `cache_factor`.
  int index;
  Expr value;
  /// With the inlined Funcs opened.
  Expr opened;
  /// What that reads, but for the reads in indices.
  std::vector<Read> reads;
  /// The Vars and RVars that it runs along.
  ExprSet variables;
  /// Whether it is one element of an array, or zero.
  bool is_copy = false;
  /// The variable along which a copy's elements are neighbours; it may be undefined.
  Expr dense;
  /// Whether the array is one that a kernel must first write, with k dense.
  bool is_repacked = false;

  bool slides() const;
};

struct Product {
  FuncNode *node;
  /// The Var along the columns, and the RVar along which tiles are taken.
  Expr x, k;
  /// The Vars that only the factors of rows use, the dense one first.
  std::vector<Expr> rows;
  /// Each term has one of each.
  std::vector<Factor> of_rows, of_columns;
  /// Whether the terms have further factors, which stay the same for many values of k.
  bool is_scaled = false;
  /// If the columns' factor changes every so many rows, as a grouped matmul's does, that many; otherwise 0.
  int row_period = 0;
  /// The same for the rows' factor and the columns, as in a grouped convolution.
  int column_period = 0;

  const StageNode &update() const { return node->stages[1]; }
  double extent(const Expr &variable) const { return update().spans.at(variable).extent(); }
  double row_count() const;
  /// The RVar that several blocks could share: k, or else a long one around it, as the pixels of a convolution's
  /// gradient are. Undefined if there is none.
  Expr rvar_of_pieces() const;
};

/// `opened` are pure Funcs that count as inlined.
std::optional<Product> match_product(Graph &graph, FuncNode &node, const Expr &x,
                                     const std::unordered_set<const FuncNode *> &opened = {});

/// Takes a convolution's pixels for its rows, whichever Var is dense, and plans to repack them unless k is dense in
/// them already. Other products stay as they are.
Product with_pixels_as_rows(Graph &graph, Product product);

} // namespace sylvite::ir
