#include "schedules/draft.h"

namespace sylvite::fuzz {

namespace {

class MatmulDrawer {
public:
  explicit MatmulDrawer(Draft &draft) : draft_(draft) {}

  void draw() {
    const int capability = draft_.pick({80, 80, 80, 90, 90, 90, 90, 90, 100, 120});
    draft_.say("target(cuda, cuda_capability_", capability, draft_.chance(20) ? ", no_barrier_elision)" : ")");
    uses_tensor_cores_ = draft_.chance(80);
    uses_tma_ = capability >= 90 && draft_.chance(uses_tensor_cores_ ? 60 : 25);
    type_ = type_named(uses_tensor_cores_ ? draft_.pick({"f16", "bf16", "bf16", "f32", "i8", "u8"})
                                          : draft_.pick({"f32", "f32", "i32", "f16", "i16", "f64"}));
    define();
    uses_tensor_cores_ ? schedule_tensor_cores() : schedule_cuda_cores();
    for (int count = draft_.between(1, 2); count > 0; count--) {
      // Wide copies start at aligned columns, and TMA stores whole pieces of a row.
      const int width = draft_.between(1, tile_width_ * 3 / 2 + 8), origin = draft_.pick({0, 0, 0, 1, -1});
      draft_.say("call(", origin * 16, ", ", stores_by_tma_ ? (width + 7) / 8 * 8 : width, ", ", origin * -16, ", ",
                 draft_.between(1, std::min(tile_height_ * 3 / 2 + 4, 6000 / width + 1)), ", 0, 2)");
    }
  }

private:
  struct Operand {
    std::string staged;
    bool is_dense_in_k = true;
  };

  /// Returns its value at the point (`var`, k).
  std::string define_operand(Operand &operand, const std::string &var) {
    const std::string image = draft_.fresh("in");
    operand = {draft_.fresh("w"), (uses_tensor_cores_ && type_->bits != 16) ? draft_.chance(90) : draft_.chance(50)};
    const std::string at = concat("(x, y", batch_, ")");
    if (draft_.chance(25)) {
      draft_.say(image, " = image(", type_->name, ", 0, ", draft_.between(1, 70), ", 0, ", draft_.between(1, 70),
                 batch_.empty() ? ")" : ", 0, 2)");
      draft_.say(operand.staged, " = constant_exterior(", image, ", 0)");
    } else {
      draft_.say(image, " = image(", type_->name, batch_.empty() ? ", 2)" : ", 3)");
      draft_.say(operand.staged, at, " = ", image, at);
      draft_.say("slack(", image, ", ", draft_.pick({0, 0, 5}), ")");
    }
    draft_.say("layout(", image, draft_.chance(50) ? ", aligned)" : ", aligned, promised)");
    return concat(sum_type_, "(", operand.staged, "(", operand.is_dense_in_k ? "r0x, " + var : var + ", r0x", batch_,
                  "))");
  }

  void define() {
    sum_type_ = type_->is_float() ? (type_->bits == 64 ? "f64" : "f32") : type_->bits == 16 ? "u32" : "i32";
    batch_ = draft_.chance(12) ? ", z" : "";
    const int depth = draft_.chance(4) ? 0 : draft_.between(1, uses_tensor_cores_ ? 90 : 45);
    draft_.say("p0 = param(i32, ", depth, ")");
    draft_.say("r0 = rdom(", draft_.pick({0, 0, 0, 16, -32}), ", ", draft_.chance(70) ? "p0" : concat(depth), ")");
    std::string a = define_operand(operands_[0], "y"), b = define_operand(operands_[1], "x");
    if (!uses_tensor_cores_ && draft_.chance(25)) {
      a = "(" + a + " + 1)";
      b = "(" + b + " + 1)";
    }
    const std::string at = concat("(x, y", batch_, ")");
    draft_.say("sums", at, " = ", sum_type_, draft_.pick({"(0)", "(0)", "(3)", "((x + y) % 5)"}));
    draft_.say("sums", at, " = sums", at, " + ", draft_.chance(80) ? a + " * " + b : b + " * " + a);
    std::string value = "sums" + at;
    if (draft_.chance(40)) {
      const bool is_row = draft_.chance(50);
      draft_.say("bias = image(", sum_type_, is_row ? ", 1)" : ", 2)");
      value = concat("max(", value, " + bias(", is_row ? draft_.pick({"x", "y"}) : "x, y", "), 0)");
    }
    TypeRef result_type = type_named(sum_type_ == "f32" ? draft_.pick({"f32", "bf16", "f16"})
                                                        : draft_.pick({sum_type_.c_str(), sum_type_.c_str(), "i32"}));
    draft_.say("result", at, " = ", result_type->name, "(", value, ")");
    draft_.say("out", at, " = result", at);
    draft_.say("output(out)");
  }

