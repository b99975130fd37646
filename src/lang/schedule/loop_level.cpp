#include "lang/schedule/func_contents.h"

namespace sylvite {

using Kind = ir::Level::Kind;

namespace {

LoopLevel level_of_kind(Kind kind) {
  LoopLevel level;
  ir::Access::contents(level)->kind = kind;
  return level;
}

const ir::LevelContents &as_loop(const LoopLevel &level) {
  const ir::LevelContents &contents = *ir::Access::contents(level);
  if (contents.kind != Kind::Loop) {
    ir::user_error("The LoopLevel ", level.to_string(), " is not a loop of any Func.");
  }
  return contents;
}

} // namespace

LoopLevel::LoopLevel() : contents_(std::make_shared<ir::LevelContents>()) {}

LoopLevel::LoopLevel(const Func &func, const VarOrRVar &var, int stage_index) : LoopLevel() {
  contents_->kind = Kind::Loop;
  contents_->func_id = ir::contents_of(func).id;
  contents_->func_name = func.name();
  contents_->loop = var.name();
  contents_->is_rvar = var.is_rvar;
  contents_->stage = stage_index;
}

LoopLevel LoopLevel::inlined() {
  return level_of_kind(Kind::Inlined);
}
LoopLevel LoopLevel::root() {
  return level_of_kind(Kind::Root);
}

void LoopLevel::set(const LoopLevel &other) {
  contents_->kind = other.contents_->kind;
  contents_->func_id = other.contents_->func_id;
  contents_->func_name = other.contents_->func_name;
  contents_->loop = other.contents_->loop;
  contents_->is_rvar = other.contents_->is_rvar;
  contents_->stage = other.contents_->stage;
  contents_->edits.note();
}

bool LoopLevel::defined() const {
  return contents_->kind.has_value();
}
bool LoopLevel::is_inlined() const {
  return contents_->kind == Kind::Inlined;
}
bool LoopLevel::is_root() const {
  return contents_->kind == Kind::Root;
}
std::string LoopLevel::func() const {
  return as_loop(*this).func_name;
}
VarOrRVar LoopLevel::var() const {
  return {as_loop(*this).loop, contents_->is_rvar};
}
int LoopLevel::stage_index() const {
  return contents_->stage;
}

std::string LoopLevel::to_string() const {
  if (contents_->kind != Kind::Loop) {
    return is_root() ? "root" : is_inlined() ? "inlined" : "undefined";
  }
  return ir::concat(func(), stage_index() < 0 ? "" : ".s" + std::to_string(stage_index()), ".", contents_->loop);
}

bool LoopLevel::operator==(const LoopLevel &other) const {
  const ir::LevelContents &a = *contents_;
  const ir::LevelContents &b = *other.contents_;
  return a.kind == b.kind && a.func_id == b.func_id && a.loop == b.loop && a.stage == b.stage;
}

} // namespace sylvite
