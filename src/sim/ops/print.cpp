#include "sim/ops/print.h"

#include "sim/exec/memory_access.h"

#include <cstdio>
#include <cstring>

namespace sylvite::sim {

namespace {

/// One thread's call.
class Printer {
public:
  Printer(Warp &warp, const Instruction &instruction, int lane) : warp_(warp), instruction_(instruction), lane_(lane) {}

  void run() {
    const std::string format = string_at(read<Value>(Space::Parameter, parameter(1)));
    next_argument_ = read<Value>(Space::Parameter, parameter(2));
    std::string output;
    for (size_t i = 0; i < format.size(); i++) {
      if (format[i] == '%') {
        const size_t end = std::min(format.find_first_not_of("#0- +.123456789hl", i + 1), format.size() - 1);
        output += convert(format.substr(i, end - i + 1));
        i = end;
      } else {
        output += format[i];
      }
    }
    std::fwrite(output.data(), 1, output.size(), stdout);
    std::memcpy(bytes(Space::Parameter, parameter(0), sizeof count_, Access::Write), &count_, sizeof count_);
  }

private:
  Value parameter(size_t index) const { return address_of(warp_, lane_, instruction_.addresses[index]); }

  uint8_t *bytes(Space space, Value address, uint32_t size, Access access) {
    Lanes addresses{};
    addresses[lane_] = address;
    Pointers pointers;
    locate(warp_, lane_bit(lane_), addresses, {instruction_, space, access, size}, pointers);
    return pointers[lane_];
  }

  template <class T>
  T read(Space space, Value address) {
    T value;
    std::memcpy(static_cast<void *>(&value), bytes(space, address, sizeof value, Access::Read), sizeof value);
    return value;
  }

  std::string string_at(Value address) {
    std::string characters;
    while (const char next = read<char>(Space::Generic, address++)) {
      characters += next;
    }
    return characters;
  }

  template <class T>
  T argument() {
    const Value address = (next_argument_ + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    next_argument_ = address + sizeof(T);
    count_++;
    return read<T>(Space::Generic, address);
  }

  template <class T>
  static std::string formatted(const std::string &conversion, T value) {
    std::string result(std::max(std::snprintf(nullptr, 0, conversion.c_str(), value), 0), '\0');
    std::snprintf(result.data(), result.size() + 1, conversion.c_str(), value);
    return result;
  }

  std::string convert(const std::string &conversion) {
    const char kind = conversion.back();
    const bool is_long = conversion.find('l') != std::string::npos;
    if (std::strchr("diouxX", kind) || (kind == 'c' && !is_long)) {
      return is_long ? formatted(conversion, argument<int64_t>()) : formatted(conversion, argument<int32_t>());
    }
    if (std::strchr("aAeEfgG", kind) && !is_long) {
      return formatted(conversion, argument<double>());
    }
    if (kind == 's' && !is_long) {
      return formatted(conversion, string_at(argument<Value>()).c_str());
    }
    if (kind == 'p') {
      return formatted(conversion, argument<void *>());
    }
    return conversion == "%%" ? "%" : conversion;
  }

  Warp &warp_;
  const Instruction &instruction_;
  int lane_;
  Value next_argument_ = 0;
  int32_t count_ = 0;
};

} // namespace

Step run_vprintf(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    Printer(warp, instruction, lane).run();
  }
  return Step::Next;
}

} // namespace sylvite::sim
