#include "attention/trial.h"

#include "support/device_target.h"
#include "support/parallel.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>

namespace sylvite::apps::attention {
namespace {

constexpr int document_length = 700;
// Multiplications that a check may take.
constexpr double check_budget = 3e8;

double element(const Buffer<> &array, int d, int token, int h, int b) {
  const sylvite_buffer_t &raw = *array.raw_buffer();
  const uint8_t *place = raw.address_of(std::array{d, token, h, b}.data());
  return array.type().is_bfloat() ? static_cast<double>(*reinterpret_cast<const bfloat16_t *>(place))
                                  : static_cast<double>(*reinterpret_cast<const float16_t *>(place));
}

Buffer<> random_array(Type type, const std::vector<int> &sizes, int seed) {
  Buffer<> array(type, sizes);
  auto *bits = static_cast<uint16_t *>(array.data());
  const int64_t plane = int64_t{sizes[0]} * sizes[1];
  parallel_for(int64_t{sizes[2]} * sizes[3], [&](int64_t index) {
    std::mt19937 random(index * 8 + seed);
    std::generate_n(bits + index * plane, plane, [&] {
      const float value = std::uniform_real_distribution<float>(-2, 2)(random);
      return type.is_bfloat() ? bfloat16_t(value).to_bits() : float16_t(value).to_bits();
    });
  });
  return array;
}

struct Norms {
  void add(double found, double expected) {
    error += (found - expected) * (found - expected);
    size += expected * expected;
  }
  double relative_error() const { return std::isfinite(error) ? std::sqrt(error / std::max(size, 1e-30)) : INFINITY; }

  double error = 0, size = 0;
};

} // namespace

struct Trial::Row {
  std::vector<double> weights, d_dots, out;
  double log_total;
};

Trial::Trial(const Problem &problem) : problem_(problem) {
  const Problem &p = problem_;
  const bool is_paged = p.pass == Pass::Decoding;
  const int pages = (p.keys + page_size - 1) / page_size, shared_heads = p.heads / p.group;
  if (is_paged) {
    problem_.queries *= p.group;
    problem_.heads = shared_heads;
    problem_.group = 1;
  }
  const std::vector of_queries{p.head_size, p.queries, p.heads, p.batch};
  const std::vector of_keys{p.head_size, is_paged ? page_size : p.keys, shared_heads, p.batch * (is_paged ? pages : 1)};
  q_ = random_array(p.type, of_queries, 0);
  k_ = random_array(p.type, of_keys, 1);
  v_ = random_array(p.type, of_keys, 2);
  out_ = Buffer<>(p.type, of_queries);
  log_total_ = Buffer<float>(p.queries, p.heads, p.batch);
  marks_ = Buffer<int>(p.queries, p.batch);
  const int document = std::min(document_length, p.queries / 3 + 1);
  marks_.for_each_element([&](int i, int b) {
    marks_(i, b) = p.variant == Variant::Documents ? i / document * document
                   : p.variant == Variant::Ragged  ? p.keys - b * p.keys / (p.batch + 1)
                                                   : p.keys;
  });
  pages_ = Buffer<int>(pages, p.batch);
  std::vector<int> order(pages_.number_of_elements());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(order.size()));
  pages_.for_each_element([&](int i, int b) { pages_(i, b) = order[b * pages + i]; });
  if (p.pass == Pass::Backward) {
    d_out_ = random_array(p.type, of_queries, 3);
    d_q_ = Buffer<>(p.type, of_queries);
    d_k_ = Buffer<>(p.type, of_keys);
    d_v_ = Buffer<>(p.type, of_keys);
    Problem forward = p;
    forward.pass = Pass::Forward;
    forward.knobs.clear();
    compile(forward, device_target())(q_, k_, v_, marks_, out_, log_total_);
  }
  for (Buffer<> array : std::initializer_list<Buffer<>>{q_, k_, v_, out_, d_out_, d_q_, d_k_, d_v_}) {
    if (array.defined()) {
      array.get()->keep_on_device();
    }
  }
}

void Trial::run(const Callable &callable) {
  problem_.pass == Pass::Forward    ? callable(q_, k_, v_, marks_, out_, log_total_)
  : problem_.pass == Pass::Decoding ? callable(q_, k_, v_, marks_, pages_, out_)
                                    : callable(q_, k_, v_, marks_, out_, log_total_, d_out_, d_q_, d_k_, d_v_);
}

bool Trial::is_seen(int i, int j, int b) const {
  const Variant variant = problem_.variant;
  const bool has_window = variant == Variant::Window || variant == Variant::SoftCap;
  const int first = variant == Variant::Documents ? marks_(i, b) : has_window ? i - window + 1 : 0;
  return variant == Variant::Plain || variant == Variant::Ragged ? j < marks_(0, b) : first <= j && j <= i;
}

