#include "codegen/host/release_early.h"

#include <algorithm>

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Walks backward, so that the first use it meets is the last to run.
class Releaser {
public:
  Stmt walk(const Stmt &s) {
    if (const auto *sequence = s.as<Block>()) {
      std::vector<Stmt> stmts = sequence->stmts;
      std::for_each(stmts.rbegin(), stmts.rend(), [&](Stmt &stmt) { stmt = walk(stmt); });
      return block(std::move(stmts));
    }
    const auto *allocate = s.as<Allocate>();
    if (allocate && allocate->array->memory == MemoryType::Global) {
      unreleased_[allocate->array->id] = marks_.size();
    }
    if (allocate || s.as<Let>() || s.as<Produce>()) {
      Stmt result = walk_children(s);
      if (allocate) {
        unreleased_.erase(allocate->array->id);
      }
      return marked(result, [&] { note_own_uses(s); });
    }
    return marked(s, [&] { note_own_uses(s); }, true);
  }

private:
  Stmt walk_children(const Stmt &s) {
    return map_children(s, [&](const Stmt &child) { return walk(child); });
  }

  /// `s`, followed by a mark for each Array of this depth that it is the last to use.
  Stmt marked(Stmt s, Callback<void()> note_uses, bool with_children = false) {
    marks_.emplace_back(1);
    note_uses();
    if (with_children) {
      s = walk_children(s);
    }
    std::vector<Stmt> stmts = std::move(marks_.back());
    marks_.pop_back();
    stmts[0] = std::move(s);
    return block(std::move(stmts));
  }

  void note_own_uses(const Stmt &s) {
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { note_uses(e); });
  }

  void note_uses(const Expr &e) {
    if (unreleased_.empty()) {
      return;
    }
    visit(e, [&](const Expr &node) {
      if (node.op() == Op::Load || node.op() == Op::Address) {
        if (auto found = unreleased_.find(node->entity->id); found != unreleased_.end()) {
          marks_[found->second].emplace_back(Evaluate{make_node(Op::Call, Int(32), {}, 1, node->entity)});
          unreleased_.erase(found);
        }
      }
      return node->reads_memory || contains_op(node, Op::Address);
    });
  }

  /// For each Array with no later use so far, the number of loops and branches around its Allocate.
  std::unordered_map<uint64_t, size_t> unreleased_;
  /// For each open statement, outermost first: room for itself, then the marks that will follow it.
  std::vector<std::vector<Stmt>> marks_;
};

} // namespace

Stmt release_early(const Stmt &s) {
  return s.defined() ? Releaser().walk(s) : s;
}

ArrayRef released_array(const Stmt &s) {
  const auto *evaluate = s.as<Evaluate>();
  if (!evaluate || evaluate->value.op() != Op::Call) {
    return nullptr;
  }
  return std::dynamic_pointer_cast<const Array>(evaluate->value->entity);
}

} // namespace sylvite::ir
