#include "ir/intrinsics.h"

#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// In the order of the enumeration.
constexpr const char *names[] = {"sylvite.descriptor",   "sylvite.extern_call",    "sylvite.bounds_query",
                                 "sylvite.query_answer", "sylvite.stride",         "sylvite.prefetch",
                                 "sylvite.trace",        "sylvite.device_address", "sylvite.device_extern_call",
                                 "sylvite.target_query", "sylvite.memoize_tag",    "sylvite.recall",
                                 "sylvite.remember",     "sylvite.write_file",     "sylvite.lock",
                                 "sylvite.unlock",       "sylvite.entry_value",    "sylvite.user_context"};

struct IntrinsicEntity : Entity {
  IntrinsicEntity(const char *text, Intrinsic which) : Entity(text, id_of_text(text)), which(which) {}
  Intrinsic which;
};

} // namespace

Expr intrinsic(Intrinsic which, Type type, std::vector<Expr> operands, uint64_t effect) {
  return make_node(Op::Call, type, std::move(operands), effect,
                   std::make_shared<IntrinsicEntity>(names[static_cast<size_t>(which)], which));
}

Expr device_address(const ArrayRef &array, size_t dimensions, bool is_written) {
  return intrinsic(Intrinsic::DeviceAddress, UInt(64),
                   {address(array, std::vector<Expr>(dimensions, 0)), boolean(is_written)});
}

std::optional<Intrinsic> intrinsic_of(const Expr &e) {
  const auto *entity = e.op() == Op::Call ? dynamic_cast<const IntrinsicEntity *>(e->entity.get()) : nullptr;
  return entity != nullptr ? std::optional(entity->which) : std::nullopt;
}

} // namespace sylvite::ir
