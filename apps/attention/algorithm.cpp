#include "attention/algorithm.h"

namespace sylvite::apps::attention {
namespace {

Expr wide(const Expr &value) {
  return cast<float>(value);
}

void start_at_zero(const OutputImageParam &array) {
  for (int d = 0; d < array.dimensions(); d++) {
    array.dim(d).set_min(0);
  }
}

ImageParam array_of(Type type, int dimensions, const std::string &name) {
  const ImageParam array(type, dimensions, name);
  start_at_zero(array);
  return array;
}

Expr capped(const Expr &score) {
  return fast_tanh(score * (1 / cap));
}

} // namespace

Inputs::Inputs(const Problem &problem)
    : problem(problem), q(array_of(problem.type, 4, "q")), k(array_of(problem.type, 4, "k")),
      v(array_of(problem.type, 4, "v")), marks(array_of(Int(32), 2, "marks")),
      feature(0, problem.head_size, "feature") {}

Expr Inputs::logit_of(const Expr &dot) const {
  Expr score = dot * problem.scale();
  const Expr never = Float(32).min();
  switch (problem.pass == Pass::Decoding ? Variant::Ragged : problem.variant) {
  case Variant::Plain:
    return score;
  case Variant::Causal:
    return select(j <= i, score, never);
  case Variant::Window:
    return select(i - window < j && j <= i, score, never);
  case Variant::SoftCap:
    return select(i - window < j && j <= i, capped(score) * cap, never);
  case Variant::Alibi:
    return select(j <= i, score - wide(i - j) * exp2(-8 * wide(h + 1) / q.dim(2).extent()), never);
  case Variant::Documents:
    return select(marks(i, b) <= j && j <= i, score, never);
  default:
    return select(j < marks(0, b), score, never);
  }
}

Forward::Forward(const Problem &problem) : Inputs(problem), pages(array_of(Int(32), 2, "pages")) {
  const bool is_paged = problem.pass == Pass::Decoding;
  const auto at_key = [&](const ImageParam &array, const Expr &x, const Expr &token) -> Expr {
    return is_paged ? array(x, token % page_size, h, clamp(pages(token / page_size, b), 0, array.dim(3).max()))
                    : array(x, token, h / problem.group, b);
  };
  key = RDom(0, is_paged ? pages.width() * page_size : k.height(), "key");

  dot(j, i, h, b) += wide(q(feature, i, h, b)) * wide(at_key(k, feature, j));
  logit(j, i, h, b) = logit_of(dot(j, i, h, b));
  top(i, h, b) = maximum(logit(key, i, h, b));
  weight(j, i, h, b) = exp(logit(j, i, h, b) - top(i, h, b));
  total(i, h, b) += weight(key, i, h, b);
  mixed(d, i, h, b) += wide(cast(problem.type, weight(key, i, h, b))) * wide(at_key(v, d, key));
  out(d, i, h, b) = cast(problem.type, mixed(d, i, h, b) * (1 / total(i, h, b)));
  log_total(i, h, b) = top(i, h, b) + log(total(i, h, b));

  start_at_zero(out.bound(d, 0, problem.head_size).output_buffer());
  for (int axis = 0; axis < 3 && !is_paged; axis++) {
    log_total.output_buffer().dim(axis).set_bounds(0, out.output_buffer().dim(axis + 1).extent());
  }
}

Backward::Scores Backward::scores_for(const std::string &suffix) const {
  Scores s{Func("dot" + suffix), Func("d_weight" + suffix), Func("weight" + suffix), Func("d_dot" + suffix)};
  const Expr shared_head = h / problem.group;
  s.dot(j, i, h, b) += wide(q(feature, i, h, b)) * wide(k(feature, j, shared_head, b));
  s.d_weight(j, i, h, b) += wide(d_out(feature, i, h, b)) * wide(v(feature, j, shared_head, b));
  s.weight(j, i, h, b) = fast_exp(logit_of(s.dot(j, i, h, b)) - log_total(i, h, b));
  Expr slope = s.weight(j, i, h, b) * (s.d_weight(j, i, h, b) - shift(i, h, b));
  if (problem.variant == Variant::SoftCap) {
    slope *= 1 - pow(capped(s.dot(j, i, h, b) * problem.scale()), 2);
  }
  s.d_dot(j, i, h, b) = slope;
  return s;
}

Backward::Backward(const Problem &problem)
    : Inputs(problem), out(array_of(problem.type, 4, "out")), log_total(array_of(Float(32), 3, "log_total")),
      d_out(array_of(problem.type, 4, "d_out")), key(0, k.height(), "key"),
      query(0, q.height(), 0, problem.group, "query") {
  const auto narrow = [&](const Expr &value) { return cast(problem.type, value); };
  shift(i, h, b) += wide(out(feature, i, h, b)) * wide(d_out(feature, i, h, b));
  for_q = scores_for("_for_q");
  for_kv = scores_for("_for_kv");

  q_sums(d, i, h, b) += wide(narrow(for_q.d_dot(key, i, h, b))) * wide(k(d, key, h / problem.group, b));
  d_q(d, i, h, b) = narrow(q_sums(d, i, h, b) * problem.scale());

  const Expr head = h * problem.group + query.y;
  kv_sums(d, j, h, b) = Tuple(0.f, 0.f);
  kv_sums(d, j, h, b) += Tuple(wide(narrow(for_kv.d_dot(j, query.x, head, b))) * wide(q(d, query.x, head, b)),
                               wide(narrow(for_kv.weight(j, query.x, head, b))) * wide(d_out(d, query.x, head, b)));
  d_kv(d, j, h, b) = Tuple(narrow(kv_sums(d, j, h, b)[0] * problem.scale()), narrow(kv_sums(d, j, h, b)[1]));

  for (Func gradient : {d_q, d_kv}) {
    std::ranges::for_each(gradient.bound(d, 0, problem.head_size).output_buffers(), start_at_zero);
  }
}

} // namespace sylvite::apps::attention
