#include "autoschedule/script/writer.h"

#include <algorithm>

#include "autoschedule/script/labels.h"

namespace sylvite::ir {

namespace {

/// A printed chain of calls stays about this long.
constexpr size_t longest_chain = 100;

void note_labels(const Term &term, std::unordered_set<std::string> &labels) {
  if (term.kind == Term::Kind::Name) {
    labels.insert(term.text);
  }
  std::ranges::for_each(term.operands, [&](const Term &operand) { note_labels(operand, labels); });
}

Term method_of(const std::string &label, const char *word, const Terms &operands) {
  return {Term::Kind::Method, word, Terms{Term::name(label)} + operands};
}

} // namespace

Prelude::Prelude(const std::vector<FuncContents *> &funcs, const std::vector<FuncContents *> &outputs) {
  std::unordered_map<std::string, int> ranks;
  for (const FuncContents *func : funcs) {
    const std::string name = without_generated_numbers(func->name);
    const int updates = static_cast<int>(func->definitions.size()) - 1;
    const std::string label =
        declare(name, Term::call("func", {Term::quoted(name), ranks[name]++, func->dimensions, updates})).text;
    func_labels_[func] = label;
    values_.emplace(label, handle_to(*func));
    const auto add_loop = [&](const Expr &variable, bool is_rvar, const char *word, const Terms &place) {
      const std::string &own = variable->entity->name;
      const bool is_stable = own == without_generated_numbers(own);
      own_loops_.try_emplace({own, is_rvar}, is_stable ? Term::call(is_rvar ? "rvar" : "var", {Term::quoted(own)})
                                                       : method_of(label, word, place));
    };
    for (int d = 0; d < func->dimensions; d++) {
      add_loop(func->variables[d], false, "var_of", {d});
    }
    for (int update = 0; update < updates; update++) {
      const std::vector<ReductionVariable> &rvars = func->definitions[update + 1].reduction;
      for (int i = 0; i < std::ssize(rvars); i++) {
        add_loop(rvars[i].variable, true, "rvar_of", {update, i});
      }
    }
  }
  Terms listed;
  for (const FuncContents *output : outputs) {
    listed.push_back(Term::name(label(*output)));
  }
  steps_.push_back({{}, Term::call("outputs", listed)});
}

Term Prelude::declare(const std::string &hint, Term term) {
  const std::string stem = label_for(hint);
  std::string label = stem;
  while (held_.contains(label) || !taken_.insert(label).second) {
    label = concat(stem, stem.ends_with('_') ? "" : "_", ++uses_of_hint_[stem] + 1);
  }
  run_steps({steps_.emplace_back(Step{label, std::move(term)})}, values_);
  return Term::name(label);
}

Term Prelude::loop(const Expr &variable) {
  const std::pair key(variable->entity->name, !is_pure_variable(variable));
  const auto known = loops_.find(key);
  return known != loops_.end() ? known->second : loops_[key] = declare(key.first, own_loops_.at(key));
}

Term Prelude::new_loop(const std::string &hint, bool is_rvar) {
  if (const auto known = new_loops_.find({hint, is_rvar}); known != new_loops_.end()) {
    return known->second;
  }
  std::string name = hint;
  while (own_loops_.contains({name, false}) || own_loops_.contains({name, true}) ||
         new_loops_.contains({name, false}) || new_loops_.contains({name, true})) {
    name += '_';
  }
  const Term declared = declare(hint, Term::call(is_rvar ? "rvar" : "var", {Term::quoted(name)}));
  own_loops_.try_emplace({name, is_rvar}, declared);
  return new_loops_[{hint, is_rvar}] = declared;
}

Term Prelude::size(const FuncContents &func, const char *word, const Terms &operands) {
  const Term term = method_of(label(func), word, operands);
  const std::string key = file_text(term), what = std::string_view(word).ends_with("min") ? "_min" : "_extent";
  if (const auto known = sizes_.find(key); known != sizes_.end()) {
    return known->second;
  }
  const Expr &variable = operands.size() == 1
                             ? func.variables[operands[0].number]
                             : func.definitions[operands[0].number + 1].reduction[operands[1].number].variable;
  return sizes_[key] = declare(label_for(variable->entity->name) + what, term);
}

Steps Prelude::steps_for(const Steps &rest) const {
  std::unordered_set<std::string> used;
  std::ranges::for_each(rest, [&](const Step &step) { note_labels(step.term, used); });
  Steps steps;
  std::ranges::copy_if(steps_, std::back_inserter(steps), [&](const Step &step) {
    return step.result.empty() || step.term.is_call("func") || used.contains(step.result);
  });
  return steps;
}

Term Handle::method(const char *name, Terms operands) const {
  operands.insert(operands.begin(), term_);
  return {Term::Kind::Method, name, std::move(operands)};
}

Handle Handle::make(const std::string &hint, const char *directive, Terms operands) const {
  return {*writer_, writer_->named(hint, method(directive, std::move(operands)))};
}

const Handle &Handle::call(const char *directive, Terms operands) const {
  Term made = method(directive, std::move(operands));
  Steps &steps = writer_->steps_;
  const bool continues =
      writer_->chained_ == term_ && steps.back().result.empty() && !steps.back().term.is_call("note");
  if (continues &&
      file_text(steps.back().term).size() + file_text(made).size() - file_text(term_).size() <= longest_chain) {
    made.operands[0] = std::move(steps.back().term);
    steps.pop_back();
  }
  steps.push_back({{}, std::move(made)});
  writer_->chained_ = term_;
  return *this;
}

const Handle &Handle::split(const Term &old, const Term &outer, const Term &inner, const Term &factor) const {
  // On the host, the default tails need a least size.
  return call("split",
              Terms{old, outer, inner, factor} + (writer_->is_for_gpu_ ? Terms() : Terms{Term::name("GuardWithIf")}));
}

const Handle &Handle::fuse_all(const Terms &loops, const Term &fused) const {
  if (loops.size() == 1 && loops[0] != fused) {
    call("rename", {loops[0], fused});
  }
  for (size_t i = 1; i < loops.size(); i++) {
    fuse(i == 1 ? loops[0] : fused, loops[i], fused);
  }
  return *this;
}

const Handle &Handle::unroll(const Terms &loops) const {
  std::ranges::for_each(loops, [&](const Term &loop) { call("unroll", {loop}); });
  return *this;
}

Terms Writer::loops(const std::vector<Expr> &variables) {
  Terms all;
  std::ranges::transform(variables, std::back_inserter(all), [&](const Expr &variable) { return loop(variable); });
  return all;
}

Term Writer::part_of(const Term &loop, const char *suffix) {
  const std::string &stem = loop.text;
  return prelude_.new_loop(concat(stem, stem.size() > 1 && !stem.ends_with('_') ? "_" : "", suffix), is_rvar(loop));
}

Term Writer::var_of(const Handle &func, int dimension, const std::string &hint) {
  return named(hint, method_of(func.label(), "var_of", {dimension}));
}

bool Writer::is_rvar(const Term &loop) const {
  const auto found = prelude_.values().find(loop.text);
  return found != prelude_.values().end() && std::get<VarOrRVar>(found->second).is_rvar;
}

std::string Writer::fresh_label(const std::string &hint) {
  const std::string stem = label_for(hint);
  std::string label = stem;
  for (int count = 2; prelude_.has(label) || !own_labels_.insert(label).second; count++) {
    label = concat(stem, '_', count);
  }
  prelude_.hold(label);
  return label;
}

Term Writer::named(const std::string &hint, Term value) {
  return Term::name(steps_.emplace_back(Step{fresh_label(hint), std::move(value)}).result);
}

void Writer::reserve_labels() const {
  std::ranges::for_each(own_labels_, [&](const std::string &label) { prelude_.reserve(label); });
}

Term arithmetic(const char *word, const Term &a, const Term &b) {
  const std::string_view name = word;
  if (a.kind != Term::Kind::Number || b.kind != Term::Kind::Number) {
    const bool is_neutral = b == Term(name == "mul" || name == "div" ? 1 : 0) && name != "min" && name != "max";
    return is_neutral ? a : Term::call(word, {a, b});
  }
  const int64_t x = a.number, y = b.number;
  return name == "add"   ? x + y
         : name == "sub" ? x - y
         : name == "mul" ? x * y
         : name == "div" ? (y == 0 ? 0 : x / y)
         : name == "min" ? std::min(x, y)
                         : std::max(x, y);
}

} // namespace sylvite::ir
