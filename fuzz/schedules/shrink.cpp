#include "schedules/shrink.h"

#include <algorithm>
#include <set>

namespace sylvite::fuzz {

namespace {

void rename(Term &term, const std::string &from, const std::string &to) {
  term.name = term.name == from ? to : term.name;
  for (Term &part : term.parts) {
    rename(part, from, to);
  }
}

/// What `term` could give way to, the simplest first.
std::vector<Term> simpler_than(const Term &term) {
  std::vector<Term> candidates;
  if (term.kind == Term::Kind::Number) {
    for (int number : std::set{0, 1, term.number / 2, term.number - (term.number > 0 ? 1 : -1)}) {
      if (std::abs(number) < std::abs(term.number)) {
        candidates.push_back({Term::Kind::Number, "", number});
      }
    }
    return candidates;
  }
  if (term.kind == Term::Kind::Real) {
    return term.name == "1.0" ? candidates : std::vector<Term>{{Term::Kind::Real, "1.0"}};
  }
  if (term.kind == Term::Kind::Name || term.kind == Term::Kind::Method) {
    return candidates;
  }
  const Term one{Term::Kind::Number, "", 1};
  candidates.push_back(one);
  candidates.insert(candidates.end(), term.parts.begin(), term.parts.end());
  return candidates;
}

class Shrinker {
public:
  Shrinker(Script script, const std::function<bool(const Script &)> &still_fails)
      : script_(std::move(script)), still_fails_(still_fails) {}

  Script run() {
    for (std::string before; before != to_text(script_);) {
      before = to_text(script_);
      for (size_t i = script_.size(); i-- > 0;) {
        if (i < script_.size()) {
          drop_statement(i);
        }
      }
      // Dropping is the cheaper of the two, so it runs until it stops helping.
      if (before == to_text(script_)) {
        std::for_each(script_.rbegin(), script_.rend(), [&](Term &statement) { simplify_statement(statement); });
      }
    }
    return script_;
  }

private:
  bool adopt(const Script &candidate) {
    const bool fails = candidate.size() < script_.size() && still_fails_(candidate);
    if (fails) {
      script_ = candidate;
    }
    return fails;
  }

  void drop_statement(size_t index) {
    Script candidate = script_;
    candidate.erase(candidate.begin() + index);
    const Term statement = script_[index];
    if (adopt(candidate) || !statement.is_assignment()) {
      return;
    }
    // A definition goes with its schedule, and its readers turn to another Func or input.
    const std::string &name = statement[0].name;
    candidate = script_;
    std::erase_if(candidate, [&](const Term &other) {
      return other.is_assignment() && other[1].kind != Term::Kind::Method
                 ? other[0].name == name
                 : !other.is_call("output") && other.mentions(name);
    });
    if (adopt(candidate)) {
      return;
    }
    std::set<std::string> tried{name};
    for (size_t i = index; i-- > 0;) {
      if (script_[i].is_assignment() && statement[1].mentions(script_[i][0].name) &&
          tried.insert(script_[i][0].name).second) {
        Script bypassed = candidate;
        for (Term &other : bypassed) {
          rename(other, name, script_[i][0].name);
        }
        if (adopt(bypassed)) {
          return;
        }
      }
    }
  }

  bool replace(Term &term, Term candidate) {
    std::swap(term, candidate);
    const bool fails = still_fails_(script_);
    if (!fails) {
      term = std::move(candidate);
    }
    return fails;
  }

  void simplify_statement(Term &statement) {
    // An optional last argument, such as a tail strategy or a target's feature.
    if (!statement.is_assignment() && statement.parts.size() > 1) {
      Term shorter = statement;
      shorter.parts.pop_back();
      replace(statement, shorter);
    }
    for (size_t i = 0; i < statement.parts.size(); i++) {
      if (statement.is_assignment() && (i == 0 || statement[0].kind == Term::Kind::Name)) {
        simplify_parts(statement.parts[i]);
      } else {
        simplify(statement.parts[i]);
      }
    }
  }

  void simplify_parts(Term &term) {
    for (Term &part : term.parts) {
      simplify(part);
    }
  }

  void simplify(Term &term) {
    while (std::ranges::any_of(simpler_than(term), [&](const Term &candidate) { return replace(term, candidate); })) {
    }
    simplify_parts(term);
  }

  Script script_;
  const std::function<bool(const Script &)> &still_fails_;
};

} // namespace

Script shrink(Script script, const std::function<bool(const Script &)> &still_fails) {
  return Shrinker(std::move(script), still_fails).run();
}

} // namespace sylvite::fuzz
