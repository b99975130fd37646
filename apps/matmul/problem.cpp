#include "matmul/problem.h"

#include <array>

namespace sylvite::apps::matmul {

Type input_type(Precision precision) {
  switch (precision) {
  case Precision::BF16:
    return BFloat(16);
  case Precision::F16:
    return Float(16);
  case Precision::I8:
    return Int(8);
  case Precision::E4M3:
    return Float8E4M3();
  default:
    return Float(32);
  }
}

Type sum_type(Precision precision) {
  return precision == Precision::I8 ? Int(32) : Float(32);
}

Type output_type(Precision precision) {
  return precision == Precision::I8 ? Int(32) : precision == Precision::E4M3 ? BFloat(16) : input_type(precision);
}

const std::vector<Precision> &all_precisions() {
  static const std::vector<Precision> all = {Precision::F32, Precision::TF32, Precision::BF16, Precision::F16,
                                             Precision::I8,  Precision::E4M3, Precision::Split};
  return all;
}

std::string to_string(Precision precision) {
  constexpr std::array names = {"f32", "tf32", "bf16", "f16", "i8", "e4m3", "split"};
  return names.at(static_cast<size_t>(precision));
}

std::string to_string(const Problem &problem) {
  std::string text = to_string(problem.precision) + "/" + std::to_string(problem.m);
  if (problem.m != problem.n || problem.m != problem.k) {
    text += "x" + std::to_string(problem.n) + "x" + std::to_string(problem.k);
  }
  if (problem.transpose_a || problem.transpose_b) {
    text += {'/', problem.transpose_a ? 't' : 'n', problem.transpose_b ? 't' : 'n'};
  }
  if (problem.batch > 1) {
    text += "/batch:" + std::to_string(problem.batch);
  }
  return text;
}

} // namespace sylvite::apps::matmul
