#include "arith/context.h"

namespace sylvite::ir {

void Context::begin_scope() {
  scopes_.push_back({changes_.size(), inequalities_.size(), scopes_.empty() ? 0 : related_mask(), nullptr});
}

void Context::end_scope() {
  for (; changes_.size() > scopes_.back().change_count; changes_.pop_back()) {
    Change &change = changes_.back();
    if (change.before) {
      facts_[change.subject] = std::move(*change.before);
    } else {
      facts_.erase(change.subject);
    }
  }
  inequalities_.resize(scopes_.back().inequality_count);
  scopes_.pop_back();
}

const Facts *Context::facts_of(const Expr &e) const {
  auto found = facts_.find(e);
  return found == facts_.end() ? nullptr : &found->second;
}

Facts &Context::edit_facts(const Expr &e) {
  scopes_.back().memo.reset();
  auto [place, is_new] = facts_.try_emplace(e);
  changes_.push_back({e, is_new ? std::nullopt : std::optional(place->second)});
  return place->second;
}

void Context::add_inequality(const Expr &atom, Linear form) {
  for (const Linear::Term &term : form.terms) {
    relate(mask_of(term.atom));
  }
  int previous = std::exchange(edit_facts(atom).last_inequality, static_cast<int>(inequalities_.size()));
  inequalities_.push_back({std::move(form), previous});
}

Memo &Context::memo() {
  std::unique_ptr<Memo> &memo = scopes_.back().memo;
  if (!memo) {
    memo = std::make_unique<Memo>();
  }
  return *memo;
}

} // namespace sylvite::ir