double Trial::at_key(const Buffer<> &array, int d, int j, int h, int b) const {
  return problem_.pass == Pass::Decoding ? element(array, d, j % page_size, h, pages_(j / page_size, b))
                                         : element(array, d, j, h / problem_.group, b);
}

Trial::Row Trial::row_of(int i, int h, int b) const {
  const Problem &p = problem_;
  Row row{std::vector<double>(p.keys), std::vector<double>(p.keys, 1.0), std::vector<double>(p.head_size), 0};
  double total = 0;
  for (int j = 0; j < p.keys; j++) {
    double score = 0;
    for (int d = 0; d < p.head_size; d++) {
      score += element(q_, d, i, h, b) * at_key(k_, d, j, h, b) * p.scale();
    }
    if (p.variant == Variant::SoftCap) {
      row.d_dots[j] = 1 - std::pow(std::tanh(score / cap), 2);
      score = cap * std::tanh(score / cap);
    }
    score -= p.variant == Variant::Alibi ? (i - j) * std::exp2(-8.0 * (h + 1) / p.heads) : 0;
    total += row.weights[j] = is_seen(i, j, b) ? std::exp(score) : 0;
  }
  row.log_total = std::log(total);
  for (int j = 0; j < p.keys; j++) {
    row.weights[j] /= total;
    for (int d = 0; d < p.head_size; d++) {
      row.out[d] += row.weights[j] * at_key(v_, d, j, h, b);
    }
  }
  for (int j = 0; j < p.keys && p.pass == Pass::Backward; j++) {
    double slope = 0;
    for (int d = 0; d < p.head_size; d++) {
      slope += element(d_out_, d, i, h, b) * (at_key(v_, d, j, h, b) - row.out[d]);
    }
    row.d_dots[j] *= row.weights[j] * slope * p.scale();
  }
  return row;
}

double Trial::error() const {
  const Problem &p = problem_;
  const bool is_backward = p.pass == Pass::Backward;
  for (const Buffer<> &result : is_backward ? std::vector{d_q_, d_k_, d_v_} : std::vector<Buffer<>>{out_, log_total_}) {
    result.copy_to_host();
  }
  // The gradient of a key needs all the queries of its group, so that is checked for the last group alone.
  const int64_t rows = is_backward ? int64_t{p.queries} * p.group : int64_t{p.queries} * p.heads * p.batch;
  const int64_t stride =
      is_backward ? 1 : static_cast<int64_t>(static_cast<double>(rows) * p.keys * p.head_size / check_budget) | 1;
  const int64_t last = int64_t{p.queries} * p.heads * p.batch - 1;
  constexpr int checked_keys = 64;
  const int key_stride = p.keys / checked_keys | 1;
  std::map<std::pair<int, int>, std::pair<double, double>> of_keys;
  std::array<Norms, 4> norms;
  std::mutex mutex;
  parallel_for((rows + stride - 1) / stride, [&](int64_t sample) {
    const int64_t index = last - sample * stride;
    const auto i = static_cast<int>(index % p.queries), h = static_cast<int>(index / p.queries % p.heads),
               b = static_cast<int>(index / p.queries / p.heads);
    const Row row = row_of(i, h, b);
    std::vector<double> expected = row.out;
    for (int d = 0; d < p.head_size && is_backward; d++) {
      expected[d] = 0;
      for (int j = 0; j < p.keys; j++) {
        expected[d] += row.d_dots[j] * at_key(k_, d, j, h, b);
      }
    }
    const std::lock_guard lock(mutex);
    norms[1].add(p.pass == Pass::Forward ? log_total_(i, h, b) : row.log_total, row.log_total);
    for (int d = 0; d < p.head_size; d++) {
      norms[0].add(element(is_backward ? d_q_ : out_, d, i, h, b), expected[d]);
      for (int j = 0; j < p.keys && is_backward; j += key_stride) {
        auto &[d_k, d_v] = of_keys[{d, j}];
        d_k += row.d_dots[j] * element(q_, d, i, h, b);
        d_v += row.weights[j] * element(d_out_, d, i, h, b);
      }
    }
  });
  for (const auto &[place, sums] : of_keys) {
    norms[2].add(at_key(d_k_, place.first, place.second, p.heads - 1, p.batch - 1), sums.first);
    norms[3].add(at_key(d_v_, place.first, place.second, p.heads - 1, p.batch - 1), sums.second);
  }
  return std::ranges::max(norms, {}, &Norms::relative_error).relative_error();
}

double Trial::operations() const {
  const Problem &p = problem_;
  double pairs = 0;
  marks_.for_each_element([&](int i, int b) {
    for (int j = 0; j < p.keys; j++) {
      pairs += is_seen(i, j, b) ? 1 : 0;
    }
  });
  return pairs * p.heads * p.head_size * (p.pass == Pass::Backward ? 10 : 4);
}

} // namespace sylvite::apps::attention
