// A Schedule as the text of a file: a version, a step on each line, and an end.
#include <algorithm>
#include <charconv>
#include <map>

#include "autoschedule/script/vocabulary.h"
#include "compile/aot/output_files.h"
#include "compile/text_files.h"
#include "lang/algorithm/access.h"

namespace sylvite {

namespace ir {

namespace {

constexpr std::string_view file_signature = "sylvite-schedule", last_line = "end";
constexpr int file_version = 1;
/// Far above what a schedule needs, and far below what the stack holds.
constexpr int most_calls_in_a_line = 200;

bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool is_decimal(char c) {
  return c >= '0' && c <= '9';
}

class StepParser {
public:
  /// `labels` has those of the lines before, and whether each is a listed Func.
  StepParser(const TextLine &line, std::map<std::string, bool> &labels)
      : line_(line), labels_(labels), rest_(line.text) {}

  Step parse() {
    Step step{.result = {}, .term = {}, .place = line_.place};
    if (const size_t mark = rest_.find_first_of("=(."); mark != std::string::npos && rest_[mark] == '=') {
      step.result = word();
      expect('=');
    }
    step.term = term(true);
    if (!rest_.empty()) {
      refuse(concat("has \"", rest_, "\" after its end"));
    }
    check_own_words(step);
    if (!step.result.empty() &&
        (find_enumerator(step.result) != nullptr || !labels_.emplace(step.result, step.term.is_call("func")).second)) {
      refuse(concat("gives ", step.result, " a second meaning"));
    }
    return step;
  }

private:
  [[noreturn]] void refuse(const std::string &why) const {
    constexpr size_t longest_quote = 200;
    user_error(line_.place, ": line ", line_.number, ", \"", line_.text.substr(0, longest_quote), "\", ", why, '.');
  }

  void skip(size_t count) { rest_ = trimmed(rest_.substr(count)); }
  bool take(char c) { return rest_.starts_with(c) && (skip(1), true); }
  void expect(char c) {
    if (!take(c)) {
      refuse(concat("lacks a ", c, rest_.empty() ? " at its end" : concat(" before \"", rest_.substr(0, 20), '"')));
    }
  }

  std::string word() {
    const auto end = std::ranges::find_if(rest_, [](char c) { return !starts_name(c) && !is_decimal(c); });
    std::string text(rest_.begin(), end);
    if (text.empty() || !starts_name(text[0])) {
      refuse("is no step of a schedule, such as f.split(x, xo, xi, 8)");
    }
    skip(text.size());
    return text;
  }

  Term literal() {
    std::string text;
    size_t at = 1;
    for (; at < rest_.size() && rest_[at] != '"'; at++) {
      unsigned char c = rest_[at];
      if (const char *digits = rest_.data() + at + 1; c == '\\') {
        if (at + 3 >= rest_.size() || std::from_chars(digits, digits + 3, c, 8).ptr != digits + 3 || digits[0] > '3') {
          refuse("has a backslash without three octal digits after it");
        }
        at += 3;
      }
      text += static_cast<char>(c);
    }
    if (at == rest_.size()) {
      refuse("has a quote that is not closed");
    }
    skip(at + 1);
    return Term::quoted(text);
  }

  Term call(Term made, bool is_whole_step) {
    if (++calls_ > most_calls_in_a_line) {
      refuse(concat("has more than ", most_calls_in_a_line, " calls"));
    }
    const bool is_own = made.is_call("func") || made.is_call("outputs") || made.is_call("note");
    if (!(is_own && is_whole_step) && find_word(made) == nullptr) {
      refuse(concat("calls ", made.text, ", which a schedule cannot do there"));
    }
    for (bool is_first = true; !take(')'); is_first = false) {
      if (!is_first) {
        expect(rest_.empty() ? ')' : ',');
      }
      made.operands.push_back(term(false));
    }
    if (is_own && !rest_.empty()) {
      refuse(concat("goes on after ", made.text));
    }
    return made;
  }

  Term term(bool is_whole_step) {
    if (rest_.starts_with('"') && !is_whole_step) {
      return literal();
    }
    if (!is_whole_step && !rest_.empty() && (rest_[0] == '-' || is_decimal(rest_[0]))) {
      int number = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
      if (error != std::errc()) {
        refuse("has a number that is no int32");
      }
      skip(end - rest_.data());
      return number;
    }
    Term result = Term::name(word());
    if (take('(')) {
      result = call(Term::call(result.text), is_whole_step);
    } else if (!labels_.contains(result.text) && find_enumerator(result.text) == nullptr) {
      refuse(concat("uses ", result.text, ", which no line before it defines"));
    }
    while (take('.')) {
      Term method(Term::Kind::Method, word(), {std::move(result)});
      expect('(');
      result = call(std::move(method), false);
    }
    if (is_whole_step && result.kind == Term::Kind::Name) {
      refuse("calls nothing");
    }
    return result;
  }

