// The arguments of Func::define_extern.
#pragma once

#include "sylvite/param.h"

namespace sylvite {

/// How the name of an extern stage is linked. CPlusPlus compiles, and using it is an error.
enum class NameMangling { Default, C, CPlusPlus };

/// A scalar, which the C function gets by value, or an array, which it gets as a `sylvite_buffer_t *`.
/// A Func that is a Tuple gives one array for each element.
class ExternFuncArgument {
public:
  ExternFuncArgument() = default;
  ExternFuncArgument(const Func &func);
  ExternFuncArgument(const ImageParam &image);
  template <class T, int Dims>
  ExternFuncArgument(const Buffer<T, Dims> &buffer)
      : kind_(Kind::Buffer), contents_{buffer(std::vector<Expr>(buffer.dimensions(), 0))} {}
  ExternFuncArgument(const Expr &value) : kind_(Kind::Expr), contents_{value} {}
  ExternFuncArgument(const ParamBase &value) : kind_(Kind::Expr), contents_{Expr(value)} {}
  ExternFuncArgument(int value) : ExternFuncArgument(Expr(value)) {}
  ExternFuncArgument(float value) : ExternFuncArgument(Expr(value)) {}

  bool defined() const { return kind_ != Kind::Undefined; }
  bool is_func() const { return kind_ == Kind::Func; }
  bool is_image_param() const { return kind_ == Kind::ImageParam; }
  bool is_buffer() const { return kind_ == Kind::Buffer; }
  bool is_expr() const { return kind_ == Kind::Expr; }

private:
  friend struct ir::Access;
  enum class Kind { Undefined, Func, ImageParam, Buffer, Expr };

  Kind kind_ = Kind::Undefined;
  /// The scalar, or a read of each array.
  std::vector<Expr> contents_;
};

} // namespace sylvite
