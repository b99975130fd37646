// What the portable build does differently: its libraries hold parts of libstdc++, and their own libpng and libjpeg.
#include <sylvite/image_io.h>
#include <sylvite/sylvite.h>

#include <cstdio>
#include <sstream>

using namespace sylvite;

namespace {

template <class Exception, class Action>
bool throws(const Action &action) {
  try {
    action();
    return false;
  } catch (const Exception &) {
    return true;
  }
}

int failures_of(const char *what, bool holds) {
  if (!holds) {
    std::fprintf(stderr, "This does not work: %s\n", what);
  }
  return holds ? 0 : 1;
}

} // namespace

int main() try {
  const Var x("x"), y("y"), xi, yi;
  Func ramp;
  ramp(x, y) = cast<uint8_t>(sqrt(cast<float>(x * x)) + y);
  ramp.gpu_tile(x, y, xi, yi, 8, 8);
  const Buffer<uint8_t> image = ramp.realize({16, 16}, Target("host-cuda"));

  int failures = 0;
  for (const char *path : {"ramp.png", "ramp.jpg"}) {
    save_image(image, path);
    const Buffer<uint8_t> loaded = load_image(path);
    failures += failures_of(path, std::abs(loaded(9, 5) - 14) <= 1);
  }
  std::ostringstream text;
  text << x + 12;
  failures += failures_of("printing to a stream", text.str().find("x + 12") != std::string::npos);
  failures += failures_of("an error of the compiler", throws<CompileError>([&] { Func().realize({1}); }));
  // libpng's own frames are unwound.
  std::FILE *file = std::fopen("damaged.png", "w");
  std::fputs("\x89PNG, but then only text", file);
  std::fclose(file);
  failures += failures_of("an error of libpng", throws<RuntimeError>([] { read_image("damaged.png"); }));
  return failures;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
