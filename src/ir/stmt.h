// Immutable statements. A statement evaluates its expressions when it runs, so a load is never reused across a write.
// A variable or an Array may be bound again beside an earlier binding, as unrolling does, but never inside one.
#pragma once

#include <array>
#include <optional>

#include "ir/expr.h"

namespace sylvite::ir {

enum class StmtKind : uint8_t {
  Block,
  Let,
  For,
  If,
  Store,
  Allocate,
  Realize,
  Produce,
  TileMatmul,
  Assert,
  Evaluate,
  Launch,
  Barrier,
  AsyncCopy,
  Commit,
  Wait,
  RingStep,
  Instruction,
};

/// An undefined Stmt does nothing. Any child statement may be undefined.
class Stmt {
public:
  Stmt() = default;
  template <class T>
    requires requires { T::stmt_kind; }
  Stmt(T node) : node_(std::make_shared<const T>(std::move(node))), kind_(T::stmt_kind) {}

  bool defined() const { return node_ != nullptr; }
  StmtKind kind() const { return kind_; }
  bool same_as(const Stmt &other) const { return node_ == other.node_; }

  template <class T>
  const T *as() const {
    return kind_ == T::stmt_kind ? static_cast<const T *>(node_.get()) : nullptr;
  }

private:
  std::shared_ptr<const void> node_;
  StmtKind kind_ = StmtKind::Block;
};

/// Build one with `block`.
struct Block {
  static constexpr StmtKind stmt_kind = StmtKind::Block;
  std::vector<Stmt> stmts;
};

/// Runs `stmts` in order. Splices in nested Blocks, drops what is undefined, and does not wrap a lone statement.
Stmt block(std::vector<Stmt> stmts);

/// Evaluates `value` once, before the body.
struct Let {
  static constexpr StmtKind stmt_kind = StmtKind::Let;
  Expr variable, value;
  Stmt body;
};

enum class LoopKind : uint8_t { Serial, Parallel, Unrolled, Vectorized, GPUBlock, GPUThread, GPULane, GPUWarpgroup };

/// Runs for variable = 0, 1, ... extent - 1, so not at all if the extent is below 1.
struct For {
  static constexpr StmtKind stmt_kind = StmtKind::For;
  Expr variable, extent;
  LoopKind kind = LoopKind::Serial;
  Stmt body;
  Partition partition = Partition::Auto;
};

struct If {
  static constexpr StmtKind stmt_kind = StmtKind::If;
  Expr condition;
  Stmt then_case;
  Stmt else_case = {};
};

struct Store {
  static constexpr StmtKind stmt_kind = StmtKind::Store;
  /// The Load that would read the value back. It gives the indices, the predicate and the alignment.
  Expr target;
  Expr value;
  /// Whether evaluating the value, in which `target` stands for the old one, and storing it are one atomic step.
  bool atomic = false;
};

/// How the indices of an Array, which start at 0, map to memory.
struct Layout {
  struct Dimension {
    /// The stride is in elements.
    Expr extent, stride;
  };
  std::vector<Dimension> dimensions;
  /// Of the element at index 0, in bytes.
  int alignment = 1;
  /// If not 0, the dense dimension is cut into panels of this many bytes, each holding all the rows, and the 16-byte
  /// pieces of a row are permuted by XOR with the row's number. The tensor cores and TMA know this arrangement.
  int swizzle_bytes = 0;
  /// How many rows that is, over all the other dimensions but those that count copies of the Array.
  int panel_rows = 0;
};

/// The number of elements that a Temporary with this layout takes, as an int64.
Expr element_count(const Layout &layout);

struct Distribution;

struct Allocate {
  static constexpr StmtKind stmt_kind = StmtKind::Allocate;
  ArrayRef array;
  Layout layout;
  Stmt body;
  /// For shared memory, once packed: the place in the block's dynamic shared memory, in bytes.
  Expr offset = {};
  /// From `ring_buffer`, or 0. The ring pass adds a last dimension for the slots.
  int ring_slots = 0;
  /// Whether each warpgroup has a copy of its own, along the last dimension before a ring's.
  bool is_per_warpgroup = false;
  /// In a kernel, whether one thread computes and reads all of it.
  bool is_thread_private = false;
  /// From `async()`: it is filled by threads of its own, which run ahead of its readers.
  bool is_async = false;
  /// Whether the lanes of a warp may read each other's registers, as they may after gpu_lanes or tile_matmul.
  bool is_shared_by_lanes = false;
  /// For shared memory, once packed: its size, if that is constant. The others lie after all that have one, and two of
  /// them overlap only if they have the same offset.
  std::optional<int64_t> packed_bytes = std::nullopt;
  /// For Register storage that is not one thread's own: who holds each element.
  std::shared_ptr<const Distribution> distribution = nullptr;
  /// On the host, a uint64: unless it is 0, the Array is the device memory at this address, and nothing is allocated.
  Expr borrowed = {};
};

/// Marks a Func's store level, at or inside its Allocate, until `size_storage` has turned coordinates into indices.
struct Realize {
  static constexpr StmtKind stmt_kind = StmtKind::Realize;
  std::vector<ArrayRef> arrays;
  /// The index in Program::functions.
  int function = 0;
  Stmt body;
  /// Until `fold_storage` has run: what each coordinate is stored modulo, if anything.
  std::vector<Expr> folds = {};
};

/// What `gpu_copy` asked for.
struct CopyRequest {
  bool requested = false;
  CopyEngine engine = CopyEngine::Threads;
  /// Moved by one thread at a time; 0 for the most that the copy allows.
  int bytes = 0;
  /// From `gpu_realign`.
  bool realigns = false;
};

/// The threads that work on a statement together.
struct Team {
  /// The thread's number among them.
  Expr thread;
  /// 0 if it is not constant.
  int size = 0;
};

/// The three loops of an update that `tile_matmul` gives to the tensor cores.
struct TileMatmul {
  static constexpr StmtKind stmt_kind = StmtKind::TileMatmul;
  /// Of the stage.
  std::string name;
  /// The loops' variables. A loop of one iteration may be gone from the body.
  Expr k, x, y;
  MatmulPrecision precision = MatmulPrecision::Exact;
  Stmt body;
  /// From `gpu_overlap`.
  bool overlaps = false;
};

/// Marks the loop nest of one stage of a Func, or the inner part that a request takes over. It has no effect of its
/// own.
struct Produce {
  static constexpr StmtKind stmt_kind = StmtKind::Produce;
  /// As the schedule would say it: `f` or `f.update(0)`.
  std::string name;
  std::vector<ArrayRef> arrays;
  Stmt body;
  CopyRequest copy = {};
  /// 0 unless the schedule set it.
  int blocks_per_sm = 0;
  bool is_update = false;
  /// Who shares out the loops of a copy. Thread fusion fills it in.
  Team team = {};
  /// 0 unless the schedule set it.
  int max_registers = 0;
  /// On the host, from `async()`: it holds all the stages of a Func that is a task of its own.
  bool is_task = false;
  /// The variable of the loop in which that task may be one iteration ahead of its readers, if there is one.
  Expr leads_loop = {};
  /// From `gpu_persistent`.
  bool is_persistent = false;
  /// From `gpu_overlap`, on the products themselves.
  bool overlaps = false;
};

/// Fails the call with `code` unless the condition holds. Only the host runs these.
struct Assert {
  static constexpr StmtKind stmt_kind = StmtKind::Assert;
  Expr condition;
  int code = 0;
  /// Strings and numbers, printed one after another.
  std::vector<Expr> message;
};

struct Evaluate {
  static constexpr StmtKind stmt_kind = StmtKind::Evaluate;
  Expr value;
};

/// Describes a global Array to the TMA engine. The host builds it for each launch.
struct TensorMap {
  /// What the kernel calls it: a handle.
  Expr variable;
  /// The Address of coordinate 0.
  Expr base;
  /// Innermost first, in elements. Outside the extents, loads give zero and stores do nothing.
  std::vector<Expr> extents, strides;
  std::vector<int> box;
  int swizzle_bytes = 0;
  bool is_written = false;
};

/// A GPU kernel and its launch. Every thread runs the body. Its free variables and Arrays are the kernel's parameters.
struct Launch {
  static constexpr StmtKind stmt_kind = StmtKind::Launch;
  struct Axis {
    /// The host evaluates the extent.
    Expr variable, extent;
  };
  /// Of the stage that owns the block loops.
  std::string name;
  /// x, y and z.
  std::array<Axis, 3> blocks, threads;
  Stmt body;
  /// Runs on the host just before the launch. An Address in it is a device address.
  Stmt checks = {};
  Expr shared_bytes = 0;
  /// The Funcs behind the block's threads and shared bytes, for the error when the device has too few.
  std::string resource_summary = {};
  /// The occupancy to compile for; 0 leaves it to the driver.
  int blocks_per_sm = 0;
  std::vector<TensorMap> tensor_maps = {};
  /// Of a thread; 0 leaves it to the driver.
  int max_registers = 0;
  /// From `gpu_persistent`.
  bool is_persistent = false;
};

/// Waits for a group of threads, and orders their accesses to shared and global memory.
struct Barrier {
  static constexpr StmtKind stmt_kind = StmtKind::Barrier;
  /// The hardware's barrier number, and how many threads meet there; 0 is the whole block.
  Expr number = 0;
  int threads = 0;
  /// Whether the producer of an `async()` Func meets the block's other threads here.
  bool includes_producer = false;
  /// Whether it proved needless. Until `bind_mbarriers` it still marks where one thread loop ends and the next begins.
  bool is_elided = false;
};

/// One `cp.async`: starts copying 4, 8 or 16 bytes from a global Address to a shared one.
struct AsyncCopy {
  static constexpr StmtKind stmt_kind = StmtKind::AsyncCopy;
  Expr destination, source;
  int bytes = 0;
  /// How many of the bytes are read. The rest are filled with zeros.
  Expr source_bytes;
};

/// Hardware that works apart from the thread that started it, on groups of operations that complete in order.
enum class AsyncQueue : uint8_t {
  /// `cp.async`.
  Copy,
  /// `wgmma`.
  Matrix,
  /// TMA stores. A Wait ends their reads of shared memory.
  TileStore,
  /// TMA loads. They have no groups: an AwaitFill ends those of one slot.
  TileLoad,
};

/// Closes the thread's current group, even an empty one.
struct Commit {
  static constexpr StmtKind stmt_kind = StmtKind::Commit;
  AsyncQueue queue = AsyncQueue::Copy;
};

/// Waits for all of the thread's groups but the newest `pending`.
struct Wait {
  static constexpr StmtKind stmt_kind = StmtKind::Wait;
  AsyncQueue queue = AsyncQueue::Copy;
  int pending = 0;
  /// For TMA stores: whether their writes to global memory end too.
  bool ends_writes = false;
  /// For wgmma: the Register Arrays that hold their finished sums from here on.
  std::vector<ArrayRef> registers = {};
  /// The Register Arrays that the threads compute while the products run. That work must stay before the wait.
  std::vector<ArrayRef> overlapped = {};
};

/// Tells the hazard analysis that a ring moves on by one slot here. It emits no code.
struct RingStep {
  static constexpr StmtKind stmt_kind = StmtKind::RingStep;
  ArrayRef array;
  /// The number of the step that ends.
  Expr step;
  /// If so, this stands after the ring's loops instead, and the next run of them starts again from slot 0.
  bool is_end = false;
};

/// One GPU instruction, or a few that belong together, with all that it reads and writes. gpu/instructions.h makes
/// them.
struct Instruction {
  static constexpr StmtKind stmt_kind = StmtKind::Instruction;
  /// What the passes tell apart. Those from AwaitFill on order other statements' accesses.
  enum class Kind : uint8_t {
    Other,
    MatrixFence,
    ClaimTile,
    LeaveLoop,
    BeginFill,
    TileLoad,
    AwaitFill,
    ReleaseSlot,
    SharedFence,
    GlobalFence
  };
  enum class Role : uint8_t {
    Value,
    /// An Address in a tile that threads read or write together, or the Load of a register.
    Read,
    Written,
    /// The Load of a register that is read and then written.
    Updated,
  };
  struct Operand {
    Expr value;
    Role role = Role::Value;
  };

  /// PTX, in which `$3` is operand 3. Written and updated registers come first. Empty while a pass has yet to fill it
  /// in.
  std::string text;
  std::vector<Operand> operands;
  Kind kind = Kind::Other;
  /// The queue whose Wait ends its accesses. Without one they are over when it is.
  std::optional<AsyncQueue> queue = std::nullopt;
  /// Whether PTX that has it runs on the target's generation alone.
  bool is_for_one_generation = false;
};

inline bool is_thread_loop(LoopKind kind) {
  return kind >= LoopKind::GPUThread;
}
inline bool is_gpu_loop(LoopKind kind) {
  return kind >= LoopKind::GPUBlock;
}
inline bool is_shared(MemoryType memory) {
  return memory == MemoryType::GPUShared || memory == MemoryType::GPUSharedAsync;
}

std::ostream &operator<<(std::ostream &stream, LoopKind kind);
std::ostream &operator<<(std::ostream &stream, const Stmt &s);

} // namespace sylvite::ir
