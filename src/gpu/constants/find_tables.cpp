#include "gpu/constants/find_tables.h"

#include <algorithm>
#include <set>

#include "gpu/layout/index_program.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/func_arrays.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

/// Which values may differ between the threads of a warp.
class WarpVariation {
public:
  explicit WarpVariation(const Launch &launch) {
    for (size_t axis = 0; axis < 3; axis++) {
      ids_[axis] = launch.threads[axis].variable;
      extents_[axis] = as_int(launch.threads[axis].extent).value_or(0);
    }
    int64_t inner = 1;
    for (size_t axis = 0; axis < 3; axis++) {
      // A warp is 32 threads in a row, x first.
      bool is_between_warps = inner != 0 && inner % warp_size == 0;
      if (ids_[axis].defined()) {
        known_[ids_[axis]] = extents_[axis] != 1 && !is_between_warps;
      }
      inner = is_between_warps ? inner : inner * std::min<int64_t>(extents_[axis], 2048);
    }
  }

  void define(const Expr &variable, const Expr &value) { known_[variable] = varies(value); }

  bool varies(const Expr &e) {
    if (e->operands.empty() || known_.contains(e)) {
      return known_.contains(e) && known_.at(e);
    }
    bool is_private =
        e.op() == Op::Load && (e.array()->memory == MemoryType::Register || e.array()->memory == MemoryType::Stack);
    bool result = is_private || std::ranges::any_of(e->operands, [&](const Expr &part) { return varies(part); });
    bool may_round_away = e.op() == Op::Div || e.op() == Op::ShiftRight || e.type().is_bool();
    return known_[e] = result && !(may_round_away && is_constant_in_each_warp(e));
  }

private:
  bool is_constant_in_each_warp(const Expr &e) const {
    auto is_known = [](int64_t extent) { return extent >= 1 && extent <= 1024; };
    bool has_shape = std::ranges::all_of(extents_, is_known) && extents_[0] * extents_[1] * extents_[2] <= 1024;
    std::optional<IndexProgram> program =
        has_shape && !e->reads_memory && e->depth < 16 ? IndexProgram::compile(e, ids_) : std::nullopt;
    int64_t thread = 0, first = 0;
    return program && for_each_point(extents_, [&](std::span<const int64_t> ids) {
             int64_t value = (*program)(ids);
             first = thread++ % warp_size == 0 ? value : first;
             return value == first;
           });
  }

  std::array<Expr, 3> ids_;
  std::array<int64_t, 3> extents_{};
  ExprMap<bool> known_;
};

/// How one kernel touches the Arrays in global memory.
class KernelAccesses {
public:
  struct Access {
    ArrayRef array;
    bool is_written = false, is_copied = false, diverges = false;
    int alignment = 1;
  };

  explicit KernelAccesses(const Launch &launch) : warp_(launch) {
    for (const TensorMap &map : launch.tensor_maps) {
      Access &access = of(map.base);
      (map.is_written ? access.is_written : access.is_copied) = true;
    }
    walk(launch.body);
  }

  const std::vector<Access> &all() const { return accesses_; }

private:
  Access &of(const Expr &access) {
    auto [place, is_new] = places_.try_emplace(access->entity->id, accesses_.size());
    return is_new ? accesses_.emplace_back(Access{access.array()}) : accesses_[place->second];
  }

  void walk(const Stmt &s) {
    if (const auto *store = s.as<Store>()) {
      of(store->target).is_written = true;
    } else if (const auto *copy = s.as<AsyncCopy>()) {
      of(copy->source).is_copied = true;
    } else if (const auto *let = s.as<Let>(); let != nullptr && let->value.defined()) {
      warp_.define(let->variable, let->value);
    }
    for_each_child(s, [&](const Stmt &child) { walk(child); }, [&](const Expr &e) { walk(e); });
  }

  void walk(const Expr &e) {
    if (!(contains_op(e, Op::Load) || contains_op(e, Op::Address)) || !seen_.insert(e).second) {
      return;
    }
    for (const Expr &operand : e->operands) {
      walk(operand);
    }
    if (e.op() == Op::Address) {
      Access &access = of(e);
      // Whoever gets an address may write through it.
      (access.array->role == Array::Role::Input || access.is_copied ? access.is_copied : access.is_written) = true;
    } else if (e.op() == Op::Load && e.array()->memory == MemoryType::Global) {
      Access &access = of(e);
      int promised = static_cast<int>(std::min<uint64_t>(e->payload & -e->payload, widest_access_bytes));
      access.alignment = std::max({access.alignment, promised, e.type().bytes()});
      access.diverges = access.diverges || warp_.varies(e[0]);
    }
  }

  WarpVariation warp_;
  ExprSet seen_;
  std::vector<Access> accesses_;
  std::unordered_map<uint64_t, size_t> places_;
};

class TableFinder {
public:
  explicit TableFinder(Module &module) : module_(module) {}

