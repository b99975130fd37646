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
    overlaps_ = capability == 90 && uses_tensor_cores_ && draft_.chance(30);
    uses_tma_ = capability >= 90 && draft_.chance(overlaps_ ? 90 : uses_tensor_cores_ ? 60 : 25);
    type_ = type_named(uses_tensor_cores_ ? draft_.pick({"f16", "bf16", "bf16", "f32", "i8", "u8"})
                                          : draft_.pick({"f32", "f32", "i32", "f16", "i16", "f64"}));
    uses_tensor_cores_ ? choose_tensor_tile() : choose_thread_tile();
    define();
    uses_tensor_cores_ ? schedule_tensor_cores() : schedule_cuda_cores();
    draft_.script += late_directives_;
    for (int count = draft_.between(1, 2); count > 0; count--) {
      draw_call();
    }
  }

private:
  /// How the factor along y is made.
  enum class Left : uint8_t { Staged, Dequantized, Windows };
  /// Where the factor along x lies.
  enum class Right : uint8_t { Plain, Paged, Expert };
  enum class Pairing : uint8_t { Alone, Tuple, Twin };
  enum class Epilogue : uint8_t { Pointwise, Rows, Columns, SecondProduct };

  struct Operand {
    std::string staged;
    bool is_dense_in_k = true;
    /// The stage and the loop that it is computed at.
    std::string level = "sums.update(0), ro";
  };

  template <class Choice>
  Choice sometimes(std::initializer_list<Choice> choices, int percent) {
    return uses_tensor_cores_ && draft_.chance(percent) ? draft_.pick(choices) : Choice{};
  }

  void choose_tensor_tile() {
    left_ = sometimes({Left::Dequantized, Left::Dequantized, Left::Windows}, 25);
    const bool is_flat = left_ != Left::Windows;
    right_ = sometimes({Right::Paged, Right::Expert}, is_flat ? 18 : 0);
    pairing_ = sometimes({Pairing::Tuple, Pairing::Twin}, is_flat ? 18 : 0);
    epilogue_ =
        sometimes({Epilogue::Rows, Epilogue::Rows, Epilogue::Columns, Epilogue::SecondProduct}, is_flat ? 35 : 0);
    warpgroups_ = draft_.pick({1, 1, 2});
    rows_ = is_flat && draft_.chance(10) ? 128 : 64;
    step_ = 256 / type_->bits * draft_.pick({1, 1, 2, 4});
    tile_height_ = rows_ * warpgroups_;
    tile_width_ =
        type_->bits == 8 || draft_.chance(50) ? draft_.pick({16, 16, 32, 48}) : draft_.pick({8, 16, 24, 32, 64});
  }

  void choose_thread_tile() {
    columns_ = draft_.pick({1, 2, 4});
    rows_ = draft_.pick({1, 2});
    step_ = draft_.pick({8, 8, 16});
    tile_width_ = draft_.pick({8, 16, 32});
    tile_height_ = draft_.pick({8, 8, 16});
    is_interleaved_ = draft_.chance(30);
  }

  void draw_call() {
    // Wide copies start at aligned columns, and TMA stores whole pieces of a row.
    const int origin = draft_.pick({0, 0, 0, 1, -1});
    int width = draft_.between(1, tile_width_ * 3 / 2 + 8);
    width = epilogue_ == Epilogue::Rows ? tile_width_ : stores_by_tma_ ? (width + 7) / 8 * 8 : width;
    const int height = left_ == Left::Windows ? draft_.between(1, 11)
                       : epilogue_ == Epilogue::Columns
                           ? tile_height_
                           : draft_.between(1, std::min(tile_height_ * 3 / 2 + 4, 4000 / width));
    const bool starts_at_top = epilogue_ == Epilogue::Columns || right_ == Right::Expert;
    draft_.say("call(", epilogue_ == Epilogue::Rows ? 0 : origin * 16, ", ", width, ", ",
               starts_at_top ? 0 : origin * -16, ", ", height, ", 0, ",
               left_ == Left::Windows ? draft_.between(1, 10) : 2, ")");
  }

  /// Declares an input and the Func that stages it, which may be padded with zeros.
  std::string add_staged(TypeRef type, int dimensions, bool is_dense_in_k, bool may_be_padded) {
    const std::string image = draft_.fresh("in"), staged = draft_.fresh("w");
    if (may_be_padded && draft_.chance(left_ == Left::Windows ? 70 : 25)) {
      const bool is_image = left_ == Left::Windows;
      draft_.say(image, " = image(", type->name, ", 0, ", draft_.between(1, 70), ", 0, ",
                 draft_.between(1, is_image ? 12 : 70),
                 dimensions == 2 ? ")"
                 : is_image      ? ", 0, 7)"
                                 : ", 0, 2)");
      draft_.say(staged, " = constant_exterior(", image, ", 0)");
    } else {
      const char *at = dimensions == 2 ? "(x, y)" : "(x, y, z)";
      draft_.say(image, " = image(", type->name, ", ", dimensions, ")");
      draft_.say(staged, at, " = ", image, at);
      draft_.say("slack(", image, ", ", draft_.pick({0, 0, 5}), ")");
    }
    draft_.say("layout(", image, draft_.chance(50) ? ", aligned)" : ", aligned, promised)");
    operands_.push_back({staged, is_dense_in_k});
    return staged;
  }

  /// Its value at the point (`var`, `k`), in the plane `plane` if that is not empty.
  std::string add_operand(const std::string &var, const std::string &k, const std::string &plane) {
    const bool must_be_dense = uses_tensor_cores_ && (type_->bits != 16 || (var == "x" && tile_width_ % 16 != 0));
    const bool is_dense_in_k = draft_.chance(must_be_dense ? 90 : 50);
    const std::string staged = add_staged(type_, plane.empty() ? 2 : 3, is_dense_in_k, plane == batch_);
    return concat(staged, "(", is_dense_in_k ? k : var, ", ", is_dense_in_k ? var : k, plane, ")");
  }

  std::string dequantized() {
    draft_.note("an operand computed in registers");
    const bool has_nibbles = step_ >= 32 && draft_.chance(50);
    const std::string bytes = add_staged(type_named(has_nibbles ? "u8" : "i8"), batch_.empty() ? 2 : 3, true, false);
    auto value_at = [&](const std::string &k) {
      const std::string raw = has_nibbles
                                  ? concat("((", bytes, "(", k, " / 2, y", batch_, ") >> u8(", k, " % 2 * 4)) & 15)")
                                  : concat("(", bytes, "(", k, ", y", batch_, ") / 16)");
      return concat(type_->name, "(i32(", raw, draft_.pick({"))", ") - 3)", ") + y % 3)"}));
    };
    if (draft_.chance(50)) {
      return value_at("r0x");
    }
    draft_.say("weights(x, y", batch_, ") = ", value_at("x"));
    late_directives_ += "weights.compute_at(sums.update(0), ro)\nweights.store_in(Register)\n";
    return concat("weights(r0x, y", batch_, ")");
  }

  std::string left_factor() {
    if (left_ == Left::Windows) {
      draft_.note("a convolution");
      const int stride = draft_.pick({1, 1, 2});
      return concat(add_staged(type_, 3, true, true), "(r0x, y * ", stride, " + r0y - 1, z * ", stride, " + r0z - 1)");
    }
    return left_ == Left::Dequantized ? dequantized() : add_operand("y", "r0x", batch_);
  }

  std::string right_factor() {
    if (left_ == Left::Windows) {
      const std::string filter = add_operand("x", "r0x", ", r0y + 3 * r0z");
      operands_.back().level = draft_.pick({"sums.update(0), r0y", "sums.update(0), ro"});
      return filter;
    }
    if (right_ == Right::Plain) {
      return add_operand("x", "r0x", batch_);
    }
    draft_.note("origins from memory");
    return right_ == Right::Paged
               ? add_operand("x", concat("r0x % ", step_), concat(", clamp(marks(r0x / ", step_, "), 0, 3)"))
               : add_operand("x", "r0x", concat(", clamp(marks(y / ", tile_height_, "), 0, 3)"));
  }

  void define_domain() {
    const bool is_whole = right_ != Right::Plain && draft_.chance(70);
    const int depth = is_whole                 ? step_ * draft_.between(1, 3)
                      : left_ == Left::Windows ? draft_.between(1, 34)
                      : draft_.chance(4)       ? 0
                                               : draft_.between(1, uses_tensor_cores_ ? 80 : 45);
    is_rescaled_ = left_ != Left::Windows && uses_tensor_cores_ && draft_.chance(12);
    const bool starts_at_zero = is_rescaled_ || right_ == Right::Paged || left_ == Left::Dequantized;
    draft_.say("p0 = param(i32, ", depth, ")");
    draft_.say("marks = image(i32, 1)");
    draft_.say("r0 = rdom(", starts_at_zero ? 0 : draft_.pick({0, 0, 0, 16, -32}), ", ",
               !is_whole && draft_.chance(70) ? "p0" : concat(depth),
               left_ == Left::Windows ? draft_.pick({", 0, 3, 0, 3)", ", 0, 2, 0, 1)"}) : ")");
    if (left_ == Left::Staged && !is_rescaled_ && draft_.chance(uses_tma_ ? 2 : 20)) {
      draft_.note("a condition that narrows a loop");
      const char *index = batch_.empty() ? "0" : "z";
      draft_.say("r0.where(", draft_.chance(50) ? concat("marks(", index, " + 1) * 5 <= r0x && ") : "", "r0x < marks(",
                 index, ") * 5 + 40)");
    }
  }

  std::string updated(const std::string &old, const std::string &a, const std::string &b) {
    std::string kept = old;
    if (is_rescaled_) {
      draft_.note("rescaled sums");
      kept = concat("select(r0x % ", step_, " == 0, ", old, " * ", sum_type_, "(marks(",
                    draft_.pick<std::string>({"y", "x", concat("r0x / ", step_, " + y")}), ") % 3 - 1), ", old, ")");
    }
    const bool subtracts = draft_.chance(15);
    if (subtracts && uses_tensor_cores_) {
      draft_.note("a product that is subtracted");
    }
    auto factor = [&](const std::string &value) {
      return is_offset_ ? concat("(", sum_type_, "(", value, ") + 1)") : concat(sum_type_, "(", value, ")");
    };
    const bool swaps = draft_.chance(20);
    return concat(kept, subtracts ? " - " : " + ", factor(swaps ? b : a), " * ", factor(swaps ? a : b));
  }

  /// Returns the value of the products at a point.
  std::string define_products() {
    const std::string a = left_factor(), b = right_factor();
    std::string sums = "sums" + at_;
    auto start = [&] { return concat(sum_type_, draft_.pick({"(0)", "(0)", "(3)", "((x + y) % 5)"})); };
    if (pairing_ == Pairing::Tuple) {
      draft_.note("two products in a Tuple");
      const std::string other = right_factor();
      draft_.say(sums, " = tuple(", start(), ", ", start(), ")");
      draft_.say(sums, " = tuple(", updated(sums + "[0]", a, b), ", ", updated(sums + "[1]", a, other), ")");
      return concat("(", sums, "[0] - ", sums, "[1] * 3)");
    }
    draft_.say(sums, " = ", start());
    draft_.say(sums, " = ", updated(sums, a, b));
    if (pairing_ == Pairing::Alone) {
      return sums;
    }
    draft_.note("compute_with in a kernel");
    const std::string other = right_factor(), twin = "twin" + at_;
    draft_.say(twin, " = ", start());
    draft_.say(twin, " = ", updated(twin, a, other));
    return concat("(", sums, " - ", twin, " * 3)");
  }

  /// Takes from each point the sum or the extreme of its row or column.
  std::string fold_lines(const std::string &value) {
    const bool is_row = epilogue_ == Epilogue::Rows;
    draft_.note(is_row ? "sums reduced along rows" : "sums reduced along columns");
    const std::string own = batch_.empty() ? "line(x)" : "line(x, y)", plane = batch_.empty() ? "" : ", y";
    const std::string term = concat("terms(", is_row ? "r1x, x" : "x, r1x", plane, ")");
    draft_.say("terms", at_, " = ", value);
    draft_.say("r1 = rdom(0, ", is_row ? tile_width_ : tile_height_, ")");
    draft_.say(own, " = ", sum_type_, draft_.pick({"(0)", "(-100)"}));
    draft_.say(own, " = ",
               draft_.chance(50) ? concat(own, " + ", term)
                                 : concat(draft_.pick({"max(", "min("}), own, ", ", term, ")"));
    return concat("(terms", at_, " - line(", is_row ? "y" : "x", batch_, "))");
  }

  /// The first product's columns are the second's k.
  std::string multiply_again(const std::string &value) {
    draft_.note("a product of a product");
    const int depth = 256 / type_->bits * draft_.pick({1, 2});
    const std::string second = "second" + at_;
    draft_.say("terms", at_, " = ", type_->name, "(i32(", value, ") % 7)");
    draft_.say("r1 = rdom(0, ", draft_.chance(70) ? depth * draft_.between(1, 2) : draft_.between(1, 2 * depth), ")");
    const std::string b = add_operand("x", "r1x", batch_);
    operands_.back().level = "second.update(0), ro";
    draft_.say(second, " = ", sum_type_, "(0)");
    draft_.say(second, " = ", second, " + ", sum_type_, "(terms(r1x, y", batch_, ")) * ", sum_type_, "(", b, ")");
    second_step_ = depth;
    return second;
  }

  void define() {
    sum_type_ = type_->is_float() ? (type_->bits == 64 ? "f64" : "f32") : type_->bits == 16 ? "u32" : "i32";
    batch_ = left_ == Left::Windows || (right_ == Right::Plain && draft_.chance(12)) ? ", z" : "";
    at_ = concat("(x, y", batch_, ")");
    is_offset_ = !uses_tensor_cores_ && draft_.chance(25);
    define_domain();
    std::string value = define_products();
    if (epilogue_ != Epilogue::Pointwise) {
      value = epilogue_ == Epilogue::SecondProduct ? multiply_again(value) : fold_lines(value);
    }
    if (draft_.chance(40)) {
      const bool is_row = draft_.chance(50);
      draft_.say("bias = image(", sum_type_, is_row ? ", 1)" : ", 2)");
      value = concat("max(", value, " + bias(", is_row ? draft_.pick({"x", "y"}) : "x, y", "), 0)");
    }
    TypeRef result_type = type_named(sum_type_ == "f32" ? draft_.pick({"f32", "bf16", "f16"})
                                                        : draft_.pick({sum_type_.c_str(), sum_type_.c_str(), "i32"}));
    draft_.say("result", at_, " = ", result_type->name, "(", value, ")");
    draft_.say("out", at_, " = result", at_);
    draft_.say("output(out)");
  }

  /// Tiles the output into xi and yi, and returns the loop whose iterations are the tiles.
  std::string tile_output() {
    const char *tail =
        epilogue_ == Epilogue::Pointwise ? draft_.pick({"", "", "", ", GuardWithIf", ", RoundUp", ""}) : "";
    if (epilogue_ == Epilogue::Rows) {
      draft_.say("out.bound(x, 0, ", tile_width_, ")");
    }
    if (epilogue_ == Epilogue::Columns) {
      draft_.say("out.bound(y, 0, ", tile_height_, ")");
    } else if (right_ == Right::Expert) {
      draft_.say("out.set_min(y, 0)");
    }
    draft_.say("out.split(x, x, xi, ", tile_width_, tail, ")");
    if (left_ == Left::Windows) {
      draft_.say("out.split(y, y, yi, 8)");
      draft_.say("out.split(z, z, zi, ", tile_height_ / 8, ")");
      draft_.say("out.reorder(xi, yi, zi, x, y, z)");
    } else {
      draft_.say("out.split(y, y, yi, ", tile_height_, tail, ")");
      draft_.say("out.reorder(xi, yi, x, y)");
    }
    if (draft_.chance(70)) {
      draft_.say("out.gpu_blocks(x, y", batch_, ")");
      if (draft_.chance(30)) {
        draft_.say("out.gpu_persistent()");
      }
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
    const bool has_producer = uses_tma_ && draft_.chance(overlaps_ ? 90 : 50),
               hoists = tile == "turn" && draft_.chance(50);
    for (const Operand &operand : operands_) {
      const std::string &name = operand.staged;
      const bool transposes =
          uses_tensor_cores_ ? type_->bits != 16 && !operand.is_dense_in_k : type_->bits == 32 && draft_.chance(20);
      const bool by_tma = uses_tma_ && !transposes && draft_.chance(90);
      const bool is_async = by_tma || ((!transposes || type_->bits >= 32) && draft_.chance(80));
      draft_.say(name, ".compute_at(", operand.level, ")");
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

  void multiply_on_tensor_cores(const std::string &func, const std::string &k, int step, const std::string &level) {
    const std::string update = func + ".update(0)";
    draft_.say(func, ".compute_at(", level, ")");
    draft_.say(update, ".split(", k, ", ro, ri, ", step, ")");
    if (left_ == Left::Windows) {
      draft_.say(update, ".fuse(y, z, y)");
    }
    draft_.say(update, ".split(y, yw, yi, ", rows_, ")");
    draft_.say(update, ".reorder(x, yi, ri, yw", left_ == Left::Windows ? ", r0y, r0z" : batch_, ", ro)");
    draft_.say(update, ".gpu_warpgroups(yw)");
    draft_.say(update, ".tile_matmul(ri, x, yi", type_->bits == 32 ? ", TF32)" : ")");
  }

  void schedule_tensor_cores() {
    const std::string tile = tile_output();
    const bool has_panels =
        rows_ == 64 && left_ != Left::Windows && draft_.chance(epilogue_ == Epilogue::Pointwise ? 45 : 15);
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
    std::string level = "out, " + tile;
    if (epilogue_ == Epilogue::SecondProduct) {
      multiply_on_tensor_cores("second", "r1x", second_step_, level);
      level = "second.update(0), ro";
    }
    if (epilogue_ != Epilogue::Pointwise && draft_.chance(60)) {
      draft_.say("terms.compute_at(", level, ")");
      draft_.say("terms.store_in(", draft_.pick({"Register", "Register", "Register", "GPUShared"}), ")");
    }
    if (epilogue_ == Epilogue::Rows || epilogue_ == Epilogue::Columns) {
      draft_.say("line.compute_at(", level, ")");
      draft_.say("line.store_in(", draft_.pick({"Register", "Register", "GPUShared"}), ")");
    }
    multiply_on_tensor_cores("sums", "r0x", step_, level);
    if (pairing_ == Pairing::Twin) {
      multiply_on_tensor_cores("twin", "r0x", step_, level);
      draft_.say("twin.update(0).compute_with(sums.update(0), ", draft_.pick({"ro", "yw"}), ", AlignStart)");
    }
    if (overlaps_) {
      draft_.say(epilogue_ == Epilogue::SecondProduct ? "second" : "sums", ".update(0).gpu_overlap()");
    }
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
    draft_.say("layout(out, ",
               draft_.pick({"dense", "padded", "aligned", "aligned, promised", "transposed", "flipped"}), ")");
    const std::string tile = tile_output();
    spread("out", "xi", "yi", "", "");
    draft_.say("sums.compute_at(out, ", tile, ")");
    draft_.say("sums.store_in(", draft_.pick({"Register", "Register", "Register", "GPUShared", "Global"}), ")");
    spread("sums", "x", "y", "", "");
    draft_.say("sums.update(0).split(r0x, ro, ri, ", step_, ")");
    spread("sums.update(0)", "x", "y", ", ri", ", ro");
    if (columns_ * rows_ * step_ <= 32 && draft_.chance(50)) {
      draft_.say("sums.update(0).unroll(ri)");
    }
    stage_operands(tile);
  }

  Draft &draft_;
  TypeRef type_ = nullptr;
  /// `at_` is a point in the Vars, of which `batch_` is the end.
  std::string sum_type_, batch_, at_;
  std::string late_directives_;
  std::vector<Operand> operands_;
  Left left_{};
  Right right_{};
  Pairing pairing_{};
  Epilogue epilogue_{};
  bool uses_tensor_cores_ = false, overlaps_ = false, uses_tma_ = false, stores_by_tma_ = false,
       is_interleaved_ = false;
  /// A factor that is offset is not zero past the end of k.
  bool is_offset_ = false, is_rescaled_ = false;
  int tile_width_ = 0, tile_height_ = 0, warpgroups_ = 0;
  /// Of k, in each product.
  int step_ = 0, second_step_ = 0;
  /// Of a thread's tile, or a warpgroup's.
  int columns_ = 1, rows_ = 1;
};

} // namespace

void draw_matmul(Draft &draft) {
  MatmulDrawer(draft).draw();
}

} // namespace sylvite::fuzz