  /// Tiles the output into xi and yi, and returns the loop whose iterations are the tiles.
  std::string tile_output() {
    const char *tail = draft_.pick({"", "", "", ", GuardWithIf", ", RoundUp", ""});
    draft_.say("out.split(x, x, xi, ", tile_width_, tail, ")");
    draft_.say("out.split(y, y, yi, ", tile_height_, tail, ")");
    draft_.say("out.reorder(xi, yi, x, y)");
    if (draft_.chance(70)) {
      draft_.say("out.gpu_blocks(x, y", batch_, ")");
      return "x";
    }
    draft_.say("out.fuse(x, y, x)");
    draft_.say("out.split(x, turn, x, ", draft_.pick({"gpu_sm_count()", "1", "2"}), ")");
    draft_.say("out.reorder(turn, x)");
    draft_.say("out.gpu_blocks(x", batch_, ")");
    return "turn";
  }

  void stage_operands(const std::string &tile) {
    const int common_slots = draft_.pick({0, 2, 3, 4});
    const bool has_producer = uses_tma_ && draft_.chance(50), hoists = tile == "turn" && draft_.chance(50);
    for (const Operand &operand : operands_) {
      const std::string &name = operand.staged;
      const bool transposes =
          uses_tensor_cores_ ? type_->bits != 16 && !operand.is_dense_in_k : type_->bits == 32 && draft_.chance(20);
      const bool by_tma = uses_tma_ && !transposes && draft_.chance(90);
      const bool is_async = by_tma || ((!transposes || type_->bits >= 32) && draft_.chance(80));
      draft_.say(name, ".compute_at(sums.update(0), ro)");
      draft_.say(name, is_async ? ".store_in(GPUSharedAsync)" : ".store_in(GPUShared)");
      if (transposes) {
        draft_.say(name, ".reorder_storage(y, x)");
      } else if (!uses_tensor_cores_ && !by_tma && draft_.chance(25)) {
        draft_.say(name, ".pad_storage(x, ", 128 / type_->bits, ")");
      }
      draft_.say(name, ".gpu_copy(", by_tma ? "TMA" : transposes ? "" : draft_.pick({"", "", "8"}), ")");
      if (const int slots = draft_.chance(80) ? common_slots : draft_.pick({0, 2, 3}); slots > 0) {
        draft_.say(name, ".ring_buffer(", slots, ")");
        if (hoists) {
          draft_.say(name, ".hoist_storage(out, x)");
        }
        if (by_tma && has_producer) {
          draft_.say(name, ".async()");
        }
      }
    }
  }

