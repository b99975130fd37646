// One attention to compute, and the arrays that its pipeline takes.
#pragma once

#include <sylvite/sylvite.h>

#include <map>
#include <string>

namespace sylvite::apps::attention {

enum class Pass { Forward, Backward, Decoding };

enum class Variant {
  Plain,
  Causal,
  Window,    // Causal, over the last `window` keys.
  SoftCap,   // That, with the scores kept under `cap`.
  Alibi,     // Causal, with a penalty for distance that grows with the head.
  Documents, // Causal, from the first token of each query's document.
  Ragged,    // Each batch has its own number of keys.
};

// Changes to a schedule's numbers, by name.
using Knobs = std::map<std::string, int>;

// Only the pass, the variant, the type, the head size and the group are compiled in. Lengths arrive at run time.
struct Problem {
  Pass pass = Pass::Forward;
  Variant variant = Variant::Plain;
  Type type = BFloat(16);
  int head_size = 128;
  // How many heads of queries share one of keys and values.
  int group = 1;
  int batch = 4, heads = 16, queries = 4096, keys = 4096;
  Knobs knobs;

  int knob(const std::string &name, int usual) const { return knobs.contains(name) ? knobs.at(name) : usual; }
  float scale() const { return 1 / std::sqrt(static_cast<float>(head_size)); }
};

inline constexpr int window = 1024, page_size = 128;
inline constexpr float cap = 50;

// Arrays are indexed by feature, token, head and batch, with any strides that are multiples of 16 bytes.
//
//   Forward   q, k, v, marks(token, batch) -> out, log_total(token, head, batch)
//   Backward  q, k, v, marks, out, log_total, d_out -> d_q, d_k, d_v
//   Decoding  q, k, v, marks, pages(i, batch) -> out
//
// `marks` has the start of each token's document, or for a ragged batch and for decoding its number of keys, at token
// 0. To decode, the last index of k and v is a page of `page_size` tokens, and a group's queries are the tokens of q.
Callable compile(const Problem &problem, const Target &target);

} // namespace sylvite::apps::attention
