#include "gpu/copy/spread_copies.h"

#include <algorithm>

#include "arith/simplify_stmt.h"
#include "gpu/copy/copy_pattern.h"
#include "gpu/layout/layouts.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

constexpr int widest_copy_bytes = 16;
/// A transposing warp covers this many source-adjacent elements: one 32-byte sector of floats, in each of four rows.
constexpr int transposed_run = 8;
constexpr int most_unrolled_turns = 32;

struct CopyLoop {
  Expr variable, extent;
  /// A constant bound on the extent.
  int size;
  Expr value = 0;
};

/// One digit of a piece's number: `size` steps of `stride` along a loop.
struct Digit {
  CopyLoop *loop;
  int size, stride;
};

class CopySpreader {
public:
  explicit CopySpreader(Module &module) : symbols_(module.program.symbols), layouts_(module) {}

  Stmt rewrite_stmt(const Stmt &s) {
    const auto *produce = s.as<Produce>();
    if (produce != nullptr && produce->copy.requested && produce->copy.engine == CopyEngine::Threads) {
      Produce result = *produce;
      result.body = simplify(spread(*produce), analyzer_);
      return result;
    }
    Analyzer::Scope known = analyzer_.enter(s);
    return map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
  }

private:
  /// Takes the loops off `body`, innermost first. Conditions between them go to the store.
  std::vector<CopyLoop> peel_loops(const std::string &name, Stmt &body) {
    std::vector<CopyLoop> loops;
    while (const auto *loop = body.as<For>()) {
      std::optional<int64_t> size = analyzer_.range(loop->extent).max;
      if (!size || *size > 1 << 20) {
        user_error("gpu_copy needs a tile of constant size, but the loop ", loop->variable, " has the extent ",
                   loop->extent, ". Compute ", name, " at a loop whose tiles have a constant size.");
      }
      loops.insert(loops.begin(), {loop->variable, loop->extent, static_cast<int>(std::max<int64_t>(*size, 1))});
      body = Stmt(loop->body);
    }
    return loops;
  }

  CopyLoop *dense_loop(std::vector<CopyLoop> &loops, const Expr &access) {
    auto is_dense = [&](const CopyLoop &loop) { return layouts_.step(access, loop.variable, analyzer_) == 1; };
    auto found = access.defined() ? std::ranges::find_if(loops, is_dense) : loops.end();
    return found == loops.end() ? nullptr : &*found;
  }

  /// How many elements a thread moves at a time.
  static int lanes_for(const Produce &produce, bool is_dense) {
    int element = produce.arrays[0]->type.bytes();
    int bytes = produce.copy.bytes;
    if (bytes != 0 && bytes < element) {
      user_error(produce.name, " has gpu_copy(", bytes, "), but one of its elements takes ", element,
                 " bytes. Try gpu_copy().");
    }
    return is_dense ? (bytes != 0 ? bytes : widest_copy_bytes) / element : 1;
  }

  Stmt spread(const Produce &produce) {
    if (produce.team.size == 0) {
      user_error(produce.name, " has gpu_copy, which needs a block of constant size. Give the kernel's thread loops ",
                 "constant extents.");
    }
    Stmt body = produce.body;
    std::vector<CopyLoop> loops = peel_loops(produce.name, body);
    const Store *store = match_store(body).store;
    CopyLoop *along_target = store != nullptr ? dense_loop(loops, store->target) : nullptr;
    CopyLoop *along_source = store != nullptr ? dense_loop(loops, match_copy_source(store->value, analyzer_)) : nullptr;
    bool transposes = along_source != nullptr && along_target != nullptr && along_source != along_target;
    int lanes = lanes_for(produce, along_target != nullptr && !transposes);

    std::vector<Digit> digits;
    auto pieces = [](const CopyLoop *loop, int stride) { return (loop->size + stride - 1) / stride; };
    if (transposes) {
      digits.push_back({along_source, std::min(transposed_run, along_source->size), 1});
    }
    if (along_target != nullptr) {
      digits.push_back({along_target, pieces(along_target, lanes), lanes});
    }
    for (CopyLoop &loop : loops) {
      if (int stride = transposes && &loop == along_source ? transposed_run : 1; &loop != along_target) {
        digits.push_back({&loop, pieces(&loop, stride), stride});
      }
    }

    Expr turn = symbols_.variable(produce.name + ".turn");
    Expr lane = symbols_.variable(produce.name + ".lane");
    Expr number = produce.team.thread + turn * produce.team.size;
    int64_t count = 1;
    for (const Digit &digit : digits) {
      Expr place = number / constant(Int(32), count);
      digit.loop->value = digit.loop->value + (&digit == &digits.back() ? place : place % digit.size) * digit.stride;
      count *= digit.size;
      if (count > 1 << 24) {
        user_error("The tile that gpu_copy moves for ", produce.name, " is too large. Compute it at a smaller tile.");
      }
    }
    ExprMap<Expr> values;
    Expr is_inside = boolean(true);
    for (const CopyLoop &loop : loops) {
      values[loop.variable] = &loop == along_target ? loop.value + lane : loop.value;
      is_inside = is_inside && values[loop.variable] < loop.extent;
    }
    body = For{lane, lanes, LoopKind::Vectorized, If{is_inside, substitute(body, values)}};
    int turns = static_cast<int>((count + produce.team.size - 1) / produce.team.size);
    LoopKind kind = turns <= most_unrolled_turns ? LoopKind::Unrolled : LoopKind::Serial;
    return For{turn, turns, kind, If{number < constant(Int(32), count), body}};
  }

  Symbols &symbols_;
  Layouts layouts_;
  Analyzer analyzer_;
};

} // namespace

void spread_copies(Module &module) {
  module.body = CopySpreader(module).rewrite_stmt(module.body);
}

} // namespace sylvite::ir