  void schedule_tensor_cores() {
    const int warpgroups = draft_.pick({1, 1, 2}), rows = draft_.chance(15) ? 128 : 64;
    tile_width_ = type_->bits == 8 || (type_->bits == 16 && !operands_[1].is_dense_in_k)
                      ? draft_.pick({16, 16, 32, 48, 64})
                      : draft_.pick({8, 16, 16, 16, 24, 32, 32, 48, 64});
    tile_height_ = rows * warpgroups;
    const std::string tile = tile_output();
    const bool has_panels = rows == 64 && draft_.chance(45);
    stores_by_tma_ = has_panels && uses_tma_ && draft_.chance(70);
    draft_.say("layout(out, ",
               has_panels ? "aligned" : draft_.pick({"dense", "padded", "aligned", "aligned, promised", "transposed"}),
               ")");
    if (has_panels) {
      draft_.say("out.split(xi, panel, xi, ", tile_width_ % 32 == 0 && draft_.chance(60) ? 16 : tile_width_, ")");
      draft_.say("out.split(yi, yw, yi, 64)");
      draft_.say("out.reorder(xi, yi, panel, yw)");
      draft_.say("out.gpu_warpgroups(yw)");
      draft_.say("out.unroll(panel)");
      draft_.say("out.gpu_copy(xi, yi", stores_by_tma_ ? ", TMA)" : ")");
      draft_.say("result.compute_at(out, panel)");
      draft_.say("result.store_in(GPUShared)");
      if (draft_.chance(60)) {
        draft_.say("result.hoist_storage(out, yw)");
        draft_.say("result.ring_buffer(2)");
      }
    }
    draft_.say("sums.compute_at(out, ", tile, ")");
    draft_.say("sums.update(0).split(r0x, ro, ri, ", 256 / type_->bits * draft_.pick({1, 1, 2, 4}), ")");
    draft_.say("sums.update(0).split(y, yw, yi, ", rows, ")");
    draft_.say("sums.update(0).reorder(x, yi, ri, yw", batch_, ", ro)");
    draft_.say("sums.update(0).gpu_warpgroups(yw)");
    draft_.say("sums.update(0).tile_matmul(ri, x, yi", type_->bits == 32 ? ", TF32)" : ")");
    stage_operands(tile);
  }

  /// Gives each thread a small tile of the points that `x` and `y` cover.
  void spread(const std::string &stage, const std::string &x, const std::string &y, const std::string &inside,
              const std::string &outside) {
    if (is_interleaved_) {
      draft_.say(stage, ".split(", x, ", xr, xt, ", tile_width_ / columns_, ")");
    } else {
      draft_.say(stage, ".split(", x, ", xt, xr, ", columns_, ")");
    }
    draft_.say(stage, ".split(", y, ", yt, yr, ", rows_, ")");
    draft_.say(stage, ".reorder(xr, yr", inside, ", xt, yt", outside, ")");
    draft_.say(stage, ".gpu_threads(xt, yt)");
    draft_.say(stage, draft_.pick({".unroll(xr)", ".vectorize(xr)"}));
    draft_.say(stage, ".unroll(yr)");
  }

  void schedule_cuda_cores() {
    columns_ = draft_.pick({1, 2, 4});
    rows_ = draft_.pick({1, 2});
    tile_width_ = draft_.pick({8, 16, 32});
    tile_height_ = draft_.pick({8, 8, 16});
    is_interleaved_ = draft_.chance(30);
    draft_.say("layout(out, ",
               draft_.pick({"dense", "padded", "aligned", "aligned, promised", "transposed", "flipped"}), ")");
    const std::string tile = tile_output();
    spread("out", "xi", "yi", "", "");
    draft_.say("sums.compute_at(out, ", tile, ")");
    draft_.say("sums.store_in(", draft_.pick({"Register", "Register", "Register", "GPUShared", "Global"}), ")");
    spread("sums", "x", "y", "", "");
    const int step = draft_.pick({8, 8, 16});
    draft_.say("sums.update(0).split(r0x, ro, ri, ", step, ")");
    spread("sums.update(0)", "x", "y", ", ri", ", ro");
    if (columns_ * rows_ * step <= 32 && draft_.chance(50)) {
      draft_.say("sums.update(0).unroll(ri)");
    }
    stage_operands(tile);
  }

  Draft &draft_;
  TypeRef type_ = nullptr;
  std::string sum_type_, batch_;
  Operand operands_[2];
  bool uses_tensor_cores_ = false, uses_tma_ = false, stores_by_tma_ = false, is_interleaved_ = false;
  int tile_width_ = 0, tile_height_ = 0;
  /// Of a thread's tile.
  int columns_ = 1, rows_ = 1;
};

} // namespace

void draw_matmul(Draft &draft) {
  MatmulDrawer(draft).draw();
}

} // namespace sylvite::fuzz