  void check_own_words(const Step &step) const {
    using enum Term::Kind;
    const Terms &given = step.term.operands;
    const auto has = [&](std::initializer_list<Term::Kind> kinds) {
      return std::ranges::equal(given, kinds, {}, &Term::kind);
    };
    if (step.term.is_call("func") && (step.result.empty() || !has({Text, Number, Number, Number}))) {
      refuse("must be: label = func(\"name\", rank, dimensions, updates)");
    }
    if (step.term.is_call("note") && (!step.result.empty() || !has({Text}))) {
      refuse("must be: note(\"text\")");
    }
    const auto is_func = [&](const Term &each) {
      return each.kind == Name && labels_.contains(each.text) && labels_.at(each.text);
    };
    if (step.term.is_call("outputs") &&
        (!step.result.empty() || given.empty() || !std::ranges::all_of(given, is_func))) {
      refuse("must list the labels of Funcs");
    }
  }

  const TextLine &line_;
  std::map<std::string, bool> &labels_;
  std::string_view rest_;
  int calls_ = 0;
};

Schedule parse_schedule(const std::string &text, const std::string &path) {
  const std::vector<TextLine> lines = lines_with_content(text, path);
  const bool is_signed = !lines.empty() && lines[0].text.starts_with(file_signature);
  const std::string_view number =
      is_signed ? trimmed(std::string_view(lines[0].text).substr(file_signature.size())) : "";
  int version = 0;
  if (std::from_chars(number.begin(), number.end(), version).ptr != number.end() || version < 1) {
    user_error(path, " is not a schedule: it does not start with \"", file_signature,
               "\" and a version. Write one with Schedule::save.");
  }
  if (version > file_version) {
    user_error("The schedule ", path, " has version ", version, ", but this Sylvite reads up to version ", file_version,
               ". Make it again, or update Sylvite.");
  }
  if (lines.back().text != last_line) {
    user_error("The last line of the schedule ", path, " is not \"", last_line, "\", so it may have been cut short.");
  }
  ScheduleContents contents;
  std::map<std::string, bool> labels;
  for (size_t i = 1; i + 1 < lines.size(); i++) {
    contents.steps.push_back(StepParser(lines[i], labels).parse());
  }
  Schedule schedule;
  Access::contents(schedule) = std::make_shared<ScheduleContents>(std::move(contents));
  return schedule;
}

} // namespace

std::string string_literal(const std::string &text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c == 0x7f || c == '"' || c == '\\' || c == '#') {
      literal += concat('\\', c / 64, c / 8 % 8, c % 8);
    } else {
      literal += static_cast<char>(c);
    }
  }
  return literal + '"';
}

std::string file_text(const Term &term) {
  if (term.kind < Term::Kind::Function) {
    return term.kind == Term::Kind::Number ? std::to_string(term.number)
           : term.kind == Term::Kind::Text ? string_literal(term.text)
                                           : term.text;
  }
  std::vector<std::string> operands;
  std::ranges::transform(term.operands, std::back_inserter(operands), file_text);
  const bool is_method = term.kind == Term::Kind::Method;
  return concat(is_method ? operands[0] + '.' : "", term.text, '(',
                join(std::span(operands).subspan(is_method ? 1 : 0)), ')');
}

} // namespace ir

Schedule::Schedule() : contents_(std::make_shared<ir::ScheduleContents>()) {}

std::string Schedule::to_text() const {
  std::string text = ir::concat(ir::file_signature, ' ', ir::file_version,
                                "\n# label = func(name, how many of that name come before it, dimensions, updates)\n");
  for (const ir::Step &step : contents_->steps) {
    text += ir::concat(step.term.is_call("note") ? "\n" : "", step.result, step.result.empty() ? "" : " = ",
                       file_text(step.term), '\n');
  }
  return ir::concat(text, ir::last_line, '\n');
}

Schedule Schedule::from_text(const std::string &text) {
  return ir::parse_schedule(text, "<text>");
}

void Schedule::save(const std::string &path) const {
  ir::write_files({{path, to_text()}});
}

Schedule Schedule::load(const std::string &path) {
  return ir::parse_schedule(ir::read_whole_file(path, "The schedule"), path);
}

} // namespace sylvite
