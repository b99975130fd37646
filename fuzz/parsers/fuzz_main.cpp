// libFuzzer's entry points. --parser=NAME chooses the check; libFuzzer ignores flags with two dashes.
#include <cctype>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <random>
#include <sstream>
#include <vector>

#include "parsers/parsers.h"

namespace {

const sylvite::fuzz::Parser *chosen = nullptr;

constexpr const char *vocabulary =
    ".b8 .b16 .b32 .b64 .b128 .u8 .u16 .u32 .u64 .s8 .s32 .s64 .s16x2 .f16 .f16x2 .bf16 .bf16x2 .tf32 .f32 .f64 .pred "
    ".v2 .v4 .v8 .x1 .x4 .rn .rz .rni .sat .ftz .approx .wide .hi .cc .global .shared .const .local .param .reg "
    ".extern "
    ".visible .weak .func .entry .align add sub mad min neg rem and not shl popc set testp sqrt cvta st red %tid.x "
    "0 1 -1 2 3 010 4U 0b11 255 65536 2147483648 4294967296 18446744073709551615 1e999 nan _ [] [2] {} {0} () , ; = | "
    "!";

/// Words, each part of a dotted name among them, and single marks.
std::vector<std::string> tokens_of(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '%'; };
  std::vector<std::string> tokens;
  for (const char c : text) {
    if (tokens.empty() || !is_word(c) || !(is_word(tokens.back()[0]) || tokens.back()[0] == '.')) {
      tokens.emplace_back();
    }
    tokens.back() += c;
  }
  return tokens;
}

/// Replaces, adds or removes a token. Changing bytes alone seldom gets past a lexer.
std::string with_a_token_changed(std::string_view text, std::minstd_rand &random) {
  static const std::vector<std::string> words = [] {
    std::istringstream stream(vocabulary);
    return std::vector<std::string>(std::istream_iterator<std::string>(stream), {});
  }();
  std::vector<std::string> tokens = tokens_of(text);
  const std::vector<std::string> &choices = random() % 2 == 0 ? words : tokens;
  const std::string other = choices[random() % choices.size()];
  std::string &token = tokens[random() % tokens.size()];
  token = random() % 8 == 0 ? "" : random() % 3 == 0 ? token + other : other;
  std::string result;
  for (const std::string &each : tokens) {
    result += each;
  }
  return result;
}

} // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 4 == 0) {
    return LLVMFuzzerMutate(bytes, size, max_size);
  }
  auto *text = reinterpret_cast<char *>(bytes);
  return with_a_token_changed({text, size}, random).copy(text, max_size);
}

/// PTX may declare gigabytes, which the simulator then refuses for lack of memory.
extern "C" const char *__asan_default_options() { // NOLINT(bugprone-reserved-identifier)
  return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32";
}

extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  for (const sylvite::fuzz::Parser &parser : sylvite::fuzz::parsers) {
    for (int i = 1; i < *argc; i++) {
      chosen = (*argv)[i] == std::string("--parser=") + parser.name ? &parser : chosen;
    }
  }
  if (chosen == nullptr) {
    std::fputs("Give --parser=NAME, with the name of a folder in fuzz/parsers/seeds.\n", stderr);
    std::exit(2);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  chosen->check(std::string(bytes, bytes + size));
  return 0;
}
