// Attention and its gradient as a textbook has them. Nothing here knows of tiles or of running maxima.
#pragma once

#include "attention/problem.h"

namespace sylvite::apps::attention {

struct Inputs {
  explicit Inputs(const Problem &problem);

  // The score of key j for query i, from their dot product.
  Expr logit_of(const Expr &dot) const;

  Problem problem;
  ImageParam q, k, v, marks;
  Var d{"d"}, i{"i"}, j{"j"}, h{"h"}, b{"b"};
  RDom feature;
};

struct Forward : Inputs {
  explicit Forward(const Problem &problem);

  ImageParam pages;
  RDom key;
  Func dot{"dot"}, logit{"logit"}, top{"top"}, weight{"weight"}, total{"total"}, mixed{"mixed"};
  Func out{"out"}, log_total{"log_total"};
};

struct Backward : Inputs {
  explicit Backward(const Problem &problem);

  // Each gradient's kernel computes these for itself.
  struct Scores {
    Func dot, d_weight, weight, d_dot;
  };
  Scores scores_for(const std::string &suffix) const;

  ImageParam out, log_total, d_out;
  RDom key, query;
  Func shift{"shift"}, q_sums{"q_sums"}, kv_sums{"kv_sums"}, d_q{"d_q"}, d_kv{"d_kv"};
  Scores for_q, for_kv;
};

} // namespace sylvite::apps::attention
