#include "lower/host/trace_funcs.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/storage/touched_box.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

/// What is asked for one Array.
struct Traced {
  std::string name;
  int element = 0;
  bool loads = false, stores = false, realizations = false;
  /// The id of the innermost open event of its Func; undefined if there is none.
  Expr parent = {};
};

/// The stage that a statement runs, under any conditions; null if it is something else.
const Produce *stage_in(const Stmt &s) {
  if (const auto *branch = s.as<If>()) {
    const Produce *first = stage_in(branch->then_case);
    return first != nullptr ? first : stage_in(branch->else_case);
  }
  return s.as<Produce>();
}

class Tracer {
public:
  explicit Tracer(Module &module) : module_(module), program_(module.program) {
    for (const BufferArgument &buffer : program_.buffers) {
      if (buffer.array->role == Array::Role::Input) {
        bool is_asked = std::ranges::find(program_.traced_inputs, buffer.array) != program_.traced_inputs.end();
        add({buffer.array->name, 0, is_asked || module.target.has_feature(Target::TraceLoads)}, *buffer.array);
      }
    }
    for (const Function &function : program_.functions) {
      if (function.is_output) {
        add(function, function.arrays);
      }
    }
    visit(module.body, [&](const Stmt &s) {
      if (const auto *realize = s.as<Realize>()) {
        add(program_.functions[realize->function], realize->arrays);
      }
      return true;
    });
  }

  void run() {
    if (traced_.empty() && !program_.is_traced && !module_.target.has_feature(Target::TracePipeline)) {
      return;
    }
    pipeline_ = program_.symbols.variable("pipeline.trace_id");
    std::vector<Stmt> steps;
    for (const Function &function : program_.functions) {
      for (const std::string &tag : function.trace_tags) {
        steps.emplace_back(Evaluate{event(function.name, sylvite_trace_tag, pipeline_, {}, string_constant(tag))});
      }
    }
    steps.push_back(trace_outputs(0));
    steps.emplace_back(Evaluate{event(program_.name, sylvite_trace_end_pipeline, pipeline_, {})});
    module_.body = Let{pipeline_, event(program_.name, sylvite_trace_begin_pipeline, 0, {}), block(std::move(steps))};
  }

private:
  void add(Traced asked, const Array &array) {
    if (asked.loads || asked.stores || asked.realizations) {
      traced_[array.id] = std::move(asked);
    }
  }

  void add(const Function &function, const std::vector<ArrayRef> &arrays) {
    const FunctionSchedule &schedule = function.schedule;
    const Target &target = module_.target;
    for (int element = 0; element < std::ssize(arrays); element++) {
      add({function.name, element, schedule.traces_loads || target.has_feature(Target::TraceLoads),
           schedule.traces_stores || target.has_feature(Target::TraceStores),
           schedule.traces_realizations || target.has_feature(Target::TraceRealizations)},
          *arrays[element]);
    }
  }

  /// Null if nothing is asked for.
  Traced *find(const Entity &array) {
    auto found = traced_.find(array.id);
    return found == traced_.end() ? nullptr : &found->second;
  }

  bool traces_realizations(const std::vector<ArrayRef> &arrays) {
    const Traced *asked = find(*arrays[0]);
    return asked != nullptr && asked->realizations;
  }

  Expr parent_of(const Traced &asked) const { return asked.parent.defined() ? asked.parent : pipeline_; }

  Expr event(const std::string &name, sylvite_trace_event_code_t code, const Expr &parent,
             std::span<const Expr> coordinates, const Expr &value = 0, int element = 0) {
    if (in_kernel_) {
      user_error(name, " is traced inside a GPU kernel, which is unsupported. Use print(), or a CPU schedule.");
    }
    std::vector<Expr> operands{string_constant(name), static_cast<int>(code), element, parent, value};
    operands.insert(operands.end(), coordinates.begin(), coordinates.end());
    return intrinsic(Intrinsic::Trace, code == sylvite_trace_tag ? Int(32) : value.type(), std::move(operands),
                     program_.symbols.next_id());
  }

