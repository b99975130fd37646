#include "sim/error.h"
#include "sim/ptx/lexer.h"
#include "sim/ptx/syntax.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace sylvite::sim {

namespace {

constexpr int max_nesting = 32;
constexpr uint64_t max_variable_bytes = uint64_t{1} << 40;

class Parser {
public:
  explicit Parser(Unit &unit) : unit_(unit), lexer_(unit), token_(lexer_.next()) {}

  void parse_unit() {
    parse_header();
    while (token_.kind != Token::End) {
      if (!skip_annotation()) {
        parse_definition();
      }
    }
  }

private:
  [[noreturn]] void expected(std::string_view what) const {
    unit_.reject(token_.line, text("expected ", what, ", but found ",
                                   token_.kind == Token::End ? "the end of the text" : quote(token_.text)));
  }

  Token advance() { return std::exchange(token_, lexer_.next()); }

  bool accept(std::string_view spelling) {
    if (token_.text != spelling) {
      return false;
    }
    advance();
    return true;
  }

  void expect(std::string_view spelling) {
    if (!accept(spelling)) {
      expected(quote(spelling));
    }
  }

  bool at_directive() const { return token_.text.starts_with('.'); }

  std::string_view parse_name() {
    if (token_.kind != Token::Word || at_directive()) {
      expected("a name");
    }
    return advance().text;
  }

  Operand parse_number() {
    const bool negative = accept("-");
    if (token_.kind != Token::Number) {
      expected("a number");
    }
    std::string_view digits = token_.text;
    const char prefix = digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 0x20) : '\0';
    Operand number;
    number.kind = prefix == 'f' ? Operand::Single : prefix == 'd' ? Operand::Double : Operand::Integer;
    const bool is_hex = prefix == 'x' || number.kind != Operand::Integer;
    digits.remove_prefix(is_hex || prefix == 'b' ? 2 : 0);
    digits.remove_suffix(digits.ends_with('U') ? 1 : 0);
    const char *begin = digits.data(), *end = begin + digits.size();
    std::from_chars_result result{};
    if (!is_hex && digits.find_first_of(".eE") != std::string_view::npos) {
      double value = 0;
      result = std::from_chars(begin, end, value);
      number.kind = Operand::Double;
      number.value = bits_of(value);
    } else {
      const int base = is_hex ? 16 : prefix == 'b' ? 2 : digits.starts_with('0') ? 8 : 10;
      result = std::from_chars(begin, end, number.value, base);
    }
    if (result.ec != std::errc() || result.ptr != end) {
      expected("a number");
    }
    advance();
    if (negative && number.kind == Operand::Integer) {
      number.value = -number.value;
    } else if (negative) {
      number.value ^= (number.kind == Operand::Single ? single_format : double_format).sign();
    }
    return number;
  }

  uint64_t parse_integer() {
    const int line = token_.line;
    const Operand number = parse_number();
    if (number.kind != Operand::Integer) {
      unit_.reject(line, "expected an integer");
    }
    return number.value;
  }

  uint64_t parse_count(uint64_t limit) {
    const int line = token_.line;
    const bool is_negative = token_.text == "-";
    const uint64_t count = parse_integer();
    if (is_negative || count > limit) {
      unit_.reject(line, text("expected a number from 0 to ", limit));
    }
    return count;
  }

  uint64_t parse_offset() { return accept("+") || token_.text == "-" ? parse_integer() : 0; }

  void parse_header() {
    expect(".version");
    const std::string_view version = token_.text;
    if (token_.kind != Token::Number || version.size() != 3 || version[1] != '.') {
      expected("a PTX version, such as 8.0");
    }
    unit_.version = (version[0] - '0') * 10 + (version[2] - '0');
    advance();
    expect(".target");
    const std::string_view target = token_.text;
    const char *end = target.data() + target.size();
    if (!target.starts_with("sm_") || std::from_chars(target.data() + 3, end, unit_.target).ec != std::errc()) {
      expected("a target, such as sm_90");
    }
    unit_.target_is_exact = target.ends_with('a');
    advance();
    while (accept(",")) {
      parse_name();
    }
    expect(".address_size");
    expect("64");
  }

  /// Skips debug information and hints to the assembler, which do not change what a program does.
  bool skip_annotation() {
    if (token_.text == ".file" || token_.text == ".loc") {
      for (const int line = token_.line; token_.kind != Token::End && token_.line == line;) {
        advance();
      }
      return true;
    }
    if (token_.text != ".section" && token_.text != ".pragma") {
      return false;
    }
    const std::string_view closer = token_.text == ".section" ? "}" : ";";
    while (token_.kind != Token::End && token_.text != closer) {
      advance();
    }
    expect(closer);
    return true;
  }

