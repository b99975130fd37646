// Prints, errors and allocations all reach the handlers of a context that carries its own data.
#include "Halide.h"
#include "check.h"
#include <cstdlib>

using namespace Halide;

struct Journal : JITUserContext {
  std::string printed, error;
  int allocations = 0, frees = 0;
};

Journal &journal_of(JITUserContext *context) {
  return *static_cast<Journal *>(context);
}

int main() {
  Journal journal;
  journal.handlers.custom_print = [](JITUserContext *c, const char *text) { journal_of(c).printed += text; };
  journal.handlers.custom_error = [](JITUserContext *c, const char *text) { journal_of(c).error += text; };
  journal.handlers.custom_malloc = [](JITUserContext *c, size_t bytes) {
    journal_of(c).allocations++;
    return std::aligned_alloc(128, (bytes + 255) / 128 * 128);
  };
  journal.handlers.custom_free = [](JITUserContext *c, void *memory) {
    journal_of(c).frees++;
    std::free(memory);
  };

  Param<int> divisor("divisor");
  Var x, y;
  Func squares, quotients;
  squares(x, y) = print_when(x == 3 && y == 1, x * x + y, "at", x, y);
  quotients(x, y) = squares(x, y) / require(divisor > 0, divisor, "the divisor is", divisor);
  squares.compute_at(quotients, y).store_in(MemoryType::Heap).hoist_storage_root();

  divisor.set(2);
  Buffer<int> output(9, 4);
  quotients.realize(&journal, output);
  bool good = matches<int>("quotients", output, [](int i, int j) { return (i * i + j) / 2; }) &&
              holds("one line is printed", journal.printed == "10 at 3 1\n") &&
              holds("the rows share one allocation", journal.allocations == 1 && journal.frees == 1) &&
              holds("nothing fails", journal.error.empty());

  divisor.set(-5);
  quotients.realize(&journal, output);
  good &= holds("the requirement fails", journal.error.find("the divisor is -5") != std::string::npos) &&
          holds("a failure leaks nothing", journal.allocations == journal.frees);

  journal.printed.clear();
  good &= holds("print passes its value on", evaluate<int>(&journal, print(Expr(6) * 7, "is it")) == 42) &&
          holds("print reaches the handler", journal.printed == "42 is it\n");
  return good ? 0 : 1;
}
