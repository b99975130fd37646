// What the tests of the language share.
#pragma once

#include <gmock/gmock.h>

#include "sylvite/sylvite.h"

/// Expects a statement to throw an error of this class whose message contains the text.
#define EXPECT_FAILS(ErrorClass, statement, text)                                                                      \
  EXPECT_THAT([&] { static_cast<void>(statement); }, ::testing::ThrowsMessage<ErrorClass>(::testing::HasSubstr(text)))
#define EXPECT_REFUSED(statement, text) EXPECT_FAILS(::sylvite::CompileError, statement, text)

namespace sylvite::test {

using ::testing::ElementsAre;

class LangTest : public ::testing::Test {
protected:
  /// A value that is known only at run time, so that the compiler cannot fold it.
  template <class T>
  static Expr hidden(T value) {
    return Param<T>("", value);
  }

  template <class T>
  static Buffer<T> buffer_of(const std::vector<T> &values) {
    Buffer<T> buffer(static_cast<int>(values.size()));
    buffer.fill([&](int i) { return values[i]; });
    return buffer;
  }

  template <class T>
  static std::vector<T> elements(const Buffer<T> &buffer) {
    std::vector<T> values;
    buffer.for_each_element([&](const int *position) { values.push_back(buffer(position)); });
    return values;
  }

  /// Dimension 0 runs fastest.
  template <class T = int>
  static std::vector<T> values_of(const Func &func, const std::vector<int> &sizes,
                                  const Target &target = get_host_target()) {
    return elements<T>(func.realize(sizes, target));
  }

  /// Several values of one type, from one compile.
  template <class T = int>
  std::vector<T> values_of(std::initializer_list<Expr> exprs) const {
    return values_of<T>(lambda(x, mux(x, exprs)), {static_cast<int>(exprs.size())});
  }

  /// Expects `func` to equal `expected(x, y)` everywhere.
  template <class T = int, class Expected>
  static void expect_image(const Func &func, int width, int height, const Expected &expected,
                           const Target &target = get_host_target()) {
    const Buffer<T> result = func.realize({width, height}, target);
    for (int j = 0; j < height; j++) {
      for (int i = 0; i < width; i++) {
        ASSERT_EQ(result(i, j), static_cast<T>(expected(i, j))) << func.name() << " at " << i << ", " << j;
      }
    }
  }

  Var x{"x"}, y{"y"}, xo{"xo"}, yo{"yo"}, xi{"xi"}, yi{"yi"}, u{"u"};
  RVar ro{"ro"}, ri{"ri"};
  Func f{"f"}, g{"g"}, h{"h"};
};

} // namespace sylvite::test
