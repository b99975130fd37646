#include "gpu/threads/shuffles.h"

#include <algorithm>
#include <map>
#include <set>

#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/support.h"

namespace sylvite::ir {

namespace {

/// A value for each of some keys. What the others get does not matter.
using LaneMap = std::map<int, int>;

/// A chain of selects over the runs in which the value stays the same, or counts up with the key.
Expr by_runs(const LaneMap &table, const Expr &key) {
  Expr result;
  for (auto first = table.begin(); first != table.end();) {
    auto end_of_run = [&](int slope) {
      return std::find_if(first, table.end(), [&](const auto &entry) {
        return entry.second != first->second + slope * (entry.first - first->first);
      });
    };
    const int slope = std::distance(first, end_of_run(1)) > std::distance(first, end_of_run(0)) ? 1 : 0;
    const Expr value = slope == 1 ? key + (first->second - first->first) : Expr(first->second);
    result = result.defined() ? select(key < first->first, result, value) : value;
    first = end_of_run(slope);
  }
  return result;
}

/// Splits make a lane's or a register's number one digit of the key.
Expr as_digit(const LaneMap &table, const Expr &key) {
  const auto changes = std::ranges::find_if(table, [](const auto &entry) { return entry.second != 0; });
  const int unit = changes == table.end() ? 1 : std::max(changes->first, 1);
  const int base = std::ranges::max_element(table, {}, &LaneMap::value_type::second)->second + 1;
  const bool fits =
      std::ranges::all_of(table, [&](const auto &entry) { return entry.first / unit % base == entry.second; });
  return fits ? key / unit % base : by_runs(table, key);
}

Expr look_up(const LaneMap &table, const Expr &thread) {
  LaneMap by_lane;
  for (const auto &[reader, value] : table) {
    if (by_lane.emplace(reader % warp_size, value).first->second != value) {
      return by_runs(table, thread);
    }
  }
  return by_runs(by_lane, thread % warp_size);
}

/// The instruction takes the lane modulo 32, so butterflies and rotations are one operation each.
Expr lane_of(const LaneMap &holders, const Expr &thread) {
  auto shared_by_all = [&](auto relation) -> std::optional<int> {
    const int first = relation(*holders.begin());
    return std::ranges::all_of(holders, [&](const auto &entry) { return relation(entry) == first; })
               ? std::optional(first)
               : std::nullopt;
  };
  constexpr int lane_mask = warp_size - 1;
  if (auto flipped = shared_by_all([](const auto &entry) { return (entry.second ^ entry.first) & lane_mask; })) {
    return binary(Op::BitXor, thread, *flipped);
  }
  if (auto ahead = shared_by_all([](const auto &entry) { return (entry.second - entry.first) & lane_mask; })) {
    return thread + *ahead;
  }
  return look_up(holders, thread);
}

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

Expr shuffled(const Expr &source, const Expr &lane, Symbols &symbols, std::vector<Shuffle> &shuffles) {
  Shuffle &shuffle = shuffles.emplace_back(Shuffle{source, lane, {}});
  for (int bit = 0; bit < source.type().bits(); bit += 32) {
    shuffle.words.push_back(
        symbols.array(source->entity->name + ".shuffled", UInt(32), Array::Role::Temporary, MemoryType::Register));
  }
  return value_of(shuffle);
}

} // namespace

Expr read_across_lanes(const ArrayRef &array, const std::vector<RegisterSource> &sources, const Expr &thread,
                       Symbols &symbols, std::vector<Shuffle> &shuffles) {
  // A shuffle moves the same register of every lane, so each register that some reader wants takes one.
  std::map<int, LaneMap> lanes_by_register;
  LaneMap registers;
  for (const auto &[reader, holder, number] : sources) {
    lanes_by_register[number][reader] = holder % warp_size;
    registers[reader] = number;
  }
  const Expr wanted = look_up(registers, thread);
  Expr result;
  for (const auto &[number, lanes] : lanes_by_register) {
    const bool is_own =
        std::ranges::all_of(lanes, [](const auto &entry) { return entry.first % warp_size == entry.second; });
    const Expr own = load(array, {number});
    const Expr value = is_own ? own : shuffled(own, lane_of(lanes, thread), symbols, shuffles);
    result = result.defined() ? select(equal(wanted, number), value, result) : value;
  }
  return result;
}

Expr read_by_key(const ArrayRef &array, const std::vector<RegisterSource> &sources, const Expr &key,
                 const Expr &first_thread, Symbols &symbols, std::vector<Shuffle> &shuffles) {
  LaneMap holders;
  LaneMap registers;
  std::set<int> numbers;
  for (const RegisterSource &source : sources) {
    holders[source.key] = source.holder;
    registers[source.key] = source.number;
    numbers.insert(source.number);
  }
  const Expr lane = first_thread + as_digit(holders, key);
  const Expr wanted = as_digit(registers, key);
  Expr result;
  for (const int number : numbers) {
    const Expr value = shuffled(load(array, {number}), lane, symbols, shuffles);
    result = result.defined() ? select(equal(wanted, number), value, result) : value;
  }
  return result;
}

Stmt after_shuffles(const std::vector<Shuffle> &shuffles, Stmt body) {
  for (size_t i = shuffles.size(); i-- > 0;) {
    const auto &[source, lane, words] = shuffles[i];
    for (size_t word = 0; word < words.size(); word++) {
      Instruction shuffle{"shfl.sync.idx.b32 $0, $1, $2, 31, 0xffffffff;",
                          {{load(words[word], {0}), Instruction::Role::Written}, {word_of(source, word)}, {lane}}};
      body = Allocate{.array = words[word], .layout = {{{1, 1}}}, .body = block({std::move(shuffle), body})};
    }
  }
  return body;
}

} // namespace sylvite::ir
