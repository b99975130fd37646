// Compiles a GPU pipeline and runs it.
#include <sylvite/sylvite.h>

#include <cstdio>

int main() {
  sylvite::Func square("square");
  const sylvite::Var x("x"), thread("thread");
  square(x) = x * x;
  square.gpu_tile(x, thread, 32);
  const sylvite::Buffer<int> squares = square.realize({100}, sylvite::Target("host-cuda"));
  std::printf("99 squared is %d\n", squares(99));
  return squares(99) == 9801 ? 0 : 1;
}
