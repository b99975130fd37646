#include "compile/cache/key.h"

#include <algorithm>

#include "codegen/common/names.h"
#include "compile/cache/encoder.h"
#include "compile/quiet_call.h"
#include "gpu/constants/known_buffers.h"
#include "lower/loops/constant_extent.h"
#include "sylvite/compile_options.h"

namespace sylvite::ir {

namespace {

SYLVITE_FIELDS(CompileRequest, programs, target, options, rules, profile)
SYLVITE_FIELDS(Program, name, symbols, functions, scalars, buffers, requirements, traced_inputs, is_traced, options)
SYLVITE_FIELDS(Function, name, variables, arrays, stages, schedule, is_output, is_extern, trace_tags, leader, role)
SYLVITE_FIELDS(Stage, args, values, reduction, predicate, schedule, specializations, online)
SYLVITE_FIELDS(OnlineParts, repair, finish, support)
SYLVITE_FIELDS(ReductionVariable, variable, min, extent)
SYLVITE_FIELDS(Specialization, condition, stage, failure)
SYLVITE_FIELDS(ScalarArgument, variable, min, max, source)
SYLVITE_FIELDS(BufferArgument, array, passed, shape, alignment, table, known)
SYLVITE_FIELDS(BufferArgument::Dimension, min, extent, stride)
SYLVITE_FIELDS(TableRequest, memory, is_immutable, max_bytes)
SYLVITE_FIELDS(Requirement, condition, message)
SYLVITE_FIELDS(Fingerprint, high, low)

SYLVITE_FIELDS(StageSchedule, splits, loops, atomic, allow_race_conditions, copy, copy_loops, matmul_loops, precision,
               overlaps, online_loop, lanes_span_warps, stays_on_host, blocks_per_sm, max_registers, is_persistent,
               prefetches, shared_loops)
SYLVITE_FIELDS(Split, kind, whole, outer, inner, factor, tail, reverses)
SYLVITE_FIELDS(Loop, name, kind, is_reduction, partition)
SYLVITE_FIELDS(CopyRequest, requested, engine, bytes, realigns)
SYLVITE_FIELDS(Prefetch, source, at, from, offset)
SYLVITE_FIELDS(SharedLoops, function, stage, loop, alignment, alignments)
SYLVITE_FIELDS(FunctionSchedule, compute, store, hoist, memory, dimensions, storage_order, ring_slots, async,
               is_host_copy, traces_loads, traces_stores, traces_realizations, is_extern_on_device, is_memoized,
               eviction_key, debug_file)
SYLVITE_FIELDS(Level, kind, function, stage, loop)
SYLVITE_FIELDS(DimensionSchedule, min, extent, modulus, remainder, storage_alignment, storage_extent, fold_factor,
               storage_padding, folds_forward)

SYLVITE_FIELDS(CompileOptions, placement, linked_code, fail_on_spill)
SYLVITE_FIELDS(SourcedRule, rule, source)
SYLVITE_FIELDS(PlacementRule, pattern, memory)

class KeyEncoder : public Encoder<KeyEncoder> {
public:
  using Encoder::put;

  void put(const std::string &name) { put_bytes(stable_name_(name)); }
  void put(const Target &target) { put_bytes(target.to_string()); }
  void put(Type type) { (*this)(type.code(), type.bits(), type.lanes()); }
  void put(Symbols symbols) { put(symbols.next_id()); }
  void put(const ArrayRef &array) { put_entity(*array); }

  /// A fingerprint covers all of an expression but what its entities are, beyond their ids.
  void put(const Expr &root) {
    (*this)(root.defined() ? root->fingerprint : Fingerprint());
    for (std::vector<Expr> pending(root.defined() ? 1 : 0, root); !pending.empty();) {
      const Expr e = std::move(pending.back());
      pending.pop_back();
      if (e->entity_mask == 0 || !seen_.insert(e).second) {
        continue;
      }
      if (e->entity) {
        put_entity(*e->entity);
        // These go into the PTX as they are.
        const bool is_literal = e.op() == Op::String || e.op() == Op::Call;
        needs_numbers_ = needs_numbers_ || (is_literal && has_generated_name(e->entity->name));
      }
      pending.insert(pending.end(), e->operands.begin(), e->operands.end());
    }
  }