  std::vector<Table> find() {
    std::vector<Analyzer::Scope> scopes;
    for (const auto &[variable, min, max, source] : module_.program.scalars) {
      if (variable.type() == Int(32) && (min.defined() || max.defined())) {
        scopes.push_back(analyzer_.bind(variable, {min, max}));
      }
    }
    for (const BufferArgument &buffer : module_.program.buffers) {
      if (buffer.array->role == Array::Role::Input) {
        declare_input(buffer);
      }
    }
    if (module_.body.defined()) {
      walk(module_.body);
    }
    while (!scopes.empty()) {
      scopes.pop_back();
    }
    std::vector<Table> tables;
    tables.reserve(read_.size());
    for (size_t index : read_) {
      tables.push_back(declared_[index]);
    }
    for (const Table &table : declared_) {
      // A Func has an Array for each place that stores it, and for each element.
      auto is_it = [&](const Table &other) {
        const Array &a = *other.array, &b = *table.array;
        return a.id == b.id || (function_of(a) >= 0 && function_of(a) == function_of(b) && a.name == b.name);
      };
      if (table.request.memory == MemoryType::Constant && std::ranges::none_of(tables, is_it)) {
        module_.warnings.push_back(table.array->name +
                                   " is stored in Constant, but no GPU kernel reads it from there.");
      }
    }
    return tables;
  }

private:
  Table &declare(const ArrayRef &array) {
    places_[array->id] = declared_.size();
    Table &table = declared_.emplace_back();
    table.array = array;
    table.pipeline = module_.program.name;
    return table;
  }

  void declare_input(const BufferArgument &buffer) {
    Table &table = declare(buffer.array);
    table.request = buffer.table;
    table.known = buffer.known;
    if (buffer.known != nullptr) {
      table.bytes = buffer.known->size_in_bytes();
      table.starts_at_origin = buffer.known->begin_offset() == 0;
      return;
    }
    double elements = 1; // Which cannot wrap.
    for (const BufferArgument::Dimension &dimension : buffer.shape) {
      ConstantRange extent = analyzer_.range(dimension.extent), stride = analyzer_.range(dimension.stride);
      auto steps = static_cast<double>(extent.max.value_or(INT32_MAX) - 1);
      if (steps > 0) {
        int64_t least = stride.min.value_or(INT32_MIN);
        elements += steps * static_cast<double>(std::max(-least, stride.max.value_or(INT32_MAX)));
        table.starts_at_origin = table.starts_at_origin && least >= 0;
      }
    }
    table.bytes = bounded(elements * buffer.array->type.bytes());
    if (int64_t most = std::min<int64_t>(buffer.table.max_bytes, INT32_MAX); most > 0) {
      table.bytes = std::min(table.bytes.value_or(most), most);
    }
  }

  /// A bound that comes from the range of an int32 says nothing.
  static std::optional<int64_t> bounded(double bytes) {
    return bytes < 0x1p30 ? std::optional(static_cast<int64_t>(std::max(bytes, 0.))) : std::nullopt;
  }

  void declare_temporary(const Allocate &allocate) {
    std::optional<int64_t> count = analyzer_.range(element_count(allocate.layout)).max;
    std::optional<int64_t> bytes =
        count ? bounded(static_cast<double>(*count) * allocate.array->type.bytes()) : std::nullopt;
    // Unrolling and partitioning repeat an allocation.
    if (auto place = places_.find(allocate.array->id); place != places_.end()) {
      std::optional<int64_t> &most = declared_[place->second].bytes;
      most = most && bytes ? std::max(most, bytes) : std::nullopt;
      return;
    }
    Table &table = declare(allocate.array);
    table.bytes = bytes;
    if (const int function = function_of(*allocate.array); function >= 0) {
      table.request.memory = module_.program.functions[function].schedule.memory;
    }
  }

  void walk(const Stmt &s) {
    if (const auto *launch = s.as<Launch>()) {
      note_kernel(*launch);
      return;
    }
    if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->array->memory == MemoryType::Global) {
      declare_temporary(*allocate);
    }
    Analyzer::Scope known = analyzer_.enter(s);
    for_each_child(s, [&](const Stmt &child) { walk(child); });
  }

  void note_kernel(const Launch &launch) {
    const KernelAccesses accesses(launch);
    for (const KernelAccesses::Access &access : accesses.all()) {
      auto place = places_.find(access.array->id);
      if (place == places_.end() || access.is_written) {
        continue;
      }
      Table &table = declared_[place->second];
      read_.insert(place->second);
      table.alignment = std::max(table.alignment, access.alignment);
      if (access.diverges && table.divergent_stage.empty()) {
        table.divergent_stage = launch.name;
      }
      if (access.is_copied) {
        table.obstacle = concat("the kernel of ", launch.name, " copies it asynchronously, which reads global memory");
      }
    }
  }

  Module &module_;
  Analyzer analyzer_;
  std::vector<Table> declared_;
  std::unordered_map<uint64_t, size_t> places_;
  std::set<size_t> read_;
};

} // namespace

std::vector<Table> find_tables(Module &module) {
  return TableFinder(module).find();
}

} // namespace sylvite::ir
