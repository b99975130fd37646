#include "gpu/threads/shuffles.h"

#include "ir/build.h"
#include "ir/support.h"

namespace sylvite::ir {

namespace {

Expr word_of(const Expr &value, size_t word) {
  const int bits = value.type().bits();
  const Expr plain = value.type().is_bool() ? value : reinterpret(UInt(bits), value);
  return cast(UInt(32), word == 0 ? plain : binary(Op::ShiftRight, plain, constant(UInt(64), 32)));
}

Expr value_of(const Shuffle &shuffle) {
  const Type type = shuffle.source.type();
  const Expr low = load(shuffle.words[0], {0});
  if (type.is_bool()) {
    return not_equal(low, constant(UInt(32), 0));
  }
  Expr bits = cast(UInt(type.bits()), low);
  if (shuffle.words.size() == 2) {
    const Expr high = cast(UInt(64), load(shuffle.words[1], {0}));
    bits = binary(Op::BitOr, bits, binary(Op::ShiftLeft, high, constant(UInt(64), 32)));
  }
  return reinterpret(type, bits);
}

} // namespace

Expr shuffled(const Expr &source, const Expr &lane, Symbols &symbols, std::vector<Shuffle> &shuffles) {
  Shuffle &shuffle = shuffles.emplace_back(Shuffle{source, lane, {}});
  for (int bit = 0; bit < source.type().bits(); bit += 32) {
    shuffle.words.push_back(
        symbols.array(source->entity->name + ".shuffled", UInt(32), Array::Role::Temporary, MemoryType::Register));
  }
  return value_of(shuffle);
}

Stmt after_shuffles(const std::vector<Shuffle> &shuffles, Stmt body) {
  for (size_t i = shuffles.size(); i-- > 0;) {
    const auto &[source, lane, words, is_relative] = shuffles[i];
    for (size_t word = 0; word < words.size(); word++) {
      Instruction shuffle{concat("shfl.sync.", is_relative ? "bfly" : "idx", ".b32 $0, $1, $2, 31, 0xffffffff;"),
                          {{load(words[word], {0}), Instruction::Role::Written}, {word_of(source, word)}, {lane}}};
      body = Allocate{.array = words[word], .layout = {{{1, 1}}}, .body = block({std::move(shuffle), body})};
    }
  }
  return body;
}

} // namespace sylvite::ir
