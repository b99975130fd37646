// Compiles a GPU pipeline and runs it. Given a path, it also writes the pipeline there as a library.
#include <sylvite/sylvite.h>

#include <cstdio>

int main(int argc, char **argv) {
  sylvite::Func square("square");
  const sylvite::Var x("x"), thread("thread");
  square(x) = x * x;
  square.gpu_tile(x, thread, 32);
  if (argc > 1) {
    square.compile_to_static_library(argv[1], {}, "square", sylvite::Target("host-cuda"));
  }
  const sylvite::Buffer<int> squares = square.realize({100}, sylvite::Target("host-cuda"));
  std::printf("99 squared is %d\n", squares(99));
  return squares(99) == 9801 ? 0 : 1;
}
