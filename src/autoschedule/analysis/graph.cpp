#include "autoschedule/analysis/graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "autoschedule/analysis/accesses.h"
#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"
#include "lang/program/copy_funcs.h"
#include "lang/schedule/races.h"
#include "sylvite/compile_options.h"
#include <bit>

namespace sylvite::ir {

namespace {

using State = FuncNode::State;

/// Past this many reads of one Func, only those of new readers are kept. The compiler would refuse to inline far more.
constexpr size_t most_uses = 4096;
/// Copies multiply along a chain of inlined Funcs. Past the first number the code costs more than a store would, and
/// past the second, more than a slightly larger input.
constexpr double most_cheap_copies = 32, most_copies = 256;
/// What a point costs, beyond computing it, if its consumer keeps it in registers or in shared memory.
constexpr double nearby_operations = 4;

bool is_at(const std::shared_ptr<LevelContents> &level, Level::Kind kind) {
  return level && level->kind == kind;
}

/// A copy, a view, a boundary condition, a constant or a cast that widens: storing it gains nothing.
bool is_free(const Expr &value) {
  if (value.op() == Op::Reference) {
    return std::ranges::none_of(value->operands, [](const Expr &index) { return index->reads_memory; });
  }
  if (value.op() == Op::Select) {
    return !value[0]->reads_memory && is_free(value[1]) && !value[2]->reads_memory;
  }
  const bool widens = value.op() == Op::Cast && value.type().bytes() >= value[0].type().bytes();
  return value.op() == Op::Constant || value.op() == Op::Variable ||
         ((widens || value.op() == Op::Likely || is_gradient_mark(value)) && is_free(value[0]));
}

bool any_node(const FuncContents &func, Op op, Callback<bool(const Expr &)> test) {
  bool found = false;
  for (const Definition &definition : func.definitions) {
    for_each_part(definition,
                  [&](const Expr &part) { found = found || std::ranges::any_of(find_all(part, op), test); });
  }
  return found;
}

bool has_node(const FuncContents &func, Op op) {
  return any_node(func, op, [](const Expr &) { return true; });
}

void put_first(std::vector<int> &order, int dimension) {
  std::ranges::stable_partition(order, [&](int d) { return d == dimension; });
}

void describe(FuncNode &node, const std::vector<Type> &types, int dimensions) {
  node.narrowest_bytes = types[0].bytes();
  for (const Type &type : types) {
    node.bytes += type.bytes();
    node.narrowest_bytes = std::min(node.narrowest_bytes, type.bytes());
  }
  node.order.resize(dimensions);
  std::iota(node.order.begin(), node.order.end(), 0);
}

/// Without the reader's short dimensions that the read ignores, as those are unrolled.
double distinct_iterations(const Read &read) {
  double count = read.reader->iterations;
  for (const Expr &variable : read.reader->vars()) {
    const Span &span = read.reader->spans.at(variable);
    count /= is_short(span) && !moves_with(read.at, variable) ? span.extent() : 1;
  }
  return count;
}

/// How many of a reader's distinct reads each point serves, if the reads lie close together; otherwise 1.
double overlap_of(const StageNode &reader, const std::vector<const Read *> &reads) {
  Point box = reads[0]->at;
  for (const Read *read : reads) {
    for (size_t d = 0; d < box.size(); d++) {
      box[d] = hull(box[d], read->at[d], reader.spans);
    }
  }
  constexpr double widest_window = 256;
  double points = 1, window = reader.domain();
  for (const Coordinate &side : box) {
    points *= side.span(reader.spans).extent();
    window *= side.offset.is_fixed ? side.offset.extent() : widest_window + 1;
  }
  const double count = distinct_iterations(*reads[0]) * static_cast<double>(reads.size());
  return window <= widest_window ? std::max(count / points, 1.0) : 1;
}

/// Whether it is a boundary condition on short rows, which many taps read. Most of their vectors would be gathers.
bool is_mostly_edges(const FuncNode &own) {
  constexpr double longest_row = 512, fewest_taps = 8;
  const Expr &value = own.func->definitions[0].values[0];
  if (own.order.empty() || own.region[own.order[0]].extent() > longest_row ||
      own.reads() < fewest_taps * own.points()) {
    return false;
  }
  return std::ranges::any_of(find_all(value, Op::Likely),
                             [&](const Expr &usual) { return uses_variable(usual, own.vars()[0]); }) &&
         std::ranges::any_of(own.uses, [&](const Read &use) { return !use.at[own.order[0]].as_variable().defined(); });
}

/// An inline reduction lists its Vars as they happen to appear, so the Func that it stands in says how it should lie.
/// Empty unless that reads it at its own Vars.
std::vector<int> order_of_only_caller(const FuncNode &own) {
  if (own.callers.size() != 1 || !own.has_updates() || !own.is_pointwise() || own.callers[0]->has_updates()) {
    return {};
  }
  const FuncNode &caller = *own.callers[0];
  const std::vector<Expr> &variables = own.func->variables;
  for (const Expr &read : reads_in(caller.func->definitions[0])) {
    if (callee_of(read) == own.func && read->operands != variables) {
      return {};
    }
  }
  std::vector<int> order;
  for (const Expr &variable : caller.vars()) {
    if (const auto found = std::ranges::find(variables, variable); found != variables.end()) {
      order.push_back(static_cast<int>(found - variables.begin()));
    }
  }
  return order.size() == variables.size() ? order : std::vector<int>();
}

} // namespace

std::vector<Expr> StageNode::rvars() const {
  std::vector<Expr> all;
  std::ranges::transform(definition->reduction, std::back_inserter(all), &ReductionVariable::variable);
  return all;
}

double StageNode::domain() const {
  double count = 1;
  for (const ReductionVariable &rvar : definition->reduction) {
    count *= spans.at(rvar.variable).extent();
  }
  return count;
}

std::vector<Expr> StageNode::vars() const {
  std::vector<Expr> all;
  for (const int d : owner->order) {
    if (definition->args[d] == owner->func->variables[d]) {
      all.push_back(definition->args[d]);
    }
  }
  return all;
}

double FuncNode::points() const {
  return std::accumulate(region.begin(), region.end(), 1.0,
                         [](double count, const Span &side) { return count * side.extent(); });
}

double FuncNode::operations() const {
  return std::accumulate(stages.begin(), stages.end(), 0.0, [](double count, const StageNode &stage) {
    return count + stage.iterations * stage.operations;
  });
}

double FuncNode::reads() const {
  return std::accumulate(uses.begin(), uses.end(), 0.0,
                         [](double count, const Read &use) { return count + use.reader->iterations; });
}

double FuncNode::evaluations() const {
  return std::accumulate(uses.begin(), uses.end(), 0.0,
                         [](double count, const Read &use) { return count + distinct_iterations(use); });
}

bool FuncNode::is_pointwise() const {
  return std::ranges::all_of(func->definitions, [&](const Definition &each) {
    return each.args == func->variables && each.values.size() == func->types.size();
  });
}

std::vector<Expr> FuncNode::vars() const {
  std::vector<Expr> all;
  std::ranges::transform(order, std::back_inserter(all), [&](int d) { return func->variables[d]; });
  return all;
}

const Span &FuncNode::span_of(const Expr &variable) const {
  return region[std::ranges::find(func->variables, variable) - func->variables.begin()];
}

Graph::Graph(const Pipeline &pipeline, const Machine &machine, const Examples &examples)
    : machine_(machine), estimator_(examples) {
  const PipelineContents &contents = contents_of(pipeline);
  std::ranges::for_each(contents.outputs, [](const FuncContents *func) { check_defined(*func, "it is scheduled"); });
  funcs_ = producers_first(contents.outputs);
  std::unordered_set<uint64_t> loop_owners;
  for (FuncContents *func : funcs_) {
    const int index = static_cast<int>(nodes_.size());
    nodes_[func->id] = std::make_unique<FuncNode>(FuncNode{.func = func, .index = index});
    std::vector levels{func->compute, func->store, func->hoist};
    for (const Definition *definition : all_definitions(*func)) {
      levels.push_back(definition->computed_with);
    }
    for (const auto &level : levels) {
      loop_owners.insert(is_at(level, Level::Kind::Loop) ? level->func_id : 0);
    }
    estimator_.learn_values(*func);
    input_needs_.learn(*func);
  }
  for (const FuncContents *output : contents.outputs) {
    outputs_.push_back(&node(*output));
    outputs_.back()->is_output = true;
  }
  std::ranges::for_each(funcs_, [&](const FuncContents *func) { classify(node(*func), loop_owners); });
  std::ranges::for_each(funcs_, [&](const FuncContents *func) { keep_prefetched_reads(node(*func)); });

  for (const FuncContents *func : std::views::reverse(funcs_)) {
    FuncNode &own = node(*func);
    find_region(own);
    find_order(own);
    add_stages(own);
    for (const Read &use : own.uses) {
      own.copies += use.reader->owner->state == State::Inlined ? use.reader->owner->copies : 1;
    }
    const bool is_skippable = input_needs_.grow_if_fused(own) && machine.is_gpu;
    own.cannot_be_stored = own.state == State::Inlined || (own.state == State::Open && must_be_inlined(own));
    own.is_folded = own.state == State::Open && is_folded_where_read(own);
    if (own.state == State::Open &&
        (own.cannot_be_stored || own.is_folded || (!is_skippable && is_cheap_to_inline(own)))) {
      own.state = State::Inlined;
    }
    own.stays_at_root = own.stays_at_root || (is_skippable && own.state == State::Open);
    pass_on_uses(own);
  }
  for (FuncNode *buffer : buffers_) {
    buffer->region.resize(buffer->order.size());
    for (const Read &use : buffer->uses) {
      for (size_t d = 0; d < use.at.size(); d++) {
        buffer->region[d] = hull(buffer->region[d], use.at[d].span(use.reader->spans));
      }
    }
    pass_on_uses(*buffer);
  }

  const bool has_device_code = contents.options && !contents.options->linked_code.empty();
  const bool is_all_traced =
      machine.target.features_any_of({Target::TraceLoads, Target::TraceStores, Target::TraceRealizations});
  for (FuncContents *func : funcs_) {
    FuncNode &own = node(*func);
    const auto is_call = [](const Expr &call) { return !is_gradient_mark(call); };
    const auto is_impure = [&](const Expr &call) { return is_call(call) && call->payload != 0; };
    const FunctionSchedule &schedule = func->schedule;
    own.has_effects = own.has_effects || any_node(*func, Op::Call, is_impure) || has_node(*func, Op::Print);
    own.needs_host = own.needs_host || is_all_traced || schedule.traces_loads || schedule.traces_stores ||
                     schedule.traces_realizations || (!has_device_code && any_node(*func, Op::Call, is_call)) ||
                     schedule.memory == MemoryType::Stack || schedule.is_host_copy;
    for (FuncNode *caller : own.callers) {
      const bool is_inlined = own.state == State::Inlined;
      caller->needs_host = caller->needs_host || (is_inlined && own.needs_host) || schedule.traces_loads;
      caller->has_effects = caller->has_effects || (is_inlined && own.has_effects);
    }
  }
}

FuncNode &Graph::source_of(const FuncContents &caller, const Expr &read) {
  if (FuncContents *callee = callee_of(read)) {
    return node(*resolve_call(caller, callee));
  }
  std::unique_ptr<FuncNode> &buffer = nodes_[read->entity->id];
  if (!buffer) {
    buffer = std::make_unique<FuncNode>(FuncNode{.index = -1, .state = State::Input});
    buffers_.push_back(buffer.get());
    describe(*buffer, {read.type()}, static_cast<int>(read->operands.size()));
    const auto *embedded = entity_as<EmbeddedBuffer>(read);
    put_first(buffer->order, embedded != nullptr ? dense_dimension(embedded->buffer)
                                                 : dense_dimension(*entity_as<ParameterContents>(read)));
  }
  return *buffer;
}

Point Graph::point_of(const Expr &read, const Spans &spans) {
  Point point;
  for (const Expr &index : read->operands) {
    point.push_back(estimator_.coordinate(index, spans));
  }
  return point;
}

void Graph::classify(FuncNode &own, const std::unordered_set<uint64_t> &loop_owners) {
  FuncContents &func = *own.func;
  describe(own, func.types, func.dimensions);
  const bool is_extern = !func.extern_name.empty();
  const bool is_root = own.is_output || is_at(leader_of(func).compute, Level::Kind::Root) || is_extern;
  bool reads_enclosed = false;
  for (FuncContents *callee : callees_of(func)) {
    FuncNode &source = node(*resolve_call(func, callee));
    source.callers.push_back(&own);
    source.stays_at_root = source.stays_at_root || is_extern;
    source.state = is_extern && source.state == State::Inlined ? State::Settled : source.state;
    reads_enclosed = reads_enclosed || enclosed_.contains(&source);
  }
  const bool is_in_loop = is_at(func.compute, Level::Kind::Loop) || (func.role && !is_root);
  if (is_in_loop || (reads_enclosed && !is_root)) {
    enclosed_.insert(&own);
  }
  const FunctionSchedule &schedule = func.schedule;
  const bool has_say = has_schedule(func) || loop_owners.contains(func.id) || reads_enclosed || schedule.is_memoized ||
                       !schedule.debug_file.empty() || !func.followers.empty();
  const bool keeps_loops = loop_owners.contains(func.id) || reads_enclosed || func.role || !func.followers.empty() ||
                           is_extern || schedule.async || schedule.is_memoized ||
                           schedule.memory == MemoryType::Constant ||
                           std::ranges::all_of(func.definitions, &Definition::is_scheduled);
  own.stays_at_root = is_root && has_say;
  own.state = func.is_image && !own.is_output && !has_say ? State::Input
              : is_root                                   ? (keeps_loops ? State::Settled : State::Open)
              : !has_say                                  ? State::Open
              : is_in_loop                                ? State::Settled
                                                          : State::Inlined;
}

bool Graph::inline_path(const FuncNode &reader, const FuncNode &source,
                        std::unordered_map<const FuncNode *, bool> &known) {
  if (!known.try_emplace(&reader, false).second) {
    return known[&reader];
  }
  for (const Definition &definition : reader.func->definitions) {
    for (const Expr &read : reads_in(definition)) {
      FuncNode &next = source_of(*reader.func, read);
      const bool is_between = &next != &source && &next != &reader && next.func != nullptr && !next.is_output &&
                              !next.stays_at_root && inline_path(next, source, known);
      next.state = is_between && next.state == State::Open ? State::Inlined : next.state;
      known[&reader] = known[&reader] || is_between || &next == &source;
    }
  }
  return known[&reader];
}

/// A prefetch fetches what its own loop reads.
void Graph::keep_prefetched_reads(const FuncNode &own) {
  for (const Definition *definition : all_definitions(*own.func)) {
    for (const Prefetch &prefetch : definition->schedule.prefetches) {
      std::unordered_map<const FuncNode *, bool> known;
      inline_path(own, source_of(*own.func, prefetch.source), known);
    }
  }
}

void Graph::find_region(FuncNode &own) {
  const FuncContents &func = *own.func;
  for (int d = 0; d < func.dimensions; d++) {
    std::optional<Span> span;
    if (own.is_output) {
      span = estimator_.span(*func.output_buffers[0], d);
      span->name = {&func, -1, d};
    }
    for (const Read &use : own.uses) {
      const Span read = use.at[d].span(use.reader->spans);
      span = span && !(span->is_guess && !read.is_guess) ? hull(*span, read) : read;
    }
    const DimensionSchedule &given = func.schedule.dimensions[d];
    if (given.extent.defined() && span) {
      Span bounded = estimator_.span(given.min.defined() ? given.min : Expr(0), given.extent);
      bounded.name = span->name;
      span = bounded.is_guess ? *span : bounded;
    }
    own.region.push_back(span.value_or(Span{.is_fixed = false}));
  }
  own.computed = own.region;
}

void Graph::find_order(FuncNode &own) const {
  const FuncContents &func = *own.func;
  if (func.is_image && own.state == State::Input) {
    put_first(own.order, dense_dimension(*entity_as<ParameterContents>(func.definitions[0].values[0])));
  } else if (own.is_output) {
    put_first(own.order, dense_dimension(*func.output_buffers[0]));
  } else if (own.state != State::Open || own.stays_at_root || func.schedule.storage_order != own.order) {
    own.order = func.schedule.storage_order;
  } else if (const std::vector<int> order = order_of_only_caller(own); !order.empty()) {
    own.order = order;
  } else if (!own.uses.empty() && own.uses[0].reader->rvars().empty() && !own.uses[0].reader->vars().empty()) {
    const Expr dense = own.uses[0].reader->vars()[0];
    // One that barely moves is a table's, whose rows should stay whole.
    const auto moved =
        std::ranges::find_if(own.uses[0].at, [&](const auto &each) { return std::abs(each.slope(dense)) >= 0.25; });
    const bool has_fixed_front = !own.region.empty() && own.region[0].is_fixed && own.region[0].extent() <= 4;
    if (moved != own.uses[0].at.end() && !has_fixed_front && own.is_pointwise() &&
        func.variables[moved - own.uses[0].at.begin()] == dense) {
      put_first(own.order, static_cast<int>(moved - own.uses[0].at.begin()));
    }
  }
}

void Graph::add_stages(FuncNode &own) {
  const FuncContents &func = *own.func;
  if (own.state == State::Input) {
    return;
  }
  for (const Definition &definition : func.definitions) {
    own.stages.push_back({.owner = &own, .definition = &definition, .operations = operations_in(definition)});
  }
  // Later updates first, since an earlier one must compute what they touch.
  for (StageNode &stage : std::views::reverse(own.stages)) {
    const Definition &definition = *stage.definition;
    for (int i = 0; i < std::ssize(definition.reduction); i++) {
      const auto &[variable, min, extent] = definition.reduction[i];
      Span &span = stage.spans[variable] = estimator_.span(min, extent);
      span.name = extent->reads_memory ? ExtentName() : ExtentName{&func, definition.index - 1, i};
    }
    for (int d = 0; d < func.dimensions; d++) {
      if (definition.args[d] == func.variables[d]) {
        stage.spans[func.variables[d]] = own.computed[d];
      }
    }
    for (const auto &[variable, span] : stage.spans) {
      stage.iterations *= span.extent();
    }
    std::vector<Expr> touched = self_reads(func, definition);
    touched.push_back(call_func(nullptr, func, definition.args, 0));
    for (const Expr &access : definition.index > 0 ? touched : std::vector<Expr>()) {
      const Point point = point_of(access, stage.spans);
      for (size_t d = 0; d < point.size(); d++) {
        own.computed[d] = hull(own.computed[d], point[d].span(stage.spans));
      }
    }
  }
}

bool Graph::must_be_inlined(const FuncNode &own) {
  if (own.is_output || own.stays_at_root) {
    return false;
  }
  const FuncContents &func = *own.func;
  const auto has_effects = [](const Expr &value) { return value->has_effects; };
  const bool means_otherwise_when_stored =
      !own.has_updates() &&
      (has_node(func, Op::Undefined) || std::ranges::any_of(func.definitions[0].values, has_effects));
  return (own.copies <= most_copies && input_needs_.grow_if_stored(own)) ||
         !std::ranges::all_of(own.region, &Span::is_bounded) || means_otherwise_when_stored ||
         (!own.has_updates() && estimator_.bounds_an_index(func));
}

bool Graph::is_cheap_to_inline(const FuncNode &own) const {
  if (own.is_output || own.stays_at_root) {
    return false;
  }
  const double points = own.points();
  if (own.has_updates()) {
    return own.is_pointwise() && own.reads() < points / 2 && own.copies <= most_cheap_copies;
  }
  if (std::ranges::all_of(own.func->definitions[0].values, is_free)) {
    return machine_.is_gpu || !is_mostly_edges(own);
  }
  if (own.copies > most_cheap_copies) {
    return false;
  }
  std::map<const StageNode *, std::vector<const Read *>> by_reader;
  std::ranges::for_each(own.uses, [&](const Read &use) { by_reader[use.reader].push_back(&use); });
  double overlap = 1;
  for (const auto &[reader, reads] : by_reader) {
    overlap = std::max(overlap, overlap_of(*reader, reads));
  }
  const double operations = own.stages[0].operations;
  // A task on the host keeps its producers in the cache.
  const double storing = machine_.is_gpu ? machine_.traffic(own.bytes) : 2 * nearby_operations;
  // Each read of a stored Func is a load too.
  return own.reads() <= points ||
         ((overlap - 1) * (operations - load_operations) < nearby_operations && overlap < 3 &&
          own.evaluations() * (operations - load_operations) < points * (operations + storing));
}

/// A filter's taps that are made of constants or Params have constant indices, once a thread unrolls the filter.
bool Graph::is_folded_where_read(const FuncNode &own) {
  const auto is_unrolled = [&](const Read &use) {
    StageNode reader = *use.reader;
    for (const Expr &read : reads_in(*reader.definition)) {
      reader.reads.push_back({&reader, nullptr, point_of(read, reader.spans)});
    }
    return !reader.rvars().empty() && has_small_domain(reader) && reader.owner->is_pointwise() &&
           std::ranges::all_of(use.at, [](const Coordinate &index) {
             return index.is_affine && index.offset.is_fixed &&
                    std::ranges::none_of(index.steps, is_pure_variable, &Coordinate::Step::variable);
           });
  };
  return machine_.is_gpu && !own.is_output && !own.stays_at_root && !own.has_updates() &&
         reads_in(own.func->definitions[0]).empty() && std::ranges::all_of(own.uses, is_unrolled);
}

bool Graph::inline_after_all(FuncNode &own) const {
  if (own.is_output || own.stays_at_root || own.has_updates() || own.needs_host) {
    return false;
  }
  const double reads = own.evaluations(), points = own.points(), operations = own.stages[0].operations;
  // It would leave a larger producer at root, which it could otherwise take in.
  const auto is_larger_and_own = [&](const Read &read) {
    const FuncNode &source = *read.source;
    return source.state == State::Open && source.callers.size() == 1 && !source.has_updates() &&
           source.points() * source.bytes > 1.5 * points * own.bytes;
  };
  // Code grows with each distinct read, however few its iterations.
  constexpr double most_operations = 400;
  if (reads * (operations - load_operations) >= points * operations + machine_.round_trip(points * own.bytes) ||
      static_cast<double>(own.uses.size()) * operations > most_operations ||
      std::ranges::any_of(own.stages[0].reads, is_larger_and_own) ||
      std::ranges::any_of(own.uses, [](const Read &use) { return use.reader->owner->state == State::Inlined; })) {
    return false;
  }
  own.state = State::Inlined;
  return true;
}

void Graph::pass_on_uses(FuncNode &own) {
  const bool is_substituted = own.state == State::Inlined && !own.has_updates();
  // Away from the edges, a boundary condition or a view is just its load.
  const auto is_view = [](const Expr &value) { return value.op() != Op::Cast && is_free(value); };
  const bool adds_work = is_substituted && !std::ranges::all_of(own.func->definitions[0].values, is_view);
  for (const Read &use : own.uses) {
    if (is_substituted) {
      use.reader->operations += adds_work ? (own.is_folded ? 0 : own.stages[0].operations) - load_operations : 0;
    } else {
      use.reader->reads.push_back(use);
    }
  }
  for (StageNode &stage : own.stages) {
    for (const Expr &read : reads_in(*stage.definition)) {
      if (callee_of(read) == own.func) {
        continue;
      }
      FuncNode &source = source_of(*own.func, read);
      const Point point = point_of(read, stage.spans);
      if (!is_substituted) {
        add_use({&stage, &source, point});
      }
      for (size_t i = 0; is_substituted && i < own.uses.size(); i++) {
        ExprMap<Coordinate> values;
        for (int d = 0; d < own.func->dimensions; d++) {
          values[own.func->variables[d]] = own.uses[i].at[d];
        }
        Read use{own.uses[i].reader, &source, point};
        std::ranges::for_each(use.at, [&](Coordinate &index) { index = compose(index, values, {}); });
        add_use(std::move(use));
      }
    }
  }
}

void Graph::add_use(Read use) {
  uint64_t key = hash_of({std::bit_cast<uintptr_t>(use.reader), std::bit_cast<uintptr_t>(use.source)});
  const bool is_new_reader = known_uses_.insert(key).second;
  std::ranges::for_each(use.at, [&](const Coordinate &index) { key = hash_of({key, index.hash()}); });
  if (known_uses_.insert(key).second ? use.source->uses.size() < most_uses || is_new_reader : is_new_reader) {
    use.source->uses.push_back(std::move(use));
  }
}

} // namespace sylvite::ir
