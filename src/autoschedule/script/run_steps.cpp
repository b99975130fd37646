#include "autoschedule/script/run_steps.h"

#include <algorithm>

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

namespace {

ScriptValue evaluate_term(const Term &term, const Labels &labels) {
  if (term.kind == Term::Kind::Number) {
    return static_cast<int>(term.number);
  }
  if (term.kind == Term::Kind::Text) {
    return term.text;
  }
  if (term.kind == Term::Kind::Name) {
    if (const Enumerator *enumerator = find_enumerator(term.text)) {
      return enumerator;
    }
    const auto found = labels.find(term.text);
    internal_check(found != labels.end(), "a schedule uses the label ", term.text, " before it has a value");
    return found->second;
  }
  std::vector<ScriptValue> operands;
  operands.reserve(term.operands.size());
  for (const Term &operand : term.operands) {
    operands.push_back(evaluate_term(operand, labels));
  }
  const Word *word = find_word(term);
  internal_check(word != nullptr, "a schedule calls ", term.text, ", which is no directive");
  return run_word(*word, operands);
}

template <class... Parts>
[[noreturn]] void refuse_mismatch(const Parts &...why) {
  user_error("The schedule does not match this pipeline: ", why..., " Make it again with autoschedule.");
}

/// The Funcs that the schedule lists, by their labels.
Labels match_funcs(const Steps &steps, const Pipeline &pipeline) {
  const std::vector<FuncContents *> funcs = producers_first(contents_of(pipeline).outputs);
  std::unordered_map<std::string, std::vector<FuncContents *>> by_name;
  for (FuncContents *func : funcs) {
    by_name[without_generated_numbers(func->name)].push_back(func);
  }
  std::unordered_set<const FuncContents *> listed;
  Labels labels;
  for (const Step &step : steps) {
    if (!step.term.is_call("func")) {
      continue;
    }
    const Terms &given = step.term.operands;
    const std::vector<FuncContents *> &alike = by_name[given[0].text];
    if (given[1].number < 0 || given[1].number >= std::ssize(alike)) {
      refuse_mismatch("it has ", alike.empty() ? "a" : "one more", " Func called ", given[0].text,
                      ", which the pipeline lacks.");
    }
    const FuncContents &func = *alike[given[1].number];
    if (func.dimensions != given[2].number || std::ssize(func.definitions) != given[3].number + 1) {
      refuse_mismatch("it is for a ", func.name, " with ", given[2].number, " dimensions and ", given[3].number,
                      " updates, but that has ", func.dimensions, " and ", func.definitions.size() - 1, '.');
    }
    listed.insert(&func);
    labels.insert_or_assign(step.result, handle_to(func));
  }
  for (const FuncContents *func : funcs) {
    if (!listed.contains(func)) {
      refuse_mismatch("it does not know the Func ", func->name, '.');
    }
  }
  return labels;
}

void check_outputs(const Term &listed, const Labels &labels, const Pipeline &pipeline) {
  std::vector<Func> missing = pipeline.outputs();
  for (const Term &label : listed.operands) {
    const Func &func = std::get<Func>(labels.at(label.text));
    if (std::erase_if(missing, [&](const Func &output) { return output.same_as(func); }) == 0) {
      refuse_mismatch("it has ", func.given_name(), " as an output, which it is not.");
    }
  }
  if (!missing.empty()) {
    refuse_mismatch("it does not have ", missing[0].given_name(), " as an output.");
  }
}

} // namespace

void run_steps(const Steps &steps, Labels &labels) {
  for (const Step &step : steps) {
    if (step.term.is_call("func") || step.term.is_call("outputs") || step.term.is_call("note")) {
      continue;
    }
    try {
      ScriptValue value = evaluate_term(step.term, labels);
      if (!step.result.empty()) {
        labels.insert_or_assign(step.result, std::move(value));
      }
    } catch (const CompileError &error) {
      throw CompileError(concat(step.place.empty() ? "" : step.place + ": ", "The schedule's step ",
                                file_text(step.term), " cannot be applied. ", error.what()));
    }
  }
}

void run_schedule(const ScheduleContents &schedule, const Pipeline &pipeline) {
  if (schedule.steps.empty()) {
    return;
  }
  Labels labels = match_funcs(schedule.steps, pipeline);
  for (const Step &step : schedule.steps) {
    if (step.term.is_call("outputs")) {
      check_outputs(step.term, labels, pipeline);
    }
  }
  run_steps(schedule.steps, labels);
}

} // namespace sylvite::ir