  /// Code never holds a buffer's contents or address. See `put_likenesses` for what else it learns of them.
  void put(const sylvite_buffer_t *known) {
    put(known != nullptr);
    if (known != nullptr) {
      (*this)(Type(known->type), known->size_in_bytes(), known->begin_offset());
      known_.push_back(known);
    }
  }

  void put(const std::shared_ptr<const CompileOptions> &options) { put(options ? *options : CompileOptions()); }

  void put(const Placement &placement) {
    const auto &[strategy, profile, choose, rules, files, count_reads] = placement;
    // The request has the rules, with those of the files.
    (*this)(strategy, profile, count_reads);
    needs_numbers_ = needs_numbers_ || !profile.empty(); // It has numbers of its own.
    is_opaque_ = is_opaque_ || choose != nullptr;
    may_fill_bank_ = may_fill_bank_ || strategy != PlacementStrategy::Explicit;
  }

  void put(const DeviceCode &code) {
    using enum DeviceCode::Kind;
    (*this)(code.kind(), code.name(), digest_of(code.bytes()));
    asks_driver_ = asks_driver_ || code.kind() == Fatbin || code.kind() == Object || code.kind() == Library;
  }

  void put(const CodeOptions &options) {
    // The last two are filled in later, from the rest of the request.
    const auto &[entry_symbol, make_object, make_bitcode, bank, linked_code] = options;
    (*this)(entry_symbol, make_object, make_bitcode);
  }

  std::optional<CacheKey> finish(const CompileRequest &request) {
    if (is_opaque_) {
      return std::nullopt;
    }
    if (request.target.has_feature(Target::CUDA)) {
      put_likenesses(request);
      if (asks_driver_ && request.options.make_object) {
        const sylvite_device_info_t device = present_device().value_or(sylvite_device_info_t());
        (*this)(device.compute_capability, device.is_simulated);
      }
    }
    // A pattern may match one number and not another.
    if (needs_numbers_ || !request.rules.empty()) {
      for (const std::string &name : stable_name_.originals()) {
        put_bytes(name);
      }
    }
    return CacheKey{digest_of(bytes), stable_name_.originals()};
  }

private:
  void put_entity(const Entity &entity) {
    const auto &[name, id] = entity;
    const auto *array = dynamic_cast<const Array *>(&entity);
    (*this)(name, id, array != nullptr);
    if (array != nullptr) {
      (*this)(array->type, array->role, array->memory);
    }
  }

  /// Which known buffers can be stored once. Comparing contents may wait for the GPU, so that is done only if it
  /// counts.
  void put_likenesses(const CompileRequest &request) {
    const auto asks_for_bank = [](const Program &program) {
      return std::ranges::any_of(
          program.buffers, [](const BufferArgument &buffer) { return buffer.table.memory == MemoryType::Constant; });
    };
    const bool compares =
        may_fill_bank_ || !request.rules.empty() || std::ranges::any_of(request.programs, asks_for_bank);
    for (auto buffer = known_.begin(); buffer != known_.end(); ++buffer) {
      const auto first_like = [&](auto are_alike) {
        return std::find_if(known_.begin(), buffer, [&](const auto *other) { return are_alike(*other, **buffer); }) -
               known_.begin();
      };
      (*this)(first_like(are_one_buffer), compares ? first_like(have_equal_contents) : 0);
    }
  }

  StableNames stable_name_;
  ExprSet seen_;
  std::vector<const sylvite_buffer_t *> known_;
  bool is_opaque_ = false, needs_numbers_ = false, may_fill_bank_ = false, asks_driver_ = false;
};

} // namespace

std::optional<CacheKey> cache_key(const CompileRequest &request) {
  KeyEncoder encoder;
  encoder(request, permits_failed_unroll());
  return encoder.finish(request);
}

} // namespace sylvite::ir
