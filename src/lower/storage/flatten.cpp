#include "lower/storage/flatten.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "arith/widen.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

class Flattener {
public:
  explicit Flattener(const Module &module) : large_(module.target.has_feature(Target::LargeBuffers)) {
    for (const BufferArgument &buffer : module.program.buffers) {
      layouts_[buffer.array->id] = layout_of(buffer);
    }
  }

  Stmt flatten(const Stmt &s) {
    Stmt own = map_children(s, [](const Stmt &child) { return child; }, [&](const Expr &e) { return flatten(e); });
    auto children = [&] { return map_children(own, [&](const Stmt &child) { return flatten(child); }); };
    if (const auto *allocate = own.as<Allocate>()) {
      return flatten_allocate(*allocate);
    }
    // Only an equality, such as a specialization's, says anything about alignment or strides.
    if (const auto *branch = own.as<If>(); branch != nullptr && (contains_op(branch->condition, Op::Equal) ||
                                                                 contains_op(branch->condition, Op::NotEqual))) {
      return If{branch->condition, assuming(branch->condition, branch->then_case),
                assuming(!branch->condition, branch->else_case)};
    }
    if (s.kind() != StmtKind::Let && s.kind() != StmtKind::For && s.kind() != StmtKind::Launch) {
      return children();
    }
    bool was_in_kernel = std::exchange(in_kernel_, in_kernel_ || s.kind() == StmtKind::Launch);
    Analyzer::Scope scope = analyzer_.enter(own);
    Stmt result = in_new_scope(children);
    in_kernel_ = was_in_kernel;
    return result;
  }

private:
  /// An access that was flattened is reused only where the same layouts and facts hold.
  Stmt in_new_scope(Callback<Stmt()> work) {
    ExprMap<Expr> outer = std::exchange(done_, {});
    Stmt result = work();
    done_ = std::move(outer);
    return result;
  }

  Stmt assuming(const Expr &condition, const Stmt &s) {
    if (!s.defined()) {
      return s;
    }
    Analyzer::Scope scope = analyzer_.assume(condition);
    std::vector<std::pair<uint64_t, int>> outer;
    for (const Expr &part : conjuncts(condition)) {
      const Expr &rest = part.op() == Op::Equal && is_constant(part[1], 0) ? part[0] : part;
      if ((rest.op() == Op::Mod || rest.op() == Op::BitAnd) && intrinsic_of(rest[0]) == Intrinsic::DeviceAddress) {
        int &alignment = layouts_.at(rest[0][0]->entity->id).alignment;
        outer.emplace_back(rest[0][0]->entity->id, alignment);
        alignment = static_cast<int>(*as_int(rest[1])) + (rest.op() == Op::BitAnd ? 1 : 0);
      }
    }
    Stmt result = in_new_scope([&] { return flatten(s); });
    for (const auto &[array, alignment] : outer) {
      layouts_.at(array).alignment = alignment;
    }
    return result;
  }

  Stmt flatten_allocate(Allocate allocate) {
    Stmt size_check = in_kernel_ ? Stmt() : check_size(allocate);
    for (Layout::Dimension &dimension : allocate.layout.dimensions) {
      dimension.stride = as_index(dimension.stride);
    }
    layouts_[allocate.array->id] = allocate.layout;
    allocate.body = in_new_scope([&] { return flatten(allocate.body); });
    layouts_.erase(allocate.array->id);
    return block({size_check, std::move(allocate)});
  }

  Stmt check_size(const Allocate &allocate) {
    // In doubles, which cannot wrap. Every stride is at most the span of some other dimension, so all of them fit.
    Expr dense = float_constant(Float(64), 1);
    Expr fits = boolean(true);
    Expr limit = float_constant(Float(64), large_ ? 0x1p56 : std::numeric_limits<int32_t>::max());
    std::vector<Expr> message{string_constant(concat("The storage for ", allocate.array->name, " is too large: "))};
    for (const Layout::Dimension &dimension : allocate.layout.dimensions) {
      Expr extent = cast(Float(64), widened_(dimension.extent));
      dense = dense * extent;
      fits = fits && extent * cast(Float(64), widened_(dimension.stride)) <= limit;
      if (message.size() > 1) {
        message.push_back(string_constant(" x "));
      }
      fits = fits && extent <= float_constant(Float(64), INT32_MAX);
      message.push_back(widened_(dimension.extent));
    }
    fits = analyzer_.simplify(fits && dense <= limit);
    message.push_back(string_constant(
        large_ ? " elements. Compute it in smaller pieces."
               : " elements, where 32-bit indices reach 2147483647. Compute it in smaller pieces, or add the target "
                 "feature large_buffers."));
    return is_true(fits) ? Stmt() : Assert{fits, sylvite_error_code_buffer_allocation_too_large, std::move(message)};
  }

