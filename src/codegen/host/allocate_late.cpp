#include "codegen/host/allocate_late.h"

#include <algorithm>
#include <ranges>

#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

class LateAllocator {
public:
  explicit LateAllocator(const Stmt &whole) : all_uses_(uses_in(whole)) {}

  /// `waiting` are allocated just outside `s`, and have no body yet.
  Stmt place(const Stmt &s, std::vector<Allocate> waiting) {
    if (!s.defined()) {
      return s;
    }
    const auto *allocate = s.as<Allocate>();
    if (allocate != nullptr && allocate->array->memory == MemoryType::Global && !has_loaded_size(*allocate)) {
      waiting.push_back(*allocate);
      return place(allocate->body, std::move(waiting));
    }
    if (const auto *sequence = s.as<Block>()) {
      return place_in_sequence(sequence->stmts, std::move(waiting));
    }
    if (s.as<Launch>() != nullptr) {
      return allocated(waiting, s);
    }
    UseCounts own;
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { count_uses(e, own); });
    std::vector<Allocate> here = take(waiting, [&](uint64_t id) { return s.as<For>() != nullptr || own.contains(id); });
    if (const auto *branch = s.as<If>(); branch != nullptr && branch->else_case.defined() && !waiting.empty()) {
      const UseCounts first = uses_in(branch->then_case), second = uses_in(branch->else_case);
      std::ranges::move(take(waiting, [&](uint64_t id) { return first.contains(id) && second.contains(id); }),
                        std::back_inserter(here));
      const Stmt then_case = place(branch->then_case, take(waiting, [&](uint64_t id) { return first.contains(id); }));
      return allocated(here, If{branch->condition, then_case, place(branch->else_case, waiting)});
    }
    return allocated(here, map_children(s, [&](const Stmt &child) { return place(child, waiting); }));
  }

private:
  /// By the Array's id.
  using UseCounts = std::unordered_map<uint64_t, int>;

  static void count_uses(const Expr &e, UseCounts &counts) {
    visit(e, [&](const Expr &node) {
      if (node.op() == Op::Load || node.op() == Op::Address) {
        counts[node->entity->id]++;
      }
      return node->reads_memory || contains_op(node, Op::Address);
    });
  }

  static UseCounts uses_in(const Stmt &s) {
    UseCounts counts;
    for_each_expr(s, [&](const Expr &e) { count_uses(e, counts); });
    return counts;
  }

  static bool has_loaded_size(const Allocate &allocate) { return element_count(allocate.layout)->reads_memory; }

  static std::vector<Allocate> take(std::vector<Allocate> &from, Callback<bool(uint64_t)> is_taken) {
    std::vector<Allocate> taken;
    for (Allocate &each : std::exchange(from, {})) {
      (is_taken(each.array->id) ? taken : from).push_back(std::move(each));
    }
    return taken;
  }

  static Stmt allocated(const std::vector<Allocate> &allocates, Stmt body) {
    for (Allocate allocate : std::views::reverse(allocates)) {
      allocate.body = std::move(body);
      body = std::move(allocate);
    }
    return body;
  }

  Stmt place_in_sequence(std::span<const Stmt> stmts, std::vector<Allocate> waiting) {
    std::vector<Stmt> done;
    for (; stmts.size() > 1; stmts = stmts.subspan(1)) {
      const UseCounts uses = waiting.empty() ? UseCounts() : uses_in(stmts[0]);
      const Stmt first = place(
          stmts[0], take(waiting, [&](uint64_t id) { return uses.contains(id) && uses.at(id) == all_uses_.at(id); }));
      if (const std::vector<Allocate> here = take(waiting, [&](uint64_t id) { return uses.contains(id); });
          !here.empty()) {
        done.push_back(allocated(here, block({first, place_in_sequence(stmts.subspan(1), std::move(waiting))})));
        return block(std::move(done));
      }
      done.push_back(first);
    }
    done.push_back(stmts.empty() ? Stmt() : place(stmts[0], std::move(waiting)));
    return block(std::move(done));
  }

  UseCounts all_uses_;
};

} // namespace

Stmt allocate_late(const Stmt &s) {
  return s.defined() ? LateAllocator(s).place(s, {}) : s;
}

} // namespace sylvite::ir
