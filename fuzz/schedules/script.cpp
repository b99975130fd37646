#include "schedules/script.h"

#include <cctype>
#include <charconv>
#include <string_view>

namespace sylvite::fuzz {

namespace {

struct Operator {
  std::string_view spelling;
  int precedence;
};

/// Each comes before those that it starts with.
constexpr Operator infix_operators[] = {{"||", 1}, {"&&", 2}, {"==", 6}, {"!=", 6}, {"<<", 8}, {">>", 8}, {"<=", 7},
                                        {">=", 7}, {"=", 0},  {"|", 3},  {"^", 4},  {"&", 5},  {"<", 7},  {">", 7},
                                        {"+", 9},  {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};

const Operator *operator_at(std::string_view source) {
  for (const Operator &candidate : infix_operators) {
    if (source.starts_with(candidate.spelling)) {
      return &candidate;
    }
  }
  return nullptr;
}

class LineParser {
public:
  explicit LineParser(std::string_view line) : line_(line), rest_(line) { skip(0); }

  bool at_end() const { return rest_.empty(); }

  Term statement() {
    Term result = infix(0);
    require(at_end());
    return result;
  }

private:
  void require(bool holds) const {
    if (!holds) {
      throw Invalid(concat("Cannot read column ", line_.size() - rest_.size() + 1, " of: ", line_));
    }
  }

  void skip(size_t count) {
    rest_.remove_prefix(count);
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  }

  bool take(char symbol) {
    const bool is_there = rest_.starts_with(symbol);
    skip(is_there ? 1 : 0);
    return is_there;
  }

  std::string name() {
    size_t length = 0;
    while (length < rest_.size() && (std::isalnum(static_cast<uint8_t>(rest_[length])) || rest_[length] == '_')) {
      length++;
    }
    require(length > 0);
    std::string result(rest_.substr(0, length));
    skip(length);
    return result;
  }

  Term with_arguments(Term term) {
    if (!take(')')) {
      do {
        term.parts.push_back(infix(1));
      } while (take(','));
      require(take(')'));
    }
    return term;
  }

  Term primary() {
    if (take('(')) {
      Term inner = infix(1);
      require(take(')'));
      return inner;
    }
    Term term;
    auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), term.number);
    float real = 0;
    if (const char *real_end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real).ptr; real_end > end) {
      term = {Term::Kind::Real, std::string(rest_.substr(0, real_end - rest_.data()))};
      skip(term.name.size());
      return term;
    }
    if (error == std::errc()) {
      skip(end - rest_.data());
      return term;
    }
    term = {Term::Kind::Name, name()};
    return take('(') ? with_arguments({Term::Kind::Call, term.name}) : term;
  }

  Term postfix() {
    for (Term term = primary();;) {
      if (take('.')) {
        const std::string method = name();
        require(take('('));
        term = with_arguments({Term::Kind::Method, method, 0, {term}});
      } else if (take('[')) {
        term = {Term::Kind::Element, "", primary().as_number(), {term}};
        require(take(']'));
      } else {
        return term;
      }
    }
  }

  Term infix(int least_precedence) {
    Term left = postfix();
    for (const Operator *op = operator_at(rest_); op && op->precedence >= least_precedence; op = operator_at(rest_)) {
      skip(op->spelling.size());
      left = {Term::Kind::Infix, std::string(op->spelling), 0, {left, infix(op->precedence + 1)}};
    }
    return left;
  }

  std::string_view line_, rest_;
};

void print_term(std::ostream &stream, const Term &term, int least_precedence) {
  const bool is_method = term.kind == Term::Kind::Method;
  switch (term.kind) {
  case Term::Kind::Number:
    stream << term.number;
    break;
  case Term::Kind::Real:
  case Term::Kind::Name:
    stream << term.name;
    break;
  case Term::Kind::Call:
  case Term::Kind::Method:
    stream << (is_method ? concat(term[0], ".") : "") << term.name << '(';
    for (size_t first = is_method, i = first; i < term.parts.size(); i++) {
      stream << (i > first ? ", " : "") << term[i];
    }
    stream << ')';
    break;
  case Term::Kind::Element:
    stream << term[0] << '[' << term.number << ']';
    break;
  case Term::Kind::Infix:
    const int precedence = operator_at(term.name)->precedence;
    stream << (precedence < least_precedence ? "(" : "");
    print_term(stream, term[0], precedence);
    stream << ' ' << term.name << ' ';
    print_term(stream, term[1], precedence + 1);
    stream << (precedence < least_precedence ? ")" : "");
  }
}

} // namespace

const Term &Term::operator[](size_t index) const {
  if (index >= parts.size()) {
    throw Invalid(name + " needs more arguments");
  }
  return parts[index];
}

int Term::as_number() const {
  if (kind != Kind::Number) {
    throw Invalid(concat(*this, " is not a number"));
  }
  return number;
}

float Term::as_real() const {
  float real = 0;
  if (kind != Kind::Real || std::from_chars(name.data(), name.data() + name.size(), real).ec != std::errc()) {
    throw Invalid(concat(*this, " is not a float32"));
  }
  return real;
}

bool Term::mentions(const std::string &word) const {
  return name == word || std::ranges::any_of(parts, [&](const Term &part) { return part.mentions(word); });
}

Script parse_script(const std::string &source) {
  Script script;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    LineParser parser(std::string_view(line).substr(0, line.find('#')));
    if (!parser.at_end()) {
      script.push_back(parser.statement());
    }
  }
  return script;
}

std::ostream &operator<<(std::ostream &stream, const Term &term) {
  print_term(stream, term, 0);
  return stream;
}

std::string to_text(const Script &script) {
  std::string result;
  for (const Term &statement : script) {
    result += concat(statement, '\n');
  }
  return result;
}

} // namespace sylvite::fuzz