  Expr flatten(const Expr &e) {
    auto has_access = [](const Expr &node) { return contains_op(node, Op::Load) || contains_op(node, Op::Address); };
    auto flatten_node = [&](const Expr &node) {
      return node.op() == Op::Load || node.op() == Op::Address ? flatten_access(node) : node;
    };
    return has_access(e) ? rewrite(e, has_access, flatten_node, &done_) : e;
  }

  Expr flatten_access(const Expr &access) {
    ArrayRef array = access.array();
    auto found = layouts_.find(array->id);
    internal_check(found != layouts_.end(), array->name, " is accessed outside its allocation");
    Expr index = flat_index(found->second, indices_of(access));
    if (access.op() == Op::Address) {
      return address(array, {index});
    }
    int lanes = access.type().lanes();
    return load(array, {index.type().is_scalar() ? broadcast(index, lanes) : index}, predicate_of(access),
                std::max(alignment_of(index, found->second, array->type.bytes()), static_cast<int>(access->payload)));
  }

  Expr as_index(const Expr &e) { return large_ ? widened_(e) : cast(Int(32, e.type().lanes()), e); }

  /// The one place that knows where an element lies. The result is scalar if all lanes agree, and a Ramp if they are
  /// evenly spaced.
  Expr flat_index(const Layout &layout, std::span<const Expr> indices) {
    internal_check(indices.size() == layout.dimensions.size(), "an access has the wrong number of indices");
    Expr base = as_index(0);
    Expr step = base;
    Expr irregular;
    int lanes = 1;
    for (size_t d = 0; d < indices.size(); d++) {
      const Expr &index = indices[d];
      Expr stride = as_index(layout.dimensions[d].stride);
      lanes = std::max(lanes, index.type().lanes());
      if (index.type().is_scalar()) {
        base = base + as_index(index) * stride;
      } else if ((index.op() == Op::Broadcast || index.op() == Op::Ramp) && index[0].type().is_scalar()) {
        base = base + as_index(index[0]) * stride;
        step = index.op() == Op::Ramp ? step + as_index(index[1]) * stride : step;
      } else {
        Expr term = as_index(index) * broadcast(stride, index.type().lanes());
        irregular = irregular.defined() ? irregular + term : term;
      }
    }
    base = analyzer_.simplify(base);
    if (lanes > 1) {
      step = analyzer_.simplify(step);
    }
    Expr regular = is_constant(step, 0) ? base : ramp(base, step, lanes);
    if (!irregular.defined()) {
      return regular;
    }
    return irregular + (regular.type().is_scalar() ? broadcast(regular, lanes) : regular);
  }

  /// Of the first lane, in bytes.
  int alignment_of(const Expr &index, const Layout &layout, int element_bytes) {
    const Expr &first = index.op() == Op::Ramp ? index[0] : index;
    if (layout.alignment <= element_bytes || first.type().is_vector()) {
      return element_bytes;
    }
    Alignment known = analyzer_.alignment(first);
    uint64_t offsets = static_cast<uint64_t>(known.modulus | known.remainder) * element_bytes;
    return 1 << std::countr_zero(offsets | static_cast<uint64_t>(layout.alignment));
  }

  bool large_;
  bool in_kernel_ = false;
  Analyzer analyzer_;
  std::unordered_map<uint64_t, Layout> layouts_;
  ExprMap<Expr> done_;
  Widener widened_;
};

} // namespace

void flatten(Module &module) {
  module.body = Flattener(module).flatten(module.body);
}

} // namespace sylvite::ir
