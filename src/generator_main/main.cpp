// The library sylvite::generator, which makes a program of some generators.
#include "sylvite/generator.h"

int main(int argc, char **argv) {
  return sylvite::generate_filter_main(argc, argv);
}
