#include <ostream>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite {

std::ostream &operator<<(std::ostream &stream, MemoryType memory) {
  static constexpr const char *names[] = {"Auto",        "Global",         "Stack",    "Register",
                                          "GPUShared",   "GPUSharedAsync", "Constant", "GPUTexture",
                                          "LockedCache", "VTCM",           "AMXTile"};
  return stream << names[static_cast<int>(memory)];
}

std::ostream &operator<<(std::ostream &stream, TailStrategy tail) {
  static constexpr const char *names[] = {"RoundUp",
                                          "GuardWithIf",
                                          "Predicate",
                                          "PredicateLoads",
                                          "PredicateStores",
                                          "ShiftInwards",
                                          "ShiftInwardsAndBlend",
                                          "RoundUpAndBlend",
                                          "Auto"};
  return stream << names[static_cast<int>(tail)];
}

namespace ir {

namespace {

const char *name_of(AsyncQueue queue) {
  static constexpr const char *names[] = {"copies", "matrix products", "tile stores", "tile loads"};
  return names[static_cast<int>(queue)];
}

std::string describe(const std::array<Launch::Axis, 3> &axes) {
  std::vector<std::string> parts;
  parts.reserve(axes.size());
  for (const Launch::Axis &axis : axes) {
    parts.push_back(concat(axis.variable, " < ", axis.extent));
  }
  return join(parts);
}

std::string describe(const Allocate &allocate) {
  std::vector<std::string> parts;
  parts.reserve(allocate.layout.dimensions.size());
  for (const Layout::Dimension &dimension : allocate.layout.dimensions) {
    parts.push_back(concat(dimension.extent, " by ", dimension.stride));
  }
  return concat("allocate ", allocate.array->type, ' ', allocate.array->name, '[', join(parts), "] in ",
                allocate.array->memory, allocate.offset.defined() ? concat(" at ", allocate.offset) : "",
                allocate.layout.swizzle_bytes != 0 ? concat(", swizzled by ", allocate.layout.swizzle_bytes) : "");
}

class StmtPrinter {
public:
  explicit StmtPrinter(std::ostream &stream) : stream_(stream) {}

  void print(const Stmt &s) {
    if (!s.defined()) {
      return;
    }
    switch (s.kind()) {
    case StmtKind::Block:
      for_each_child(s, [&](const Stmt &child) { print(child); });
      break;
    case StmtKind::Let:
      line("let ", s.as<Let>()->variable, " = ", s.as<Let>()->value);
      print(s.as<Let>()->body);
      break;
    case StmtKind::For:
      nest(concat(s.as<For>()->kind, ' ', s.as<For>()->variable, " < ", s.as<For>()->extent), s.as<For>()->body);
      break;
    case StmtKind::If:
      nest(concat("if ", s.as<If>()->condition), s.as<If>()->then_case);
      if (s.as<If>()->else_case.defined()) {
        nest("else", s.as<If>()->else_case);
      }
      break;
    case StmtKind::Store:
      line(s.as<Store>()->atomic ? "atomic " : "", s.as<Store>()->target, " = ", s.as<Store>()->value);
      break;
    case StmtKind::Allocate:
      line(describe(*s.as<Allocate>()));
      print(s.as<Allocate>()->body);
      break;
    case StmtKind::Realize:
      nest("realize " + s.as<Realize>()->arrays[0]->name, s.as<Realize>()->body);
      break;
    case StmtKind::Instruction:
      print_instruction(*s.as<Instruction>());
      break;
    case StmtKind::RingStep:
      line(s.as<RingStep>()->is_end ? "end of the ring of " : "next slot of ", s.as<RingStep>()->array->name);
      break;
    case StmtKind::Produce:
      nest("produce " + s.as<Produce>()->name, s.as<Produce>()->body);
      break;
    case StmtKind::TileMatmul:
      nest("tile_matmul " + s.as<TileMatmul>()->name, s.as<TileMatmul>()->body);
      break;
    case StmtKind::Assert:
      line("assert ", s.as<Assert>()->condition, " else ", s.as<Assert>()->code, ": ", join(s.as<Assert>()->message));
      break;
    case StmtKind::Evaluate:
      line(s.as<Evaluate>()->value);
      break;
    case StmtKind::Launch:
      print_launch(*s.as<Launch>());
      break;
    case StmtKind::Barrier:
      print_barrier(*s.as<Barrier>());
      break;
    case StmtKind::AsyncCopy:
      line("async_copy ", s.as<AsyncCopy>()->source_bytes, " of ", s.as<AsyncCopy>()->bytes, " bytes from ",
           s.as<AsyncCopy>()->source, " to ", s.as<AsyncCopy>()->destination);
      break;
    case StmtKind::Commit:
      line("commit ", name_of(s.as<Commit>()->queue));
      break;
    case StmtKind::Wait:
      line("wait for all ", name_of(s.as<Wait>()->queue), " but ", s.as<Wait>()->pending,
           s.as<Wait>()->ends_writes ? " to land" : "");
      break;
    }
  }

private:
  template <class... Parts>
  void line(const Parts &...parts) {
    stream_ << std::string(indent_, ' ');
    (stream_ << ... << parts) << '\n';
  }

  void nest(const std::string &heading, const Stmt &body) {
    line(heading, ':');
    indent_ += 2;
    print(body);
    indent_ -= 2;
  }

  void print_barrier(const Barrier &barrier) {
    line(barrier.is_elided ? "elided barrier" : "barrier", barrier.includes_producer ? " with the producer" : "",
         barrier.threads == 0 ? "" : concat(' ', barrier.number, " of ", barrier.threads, " threads"));
  }

  void print_instruction(const Instruction &instruction) {
    static constexpr const char *kinds[] = {"",           "",          "claim tile", "leave the loop",
                                            "begin fill", "load tile", "await fill", "release slot"};
    std::vector<Expr> operands;
    operands.reserve(instruction.operands.size());
    for (const Instruction::Operand &operand : instruction.operands) {
      operands.push_back(operand.value);
    }
    line(instruction.text.empty() ? kinds[static_cast<int>(instruction.kind)] : instruction.text,
         operands.empty() ? "" : " with ", join(operands));
  }

  void print_launch(const Launch &launch) {
    for (const TensorMap &map : launch.tensor_maps) {
      line("tensor map ", map.variable, " of ", join(map.extents, " x "), " from ", map.base, " in boxes of ",
           join(map.box, " x "));
    }
    print(launch.checks);
    nest(concat("launch ", launch.name, " on blocks (", describe(launch.blocks), ") of threads (",
                describe(launch.threads), ") with ", launch.shared_bytes, " shared bytes"),
         launch.body);
  }

  std::ostream &stream_;
  size_t indent_ = 0;
};

} // namespace

std::ostream &operator<<(std::ostream &stream, LoopKind kind) {
  static constexpr const char *names[] = {"for",       "parallel",   "unrolled", "vectorized",
                                          "gpu_block", "gpu_thread", "gpu_lane", "gpu_warpgroup"};
  return stream << names[static_cast<int>(kind)];
}

std::ostream &operator<<(std::ostream &stream, const Stmt &s) {
  StmtPrinter(stream).print(s);
  return stream;
}

} // namespace ir
} // namespace sylvite
