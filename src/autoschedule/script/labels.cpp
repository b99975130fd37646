#include "autoschedule/script/labels.h"

#include "codegen/common/names.h"
#include "lang/algorithm/entities.h"

namespace sylvite::ir {

std::string label_for(const std::string &name) {
  // The keywords of both languages, common macros, and what printed source itself uses.
  constexpr std::string_view taken =
      " alignas alignof and and_eq as asm assert async auto await bitand bitor bool break case catch char char16_t "
      "char32_t char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit "
      "continue decltype def default del delete do double dynamic_cast elif else end enum errno except explicit export "
      "extern false finally float for friend from global goto gpu_sm_count if import in inline int is lambda linux "
      "long "
      "max min mutable namespace new noexcept nonlocal not not_eq nullptr operator or or_eq pass pipeline private "
      "protected public raise register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast std stderr stdin stdout struct sv switch sylvite template this thread_local throw true try typedef "
      "typeid typename union unix unsigned using virtual void volatile wchar_t while with xor xor_eq yield ";
  std::string label = as_identifier((name.starts_with('_') ? "axis" : "") + without_generated_numbers(name));
  // Types, enumerators and macros have capitals.
  for (char &c : label) {
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return taken.find(' ' + label + ' ') != std::string::npos ? label + "_" : label;
}

} // namespace sylvite::ir