  void parse_definition() {
    Linkage linkage = Linkage::Internal;
    if (accept(".visible")) {
      linkage = Linkage::Visible;
    } else if (accept(".weak") || accept(".common")) {
      linkage = Linkage::Weak;
    } else if (accept(".extern")) {
      linkage = Linkage::External;
    }
    if (token_.text == ".entry" || token_.text == ".func") {
      parse_function(linkage);
      return;
    }
    for (Variable &variable : parse_declaration()) {
      variable.linkage = linkage;
      unit_.variables.push_back(std::move(variable));
    }
  }

  /// Parses what comes before a variable's name.
  Variable parse_variable_type() {
    Variable variable;
    variable.line = token_.line;
    const auto space = at_directive() ? space_named(token_.text.substr(1)) : std::nullopt;
    if (!space) {
      expected("a declaration");
    }
    variable.space = *space;
    advance();
    bool describes_pointee = false;
    while (at_directive()) {
      if (accept(".align")) {
        const auto alignment = static_cast<uint32_t>(parse_count(1 << 16));
        if (!std::has_single_bit(alignment)) {
          unit_.reject(variable.line, "an alignment must be a power of two");
        }
        variable.alignment = describes_pointee ? variable.alignment : alignment;
      } else if (variable.space == Space::Parameter && accept(".ptr")) {
        describes_pointee = true;
      } else if (const auto type = type_named(token_.text.substr(1)); type && variable.type.bits == 0) {
        variable.type = *type;
        advance();
      } else if (describes_pointee && space_named(token_.text.substr(1))) {
        advance();
      } else {
        expected(variable.type.bits == 0 ? "a scalar type" : "a name");
      }
    }
    if (variable.type.bits == 0 || (variable.type == predicate_type && variable.space != Space::Register)) {
      expected("a type");
    }
    variable.size = variable.type.bytes();
    variable.alignment = variable.alignment != 0 ? variable.alignment : std::max(variable.type.bytes(), 1U);
    return variable;
  }

  Variable parse_declarator(Variable variable) {
    variable.name = parse_name();
    if (accept("<")) {
      if (variable.space != Space::Register) {
        unit_.reject(variable.line, "the simulator declares a range of names only for registers");
      }
      variable.range = static_cast<uint32_t>(parse_count(UINT32_MAX));
      expect(">");
    }
    while (accept("[")) {
      variable.size *= token_.text == "]" ? 0 : parse_count(max_variable_bytes / std::max<uint64_t>(variable.size, 1));
      expect("]");
    }
    if (accept("=")) {
      flatten(parse_operand(0), variable.initializer);
      const uint64_t initialized = variable.initializer.size() * variable.type.bytes();
      variable.size = variable.size != 0 ? variable.size : initialized;
      if (initialized > variable.size || (variable.space != Space::Global && variable.space != Space::Constant)) {
        unit_.reject(variable.line, text(quote(variable.name), " cannot hold its initializer"));
      }
    }
    return variable;
  }

  void flatten(const Operand &value, std::vector<Operand> &into) const {
    if (value.kind > Operand::Vector) {
      unit_.reject(token_.line, "an initializer holds numbers and the addresses of variables");
    }
    if (value.kind != Operand::Vector) {
      into.push_back(value);
      return;
    }
    for (const Operand &item : value.items) {
      flatten(item, into);
    }
  }

  std::vector<Variable> parse_declaration() {
    const Variable common = parse_variable_type();
    std::vector<Variable> variables;
    do {
      variables.push_back(parse_declarator(common));
    } while (accept(","));
    expect(";");
    return variables;
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (accept("(") && !accept(")")) {
      do {
        parameters.push_back(parse_declarator(parse_variable_type()));
        if (const Variable &last = parameters.back(); last.space != Space::Parameter && last.space != Space::Register) {
          unit_.reject(last.line, "a parameter must be .param or .reg");
        }
      } while (accept(","));
      expect(")");
    }
    return parameters;
  }

  std::array<uint32_t, 3> parse_extents() {
    std::array<uint32_t, 3> extents = {1, 1, 1};
    size_t given = 0;
    do {
      extents[given++] = static_cast<uint32_t>(parse_count(1024));
    } while (given < extents.size() && accept(","));
    return extents;
  }

  void parse_function(Linkage linkage) {
    Function function;
    function.linkage = linkage;
    function.line = token_.line;
    function.is_entry = advance().text == ".entry";
    function.results = parse_parameters();
    function.name = parse_name();
    function.parameters = parse_parameters();
    while (at_directive()) {
      if (accept(".maxntid")) {
        const auto extents = parse_extents();
        function.max_threads = extents[0] * extents[1] * extents[2];
      } else if (accept(".reqntid")) {
        function.required_threads = parse_extents();
      } else if (accept(".maxnreg")) {
        function.max_registers = static_cast<uint32_t>(parse_count(1024));
      } else if (accept(".minnctapersm")) {
        function.min_blocks = static_cast<uint32_t>(parse_count(1024));
      } else if (!accept(".noreturn") && !skip_annotation()) {
        unit_.reject(token_.line, text("unknown directive ", quote(token_.text)));
      }
    }
    if (!accept(";")) {
      parse_body(function.body);
      unit_.functions.push_back(std::move(function));
    }
  }

