#include "lang/program/copy_funcs.h"

#include <algorithm>
#include <ranges>

namespace sylvite {

namespace ir {

namespace {

class FuncCopier {
public:
  /// Producers come first.
  FuncCopier(const std::vector<FuncContents *> &originals, const std::string &suffix, FuncsById stand_ins = {})
      : copies_(std::move(stand_ins)) {
    for (const FuncContents *original : originals) {
      copies_[original->id] = make_func(original->name + suffix);
    }
    std::ranges::for_each(originals, [&](FuncContents *original) { fill(*original, *copies_.at(original->id)); });
  }

  const FuncsById &copies() const { return copies_; }

  /// The Func itself if it has no copy.
  FuncContents &of(const FuncContents &original) const {
    const auto found = copies_.find(original.id);
    return found != copies_.end() ? *found->second : const_cast<FuncContents &>(original);
  }

  /// Has a definition of `owner` read the copies of what it would read in `original`.
  void redirect(Definition &definition, const FuncContents &original, const FuncContents &owner) const {
    const auto choose = [&](FuncContents *callee) { return &of(*resolve_call(original, callee)); };
    for_each_part(definition, [&](Expr &part) { part = redirect_calls(&owner, part, choose); });
    for (Prefetch &prefetch : definition.schedule.prefetches) {
      prefetch.source = redirect_calls(&owner, prefetch.source, choose);
    }
    definition.domain.reset();
  }

private:
  std::shared_ptr<LevelContents> copied(const std::shared_ptr<LevelContents> &level) const {
    if (!level || !copies_.contains(level->func_id)) {
      return level;
    }
    const FuncContents &owner = *copies_.at(level->func_id);
    return Access::contents(static_cast<const LoopLevel &>(
        LoopLevel(handle_to(owner), VarOrRVar(level->loop, level->is_rvar), level->stage)));
  }

  void fill(const FuncContents &original, FuncContents &copy) const {
    copy.types = original.types;
    copy.dimensions = original.dimensions;
    copy.variables = original.variables;
    copy.definitions = original.definitions;
    copy.output_buffers = original.output_buffers;
    copy.frozen_because = original.frozen_because.load();
    copy.is_image = original.is_image;
    copy.extern_name = original.extern_name;
    copy.schedule = original.schedule;
    copy.compute = copied(original.compute);
    copy.store = copied(original.store);
    copy.hoist = copied(original.hoist);
    copy.trace_tags = original.trace_tags;
    copy.wrapped =
        original.wrapped != nullptr && copies_.contains(original.wrapped->id) ? &of(*original.wrapped) : nullptr;
    copy.role = original.role;
    for (const auto &follower : original.followers) {
      copy.followers.push_back(share(of(*follower)));
      copy.followers.back()->leader = share(copy);
    }
    for (Definition *definition : all_definitions(copy)) {
      redirect(*definition, original, copy);
      definition->computed_with = copied(definition->computed_with);
    }
  }

  FuncsById copies_;
};

} // namespace

Pipeline copy_of(const Pipeline &pipeline) {
  const PipelineContents &original = contents_of(pipeline);
  const FuncCopier copier(producers_first(original.outputs), "");
  std::vector<Func> outputs;
  outputs.reserve(original.outputs.size());
  for (const FuncContents *output : original.outputs) {
    outputs.push_back(handle_to(copier.of(*output)));
  }
  Pipeline copy(outputs);
  contents_of(copy).requirements = original.requirements;
  contents_of(copy).externs = original.externs;
  contents_of(copy).options = original.options;
  return copy;
}

FuncsById copy_funcs(const std::vector<FuncContents *> &funcs, FuncsById stand_ins) {
  return FuncCopier(funcs, "", std::move(stand_ins)).copies();
}

bool has_schedule(const FuncContents &func) {
  const FunctionSchedule &schedule = func.schedule;
  return func.compute || func.store || func.hoist || func.role || schedule.memory != MemoryType::Auto ||
         schedule.async || schedule.ring_slots != 0 || std::ranges::any_of(func.definitions, &Definition::is_scheduled);
}

} // namespace ir

Stage &Stage::clone_producers(const std::string &suffix) {
  if (definition_ == &func_->definitions[definition_->index]) {
    ir::user_error(name(), ".clone_producers: this is no specialization. Call it on what specialize() returns.");
  }
  std::unordered_set<const ir::FuncContents *> reached{func_.get()};
  std::vector<ir::FuncContents *> originals = ir::producers_first({func_.get()});
  for (ir::FuncContents *func : std::views::reverse(originals)) {
    for (ir::FuncContents *callee : reached.contains(func) ? callees_of(*func) : std::vector<ir::FuncContents *>()) {
      const ir::FuncContents &read = *resolve_call(*func, callee);
      if (!has_schedule(read) && !read.is_image && read.extern_name.empty()) {
        reached.insert(&read);
      }
    }
  }
  std::erase_if(originals,
                [&](const ir::FuncContents *func) { return func == func_.get() || !reached.contains(func); });
  ir::FuncCopier(originals, suffix).redirect(*definition_, *func_, *func_);
  func_->edits.note();
  return *this;
}

} // namespace sylvite
