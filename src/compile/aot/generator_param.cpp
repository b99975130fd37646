#include "sylvite/generator_param.h"

#include <cmath>
#include <cstdlib>
#include <iomanip>

#include "compile/aot/generator.h"
#include "ir/support.h"

namespace sylvite::detail {

namespace {

std::string as_text(long double number, bool is_integer) {
  return ir::concat(std::setprecision(is_integer ? 20 : 7), number);
}

} // namespace

GeneratorParamBase::GeneratorParamBase(std::string name) : name_(std::move(name)) {
  if (ir::GeneratorContents *generator = ir::open_generator()) {
    generator->parameters.push_back(this);
  }
}

long double GeneratorParamBase::parse_number(const std::string &text, const Limits &limits) const {
  char *end = nullptr;
  long double number = std::strtold(text.c_str(), &end);
  if (text.empty() || end != text.c_str() + text.size() || (limits.is_integer && number != std::floor(number))) {
    ir::user_error("The parameter ", name_, " must be ", limits.is_integer ? "an integer" : "a number", ", not \"",
                   text, "\".");
  }
  // A limit such as 0.1f has been rounded, and its own digits must still pass.
  for (const long double limit : {limits.min, limits.max}) {
    const bool is_outside = number < limits.min || number > limits.max;
    if (!limits.is_integer && is_outside &&
        (static_cast<float>(number) == limit || static_cast<double>(number) == limit)) {
      number = limit;
    }
  }
  check_number(number, limits);
  return number;
}

void GeneratorParamBase::check_number(long double number, const Limits &limits) const {
  if (!(number >= limits.min && number <= limits.max)) {
    ir::user_error("The parameter ", name_, " must be from ", as_text(limits.min, limits.is_integer), " to ",
                   as_text(limits.max, limits.is_integer), ", not ", as_text(number, limits.is_integer), ".");
  }
}

std::string GeneratorParamBase::describe_number(long double number, const Limits &limits, bool show_limits) {
  const std::string range =
      ir::concat(" (", as_text(limits.min, limits.is_integer), " to ", as_text(limits.max, limits.is_integer), ")");
  return as_text(number, limits.is_integer) + (show_limits ? range : "");
}

size_t GeneratorParamBase::parse_choice(const std::string &text, const std::vector<std::string> &choices) const {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) {
    ir::user_error("The parameter ", name_, " must be one of ", ir::join(choices), ", not \"", text, "\".");
  }
  return found - choices.begin();
}

std::string GeneratorParamBase::describe_choice(const std::string &text, const std::vector<std::string> &choices) {
  return ir::concat(text, " (", ir::join(choices), ")");
}

const std::map<std::string, Type> &named_types() {
  static const std::map<std::string, Type> types = [] {
    std::map<std::string, Type> all;
    for (const Type type : {Bool(), Int(8), Int(16), Int(32), Int(64), UInt(8), UInt(16), UInt(32), UInt(64), Float(16),
                            Float(32), Float(64), BFloat(16)}) {
      all.emplace(ir::concat(type), type);
    }
    return all;
  }();
  return types;
}

} // namespace sylvite::detail
