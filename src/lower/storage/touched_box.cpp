#include "lower/storage/touched_box.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/storage/footprints.h"

namespace sylvite::ir {

namespace {

struct BoxFinder {
  const Array &array;
  Analyzer &analyzer;
  std::optional<Box> found = {};
  std::vector<Stmt> enclosing = {};

  void walk(const Stmt &s) {
    for_each_child(
        s, [](const Stmt &) {},
        [&](const Expr &e) {
          for (const Expr &access : e.op() == Op::Address ? std::vector{e} : find_all(e, Op::Load)) {
            if (access->entity->id == array.id) {
              add(access);
            }
          }
        });
    bool binds = s.kind() == StmtKind::For || s.kind() == StmtKind::Let;
    if (binds) {
      enclosing.push_back(s);
    }
    for_each_child(s, [&](const Stmt &child) { walk(child); });
    if (binds) {
      enclosing.pop_back();
    }
  }

  void add(const Expr &access) {
    Box box;
    for (const Expr &index : indices_of(access)) {
      Interval interval = relax(Interval::point(index), enclosing, analyzer);
      box.push_back(found ? analyzer.hull((*found)[box.size()], interval) : interval);
    }
    found = std::move(box);
  }
};

} // namespace

std::optional<Box> touched_box(const Stmt &s, const Array &array, Analyzer &analyzer) {
  BoxFinder finder{array, analyzer};
  if (s.defined()) {
    finder.walk(s);
  }
  return finder.found && std::ranges::all_of(*finder.found, &Interval::is_bounded) ? finder.found : std::nullopt;
}

} // namespace sylvite::ir