  /// Puts `inner` between the event `begin` and the one that ends it, which has the next code.
  Stmt between_events(const std::vector<ArrayRef> &arrays, sylvite_trace_event_code_t begin, const Stmt &untraced,
                      Callback<Stmt()> inner) {
    const Traced asked = *find(*arrays[0]);
    std::vector<Expr> region;
    for (const Interval &interval : touched_box(untraced, *arrays[0], analyzer_).value_or(Box())) {
      region.insert(region.end(), {interval.min, analyzer_.simplify(interval.max - interval.min + 1)});
    }
    Expr id = program_.symbols.variable(asked.name + ".trace_id");
    auto set_parent = [&](const Expr &parent) {
      for (const ArrayRef &array : arrays) {
        find(*array)->parent = parent;
      }
    };
    set_parent(id);
    Stmt body = inner();
    set_parent(asked.parent);
    Stmt end = Evaluate{event(asked.name, static_cast<sylvite_trace_event_code_t>(begin + 1), id, region)};
    return Let{id, event(asked.name, begin, parent_of(asked), region), block({body, end})};
  }

  Stmt trace_outputs(size_t first) {
    for (size_t i = first; i < program_.functions.size(); i++) {
      if (const Function &function = program_.functions[i];
          function.is_output && traces_realizations(function.arrays)) {
        return between_events(function.arrays, sylvite_trace_begin_realization, module_.body,
                              [&] { return trace_outputs(i + 1); });
      }
    }
    return trace_sequence(module_.body);
  }

  Stmt trace_sequence(const Stmt &s) {
    const auto *sequence = s.as<Block>();
    return sequence != nullptr ? trace_steps(sequence->stmts) : trace_steps({&s, 1});
  }

  /// The stages of a Func are its production, and all that follows them is its consumption.
  Stmt trace_steps(std::span<const Stmt> steps) {
    std::vector<Stmt> traced;
    for (size_t i = 0; i < steps.size(); i++) {
      const Produce *stage = stage_in(steps[i]);
      if (stage == nullptr || !traces_realizations(stage->arrays) || producing_.contains(stage->arrays[0]->id)) {
        traced.push_back(trace(steps[i]));
        continue;
      }
      size_t end = i + 1;
      while (end < steps.size() && stage_in(steps[end]) != nullptr && stage_in(steps[end])->arrays == stage->arrays) {
        end++;
      }
      auto as_block = [](std::span<const Stmt> part) { return block({part.begin(), part.end()}); };
      std::span<const Stmt> stages = steps.subspan(i, end - i), rest = steps.subspan(end);
      producing_.insert(stage->arrays[0]->id);
      traced.push_back(
          between_events(stage->arrays, sylvite_trace_produce, as_block(stages), [&] { return trace_steps(stages); }));
      producing_.erase(stage->arrays[0]->id);
      if (!rest.empty()) {
        traced.push_back(
            between_events(stage->arrays, sylvite_trace_consume, as_block(rest), [&] { return trace_steps(rest); }));
      }
      break;
    }
    return block(std::move(traced));
  }

  Stmt trace(const Stmt &s) {
    if (const auto *store = s.as<Store>()) {
      std::vector<Expr> point;
      for (const Expr &index : indices_of(store->target)) {
        point.push_back(trace_loads(index));
      }
      Expr value = trace_loads(store->value);
      if (const Traced *asked = find(*store->target->entity); asked != nullptr && asked->stores) {
        value = event(asked->name, sylvite_trace_store, parent_of(*asked), point, value, asked->element);
      }
      return Store{with_indices(store->target, point), value, store->atomic};
    }
    auto children = [&] {
      return map_children(
          s, [&](const Stmt &child) { return trace_sequence(child); }, [&](const Expr &e) { return trace_loads(e); });
    };
    if (const auto *realize = s.as<Realize>(); realize != nullptr && traces_realizations(realize->arrays)) {
      return between_events(realize->arrays, sylvite_trace_begin_realization, s, children);
    }
    const auto *loop = s.as<For>();
    bool was_in_kernel = std::exchange(in_kernel_, in_kernel_ || (loop != nullptr && is_gpu_loop(loop->kind)));
    Stmt result = s.defined() ? children() : s;
    in_kernel_ = was_in_kernel;
    return result;
  }

  Expr trace_loads(const Expr &e) {
    return rewrite(e, Op::Load, [&](const Expr &read) {
      const Traced *asked = find(*read->entity);
      return asked != nullptr && asked->loads
                 ? event(asked->name, sylvite_trace_load, parent_of(*asked), indices_of(read), read, asked->element)
                 : read;
    });
  }

  Module &module_;
  Program &program_;
  Analyzer analyzer_;
  std::unordered_map<uint64_t, Traced> traced_;
  std::unordered_set<uint64_t> producing_;
  Expr pipeline_;
  bool in_kernel_ = false;
};

} // namespace

void trace_funcs(Module &module) {
  Tracer(module).run();
}

} // namespace sylvite::ir
