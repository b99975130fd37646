// A Schedule as C++ or Python. Its labels are local to a function, so that they hide none of the user's variables.
#include <algorithm>
#include <set>

#include "autoschedule/script/labels.h"
#include "autoschedule/script/vocabulary.h"
#include "codegen/common/names.h"
#include "ir/support.h"

namespace sylvite {

namespace ir {
namespace {

constexpr size_t comment_width = 110;

class SourcePrinter {
public:
  SourcePrinter(const Steps &steps, bool is_python) : steps_(steps), is_python_(is_python) {
    std::set<std::string> labels;
    for (const Step &step : steps) {
      if (!step.term.is_call("outputs")) {
        note_uses(step.term);
      }
      // A file's own labels may be any identifiers.
      std::string label = label_for(step.result);
      while (!step.result.empty() && !labels.insert(label).second) {
        label += "_";
      }
      variables_[step.result] = label;
    }
  }

  std::string print() {
    std::string body, outputs;
    for (const Step &step : steps_) {
      if (step.term.is_call("outputs")) {
        outputs = output_variables(step.term);
      } else if (step.term.is_call("note")) {
        body += "\n" + comment(step.term.operands[0].text);
      } else if (!step.term.is_call("func") || used_.contains(step.result)) {
        body += indent() + statement(step) + (is_python_ ? "\n" : ";\n");
      }
    }
    if (is_python_) {
      return concat("def apply_schedule(pipeline):\n    import sylvite as sv\n\n", body, "\n\napply_schedule(",
                    outputs.empty() ? "pipeline" : outputs, ")\n");
    }
    return concat("[](const sylvite::Pipeline &pipeline) {\n  using namespace sylvite;\n", body, "}(",
                  outputs.empty() ? "pipeline" : outputs, ");\n");
  }

private:
  const char *indent() const { return is_python_ ? "    " : "  "; }

  void note_uses(const Term &term) {
    if (term.kind == Term::Kind::Name) {
      used_.insert(term.text);
    }
    std::ranges::for_each(term.operands, [&](const Term &operand) { note_uses(operand); });
  }

  /// The user's variables are taken to have the names of their Funcs.
  std::string output_variables(const Term &listed) const {
    std::vector<std::string> names;
    for (const Term &label : listed.operands) {
      const std::string &name = std::ranges::find(steps_, label.text, &Step::result)->term.operands[0].text;
      names.push_back(name.find('$') == std::string::npos ? as_identifier(name) : variables_.at(label.text));
    }
    return names.size() == 1 ? names[0] + ".pipeline()"
           : is_python_      ? concat("type(", names[0], ".pipeline())([", join(names), "])")
                             : concat("std::vector<sylvite::Func>{", join(names), '}');
  }

  std::string comment(std::string text) const {
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == '\\'; }, ' ');
    std::string lines;
    for (std::string_view rest = text; !rest.empty();) {
      const size_t end =
          rest.size() <= comment_width ? rest.size() : std::min(rest.rfind(' ', comment_width), rest.size());
      lines += concat(indent(), is_python_ ? "# " : "// ", rest.substr(0, end), '\n');
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return lines;
  }

  static const char *type_of(const Term &term) {
    if (term.kind < Term::Kind::Function) {
      return "auto";
    }
    const char *own = term.is_call("func") ? "Func" : find_word(term)->result;
    return own != nullptr ? own : type_of(term.operands[0]);
  }

  std::string statement(const Step &step) const {
    const std::string value = source(step.term, true);
    return step.result.empty()
               ? value
               : concat(is_python_ ? "" : concat(type_of(step.term), ' '), variables_.at(step.result), " = ", value);
  }

  /// Unless it stands alone, an operator keeps its parentheses.
  std::string source(const Term &term, bool stands_alone) const {
    if (const Enumerator *enumerator = term.kind == Term::Kind::Name ? find_enumerator(term.text) : nullptr) {
      return concat(is_python_ ? "sv." : "", enumerator->type, is_python_ ? "." : "::", enumerator->name);
    }
    if (term.kind < Term::Kind::Function) {
      return term.kind == Term::Kind::Name ? variables_.at(term.text) : file_text(term);
    }
    if (term.is_call("func")) {
      const int64_t rank = term.operands[1].number;
      return concat("pipeline.get_func(", file_text(term.operands[0]), rank == 0 ? "" : concat(", ", rank), ')');
    }
    const Word &word = *find_word(term);
    const std::string form = is_python_ && word.python != nullptr ? word.python
                             : word.cpp != nullptr                ? word.cpp
                                                                  : concat("$0.", word.name, "($*)");
    const bool is_operator = form.starts_with('(');
    std::vector<std::string> operands;
    operands.reserve(term.operands.size());
    for (const Term &operand : term.operands) {
      operands.push_back(source(operand, !is_operator));
    }
    const std::string text = filled(form, operands);
    return is_operator && stands_alone ? text.substr(1, text.size() - 2) : text;
  }

  static std::string filled(const std::string &form, std::span<const std::string> operands) {
    std::string text;
    for (size_t i = 0; i < form.size(); i++) {
      if (form[i] != '$') {
        text += form[i];
        continue;
      }
      const char which = form[++i];
      const size_t first = std::min<size_t>(which == '*' ? 1 : which == '+' ? 2 : which - '0', operands.size());
      text += join(operands.subspan(first, which < '0' || first == operands.size() ? std::dynamic_extent : 1));
    }
    return text;
  }

  const Steps &steps_;
  bool is_python_;
  std::set<std::string> used_;
  std::unordered_map<std::string, std::string> variables_;
};

} // namespace
} // namespace ir

std::string Schedule::to_source(const std::string &language) const {
  if (language != "cpp" && language != "python") {
    ir::user_error("A Schedule prints itself as \"cpp\" or \"python\", not as \"", language, "\".");
  }
  return contents_->steps.empty() ? "" : ir::SourcePrinter(contents_->steps, language == "python").print();
}

} // namespace sylvite
