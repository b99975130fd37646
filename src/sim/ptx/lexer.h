// Splits PTX into tokens, and collects the `// @buffer` comments on the way.
#pragma once

#include "sim/ptx/syntax.h"

namespace sylvite::sim {

struct Token {
  enum Kind { Word, Number, String, Symbol, End };

  Kind kind = End;
  std::string_view text; // A word includes its dots: `.reg`, `%tid.x`, `ld.shared::cta.b32`.
  int line = 1;
};

class Lexer {
public:
  explicit Lexer(Unit &unit) : unit_(unit), rest_(unit.text) {}
  Token next();

private:
  void skip_blanks();
  std::string_view cut(size_t length);
  size_t word_length() const;
  size_t number_length() const;

  Unit &unit_;
  std::string_view rest_;
  int line_ = 1;
};

} // namespace sylvite::sim