  void parse_body(std::vector<Statement> &body) {
    if (token_.text != "{") {
      expected("\"{\"");
    }
    int depth = 0;
    do {
      Statement statement;
      statement.line = token_.line;
      if (accept("{")) {
        statement.kind = Statement::OpenScope;
        if (++depth > max_nesting) {
          unit_.reject(statement.line, "scopes are nested too deeply");
        }
      } else if (accept("}")) {
        statement.kind = Statement::CloseScope;
        depth--;
      } else if (skip_annotation()) {
        continue;
      } else if (at_directive()) {
        for (Variable &variable : parse_declaration()) {
          Statement &declaration = body.emplace_back();
          declaration.kind = Statement::Declaration;
          declaration.line = statement.line;
          declaration.variable = std::make_unique<Variable>(std::move(variable));
        }
        continue;
      } else {
        parse_instruction_or_label(statement);
      }
      body.push_back(std::move(statement));
    } while (depth > 0);
  }

  void parse_instruction_or_label(Statement &statement) {
    if (accept("@")) {
      statement.guard_negated = accept("!");
      statement.guard = parse_name();
    }
    statement.name = parse_name();
    if (statement.guard.empty() && accept(":")) {
      statement.kind = accept(".branchtargets") ? Statement::BranchTargets : Statement::Label;
    }
    if (statement.kind != Statement::Label) {
      statement.operands = parse_operands(";", 0);
    }
  }

  std::vector<Operand> parse_operands(std::string_view closer, int depth) {
    std::vector<Operand> operands;
    operands.reserve(4);
    if (!accept(closer)) {
      do {
        operands.push_back(parse_operand(depth));
      } while (accept(","));
      expect(closer);
    }
    return operands;
  }

  Operand parse_operand(int depth) {
    if (depth > max_nesting) {
      unit_.reject(token_.line, "operands are nested too deeply");
    }
    if (token_.kind == Token::Number || token_.text == "-") {
      return parse_number();
    }
    Operand operand;
    if (accept("{")) {
      operand.kind = Operand::Vector;
      operand.items = parse_operands("}", depth + 1);
    } else if (accept("(")) {
      operand.kind = Operand::List;
      operand.items = parse_operands(")", depth + 1);
    } else if (accept("[")) {
      operand.kind = Operand::Address;
      operand.name = token_.kind == Token::Word ? parse_name() : "";
      operand.value = operand.name.empty() ? parse_integer() : 0;
      operand.value += parse_offset();
      if (accept(",")) {
        expect("{");
        operand.items = parse_operands("}", depth + 1);
      }
      expect("]");
    } else {
      operand.negated = accept("!");
      operand.name = parse_name();
      if (operand.name == "generic" && accept("(")) {
        operand.generic = true;
        operand.name = parse_name();
        expect(")");
      }
      operand.value = parse_offset();
      if (accept("|")) {
        Operand pair;
        pair.kind = Operand::Pair;
        pair.items = {operand, parse_operand(depth + 1)};
        return pair;
      }
    }
    return operand;
  }

  Unit &unit_;
  Lexer lexer_;
  Token token_;
};

} // namespace

std::string Unit::location(int line) const {
  return sim::text("PTX line ", line, name.empty() ? "" : " of ", name);
}

std::string Unit::excerpt(int line) const {
  std::string_view rest = text;
  for (int skipped = 1; skipped < line; skipped++) {
    rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
  }
  rest = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  constexpr size_t longest = 160;
  return sim::text("\n  ", location(line), ": ", rest.substr(0, longest), rest.size() > longest ? " ..." : "");
}

void Unit::reject(int line, const std::string &why) const {
  fail(CUDA_ERROR_INVALID_PTX, why, excerpt(line));
}

std::shared_ptr<const Unit> parse_ptx(std::string source, std::string name) {
  auto unit = std::make_shared<Unit>();
  unit->name = std::move(name);
  unit->text = std::move(source);
  Parser(*unit).parse_unit();
  return unit;
}

uint64_t literal_bits(const Operand &literal, Type type) {
  if (type == predicate_type) {
    return literal.value != 0 ? ~uint64_t{0} : 0;
  }
  if (type == f32 && literal.kind == Operand::Double) {
    return bits_of(static_cast<float>(as_double(literal.value)));
  }
  if (type == f64 && literal.kind == Operand::Single) {
    return bits_of(static_cast<double>(as_single(literal.value)));
  }
  return literal.value;
}

} // namespace sylvite::sim
