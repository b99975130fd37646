#include "autoschedule/try_draft.h"

#include <algorithm>

#include "compile/passes.h"
#include "ir/traverse.h"
#include "ir/trial.h"
#include "lang/program/copy_funcs.h"
#include "lang/program/snapshot.h"

namespace sylvite::ir {

namespace {

/// The passes after this one refuse no schedule.
constexpr const char *last_strict_pass = "scalarize_registers";

std::shared_ptr<FuncContents> stand_in_for(const FuncNode &node) {
  const std::shared_ptr<FuncContents> func = make_func(node.func->name);
  std::vector<Expr> zeros;
  zeros.reserve(node.func->types.size());
  for (const Type &type : node.func->types) {
    zeros.push_back(type.is_handle() ? reinterpret(type, constant(UInt(64), 0)) : constant(type, 0));
  }
  define(*func, node.func->variables, std::move(zeros));
  func->schedule.storage_order = node.order;
  handle_to(*func).compute_root().host();
  return func;
}

FuncsById copy_kernel(const Draft &draft) {
  std::unordered_set<const FuncNode *> seen(draft.heads.begin(), draft.heads.end());
  std::vector<const FuncNode *> copied(draft.heads.begin(), draft.heads.end());
  FuncsById stand_ins;
  for (size_t i = 0; i < copied.size(); i++) {
    FuncContents &caller = *copied[i]->func;
    for (FuncContents *callee : callees_of(caller)) {
      const FuncNode &node = draft.graph.node(*resolve_call(caller, callee));
      if (!seen.insert(&node).second) {
        continue;
      }
      if (node.state == FuncNode::State::Inlined || node.state == FuncNode::State::Input ||
          std::ranges::count(draft.members, &node) > 0) {
        copied.push_back(&node);
      } else {
        stand_ins[node.func->id] = stand_in_for(node);
      }
    }
  }
  std::ranges::sort(copied, {}, &FuncNode::index);
  std::vector<FuncContents *> funcs;
  std::ranges::transform(copied, std::back_inserter(funcs), &FuncNode::func);
  return copy_funcs(funcs, std::move(stand_ins));
}

void add_labels(const Term &term, const Labels &all, const FuncsById &copies, const Draft &draft, Labels &labels) {
  std::ranges::for_each(term.operands, [&](const Term &operand) { add_labels(operand, all, copies, draft, labels); });
  const auto found = term.kind == Term::Kind::Name ? all.find(term.text) : all.end();
  if (found == all.end() || labels.contains(term.text)) {
    return;
  }
  ScriptValue &value = labels.emplace(term.text, found->second).first->second;
  if (const Func *func = std::get_if<Func>(&value)) {
    value = handle_to(*copies.at(contents_of(*func).id));
  } else if (const auto *size = std::get_if<sylvite::Expr>(&value)) {
    // The copy has no outputs but its own.
    const auto is_of_other_output = [&](const Expr &variable) {
      const auto *argument = entity_as<ParameterVariable>(variable);
      return argument != nullptr && argument->binding->kind == Binding::Kind::Output &&
             std::ranges::none_of(draft.heads, [&](const FuncNode *head) {
               return head->func->output_buffers[0]->binding == argument->binding;
             });
    };
    if (std::ranges::any_of(find_all(unwrap(*size), Op::Variable), is_of_other_output)) {
      value = sylvite::Expr(Param<int>());
    }
  }
}

/// Shared memory or a block that grows with the arguments could be too large for some call.
std::string refusal_of_kernels(const Pipeline &pipeline, const Machine &machine, bool needs_fixed_sizes) {
  std::string refusal;
  map_launches(lower(snapshot(pipeline).program, machine.target, nullptr, last_strict_pass).body,
               [&](const Launch &launch) {
                 const std::optional<int64_t> bytes = as_int(launch.shared_bytes);
                 if (bytes ? *bytes > machine.gpu.shared_bytes_per_block() : needs_fixed_sizes) {
                   refusal = concat(launch.name, " would need ", launch.shared_bytes, " bytes of shared memory.");
                 }
                 if (needs_fixed_sizes && !std::ranges::all_of(launch.threads, [](const Launch::Axis &axis) {
                       return as_int(axis.extent).has_value();
                     })) {
                   refusal = concat(launch.name, " would have no constant number of threads.");
                 }
                 return launch;
               });
  return refusal;
}

} // namespace

std::string refusal_of(Draft &draft, const Pipeline &pipeline) {
  const Trial trial;
  try {
    const FuncsById copies = copy_kernel(draft);
    Labels labels;
    for (const Step &step : draft.writer.steps()) {
      add_labels(step.term, draft.writer.prelude().values(), copies, draft, labels);
    }
    run_steps(draft.writer.steps(), labels);
    std::vector<Func> outputs;
    for (const FuncNode *head : draft.heads) {
      FuncContents &own = *copies.at(head->func->id);
      // A head that is computed within a wrapper has left that at root in its place.
      FuncContents &copy =
          own.compute && own.compute->kind == Level::Kind::Loop ? contents_of(handle_to(own).in()) : own;
      outputs.push_back(handle_to(copy));
      if (!head->is_output) {
        // Its storage will be the compiler's own, so give this buffer the same rows.
        copy.output_buffers.clear();
        make_output_buffers(copy);
        for (const OutputImageParam &buffer :
             head->order.empty() ? std::vector<OutputImageParam>() : outputs.back().output_buffers()) {
          buffer.dim(0).set_stride(sylvite::Expr());
          buffer.dim(head->order[0]).set_stride(1);
        }
      }
    }
    if (draft.check == Draft::Check::Directives) {
      return {};
    }
    const Pipeline part(outputs);
    contents_of(part).options = contents_of(pipeline).options;
    return refusal_of_kernels(part, draft.machine, draft.check == Draft::Check::Lowering);
  } catch (const CompileError &error) {
    return error.what();
  }
}

std::string refusal_of(const Schedule &schedule, const Pipeline &pipeline, const Machine &machine,
                       bool needs_fixed_sizes) {
  const Trial trial;
  try {
    const Pipeline copy = copy_of(pipeline);
    run_schedule(*Access::contents(schedule), copy);
    return refusal_of_kernels(copy, machine, needs_fixed_sizes);
  } catch (const CompileError &error) {
    return error.what();
  }
}

} // namespace sylvite::ir
