#include "lower/host/memoize.h"

#include <set>

#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/host/extern_stages.h"

namespace sylvite::ir {
namespace {

/// What a Function's values depend on, through all of its producers.
class KeyFinder {
public:
  KeyFinder(const Program &program, int index)
      : program_(program), graph_(program), arguments_(argument_variables(program)),
        name_(program.functions[index].name) {
    for (std::set<int> waiting{index}; !waiting.empty();) {
      const int function = waiting.extract(std::prev(waiting.end())).value();
      for (int stage = 0; stage < std::ssize(program.functions[function].stages); stage++) {
        for_each_definition_expr(program.functions[function].stages[stage], [&](const Expr &e) { note(e); });
        for_each_version(program.functions[function].stages[stage], [&](const Stage &version, const Expr &) {
          std::ranges::for_each(version.reduction, [&](const ReductionVariable &r) { note(r.min + r.extent); });
        });
        for (const CallGraph::Read &read : graph_.reads(function, stage)) {
          if (read.function != function) {
            waiting.insert(read.function);
          }
        }
      }
    }
  }

  std::vector<Expr> keys;

private:
  void add(const Expr &key) {
    if (seen_.insert(key).second) {
      keys.push_back(key);
    }
  }

  [[noreturn]] void refuse(const std::string &what) const {
    user_error(name_, " is memoized, but it depends on ", what,
               ", which may change unseen between calls. Wrap each use in memoize_tag(use, key), with a key that "
               "changes when it does.");
  }

  void note_tag(const Expr &tag) {
    for (const Expr &key : std::span(tag->operands).subspan(1)) {
      auto is_input = [](const Expr &read) { return read.array()->role == Array::Role::Input; };
      if (!uses_only(key, arguments_) || !std::ranges::all_of(find_all(key, Op::Load), is_input)) {
        user_error(name_, " is memoized, but the key ", key,
                   " of a memoize_tag in it is not one value for a whole call. Make it of Params.");
      }
      add(key);
    }
  }

  void note(const Expr &e) {
    visit(e, [&](const Expr &node) {
      if (intrinsic_of(node) == Intrinsic::MemoizeTag) {
        note_tag(node);
        return false;
      }
      if (node.op() == Op::Variable && arguments_.contains(node)) {
        if (node.type().is_handle()) {
          refuse("what the Param " + node->entity->name + " points to");
        }
        add(node);
      } else if (node.op() == Op::Load && node.array()->role == Array::Role::Input) {
        if (std::ranges::find(program_.buffers, node.array(), &BufferArgument::array)->known == nullptr) {
          refuse("the contents of " + node->entity->name);
        }
        add(address(node.array(), {}));
      }
      return true;
    });
  }

  const Program &program_;
  CallGraph graph_;
  ExprSet arguments_, seen_;
  std::string name_;
};

void check_is_on_host(const Function &function, const Site &site, const char *directive) {
  if (site.kernel_entry != nullptr) {
    user_error(function.name, " has ", directive, ", which the host does, but it is computed inside a GPU kernel. Try ",
               function.name, ".compute_root().");
  }
}

Expr without_memoize_tags(const Expr &e) {
  return rewrite(e, Op::Call,
                 [](const Expr &call) { return intrinsic_of(call) == Intrinsic::MemoizeTag ? call[0] : call; });
}

} // namespace

void find_memo_keys(Module &module) {
  for (int index = 0; index < std::ssize(module.program.functions); index++) {
    const Function &function = module.program.functions[index];
    const FunctionSchedule &schedule = function.schedule;
    if (!schedule.is_memoized) {
      continue;
    }
    if (function.is_output) {
      user_error(function.name, " is an output, so it cannot be memoized. Make its in() the output instead.");
    }
    if (schedule.store != schedule.compute || schedule.async || schedule.ring_slots > 1) {
      user_error(function.name,
                 " is memoized, so it must be stored where it is computed, and be neither async nor a ring.");
    }
    std::vector<Expr> &keys = module.memo_keys[index] = KeyFinder(module.program, index).keys;
    std::ranges::transform(keys, keys.begin(), without_memoize_tags);
  }
  map_program(module.program, [](const Expr &e) { return without_memoize_tags(e); });
}

CacheCalls memoize(Module &module, int index, const Storage &storage, const Site &site) {
  Program &program = module.program;
  const Function &function = program.functions[index];
  check_is_on_host(function, site, "memoize()");
  const Expr &eviction_key = function.schedule.eviction_key;
  std::vector<Expr> operands{constant(Int(64), static_cast<int64_t>(program.symbols.next_id())),
                             boolean(eviction_key.defined()), eviction_key.defined() ? eviction_key : Expr(0),
                             static_cast<int>(storage.arrays.size())};
  for (const ArrayRef &array : storage.arrays) {
    operands.push_back(describe_part(program, array, site.regions.stages.at(index).back()));
  }
  for (const Expr &key : module.memo_keys.at(index)) {
    operands.push_back(key.op() == Op::Address ? describe_input(program, key.array()) : key);
  }
  return {intrinsic(Intrinsic::Recall, Bool(), operands, program.symbols.next_id()),
          Evaluate{intrinsic(Intrinsic::Remember, Int(32), operands, program.symbols.next_id())}};
}

Stmt write_debug_file(Program &program, int index, const Storage &storage, const Site &site) {
  const Function &function = program.functions[index];
  if (function.schedule.debug_file.empty()) {
    return {};
  }
  check_is_on_host(function, site, "debug_to_file()");
  if (storage.arrays.size() > 1 || storage.stored_at != &site) {
    user_error(function.name, " has debug_to_file(), so it must have one value, and be stored where it is computed.");
  }
  const Expr array = describe_part(program, storage.arrays[0], site.regions.stages.at(index).back());
  return Evaluate{intrinsic(Intrinsic::WriteFile, Int(32), {string_constant(function.schedule.debug_file), array},
                            program.symbols.next_id())};
}

} // namespace sylvite::ir
