#include "codegen/kernel/unchain_extremes.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <string_view>
#include <vector>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

/// A line of PTX: the opcode, the destination and the sources.
struct PtxLine {
  std::string_view text;
  std::vector<std::string_view> words = {};

  explicit PtxLine(std::string_view line) : text(line) {
    constexpr const char *separators = " \t\n,;{}";
    for (size_t start = 0; (start = line.find_first_not_of(separators)) != std::string_view::npos;) {
      line.remove_prefix(start);
      words.push_back(line.substr(0, line.find_first_of(separators)));
      line.remove_prefix(words.back().size());
    }
  }

  bool is(std::string_view opcode) const { return words.size() > 2 && words[0].starts_with(opcode); }
  bool is_narrow_extreme() const {
    const auto has_type = [&](std::string_view type) { return words[0].substr(4) == type; };
    return (is("min.") || is("max.")) && words.size() == 4 &&
           std::ranges::any_of(std::array{"s16", "u16", "s32", "u32"}, has_type);
  }
  /// Whether no algebra can turn its result into a negation.
  bool is_opaque() const { return is("ld.") || is("min.") || is("max.") || is("shr.") || is("prmt."); }
  /// Whether its result can be one only if a source is.
  bool only_picks_bits() const { return is("mov.") || is("cvt.") || is("and.") || is("bfe."); }
};

/// The registers that may hold a negation.
std::set<std::string_view> computed_registers(const std::vector<PtxLine> &lines) {
  std::multimap<std::string_view, std::string_view> picked_into;
  std::vector<std::string_view> waiting;
  for (const PtxLine &line : lines) {
    if (line.only_picks_bits()) {
      std::ranges::for_each(line.words | std::views::drop(2),
                            [&](std::string_view source) { picked_into.emplace(source, line.words[1]); });
    } else if (line.words.size() > 2 && !line.is_opaque() && !line.is("st.")) {
      waiting.push_back(line.words[1]);
    }
  }
  std::set<std::string_view> computed;
  while (!waiting.empty()) {
    const std::string_view name = waiting.back();
    waiting.pop_back();
    if (computed.insert(name).second) {
      for (auto [pick, end] = picked_into.equal_range(name); pick != end; ++pick) {
        waiting.push_back(pick->second);
      }
    }
  }
  return computed;
}

/// `lines` are those of one function, whose registers are its own.
void unchain_in_function(const std::vector<PtxLine> &lines, std::string &result) {
  const std::set<std::string_view> computed = computed_registers(lines);
  std::multimap<std::string_view, std::string_view> moved_from;
  // An opcode, and a register whose value reaches it.
  std::vector<std::pair<std::string_view, std::string_view>> waiting;
  for (const PtxLine &line : lines) {
    if (line.is_narrow_extreme()) {
      waiting.insert(waiting.end(), {{line.words[0], line.words[2]}, {line.words[0], line.words[3]}});
    }
    if (line.is("mov.")) {
      moved_from.emplace(line.words[1], line.words[2]);
    }
  }
  std::set<std::pair<std::string_view, std::string_view>> operands;
  while (!waiting.empty()) {
    const auto [opcode, name] = waiting.back();
    waiting.pop_back();
    if (operands.emplace(opcode, name).second) {
      for (auto [move, end] = moved_from.equal_range(name); move != end; ++move) {
        waiting.emplace_back(opcode, move->second);
      }
    }
  }
  for (const PtxLine &line : lines) {
    const std::vector<std::string_view> &words = line.words;
    result += line.text;
    if (line.is_narrow_extreme() && operands.contains({words[0], words[1]}) &&
        (computed.contains(words[2]) || computed.contains(words[3]))) {
      const std::string_view value = words[1];
      result += words[0].ends_with("32")
                    ? concat("\tprmt.b32 ", value, ", ", value, ", 0, 0x3210;\n")
                    : concat("\t{ .reg .b32 %wide; cvt.u32.u16 %wide, ", value,
                             "; prmt.b32 %wide, %wide, 0, 0x3210; cvt.u16.u32 ", value, ", %wide; }\n");
    }
  }
}

} // namespace

std::string unchain_extremes(const std::string &ptx) {
  std::string result;
  std::vector<PtxLine> lines;
  for (std::string_view rest = ptx; !rest.empty();) {
    const size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
    lines.emplace_back(rest.substr(0, length));
    rest.remove_prefix(length);
    if (lines.back().text == "}\n" || rest.empty()) {
      unchain_in_function(std::exchange(lines, {}), result);
    }
  }
  return result;
}

} // namespace sylvite::ir
