// The generators that the other files of this folder run and call.
#include <sylvite/sylvite.h>

using namespace sylvite;

namespace {

class Blur : public Generator<Blur> {
public:
  GeneratorParam<int> radius{"radius", 1, 0, 8};
  GeneratorParam<bool> is_tiled{"is_tiled", true};
  GeneratorParam<LoopLevel> level{"level", LoopLevel::inlined()};
  Input<Buffer<uint16_t, 2>> image{"image"};
  Input<int> gain{"gain", 1, 1, 4};
  Output<Buffer<uint16_t, 2>> blurred{"blurred"};

  void generate() {
    // The constraint comes before the Output has its Func.
    blurred.dim(0).set_min(0);
    rows_(x_, y_) = image(x_, y_) + image(x_ + radius, y_) + image(x_ + 2 * radius, y_);
    Func unnamed;
    unnamed(x_, y_) = rows_(x_, y_) * cast<uint16_t>(gain);
    blurred = unnamed;
    add_requirement(image.height() < 1000, "image is too tall");
  }

  void schedule() {
    rows_.compute_at(level);
    if (get_target().has_gpu_feature() && is_tiled) {
      blurred.gpu_tile(x_, y_, Var("xi"), Var("yi"), 8, 4);
    }
  }

private:
  Var x_{"x"}, y_{"y"};
  Func rows_{"rows"};
};

/// Every kind of scalar, under names that C could not use.
class Scalars : public Generator<Scalars> {
public:
  Input<bool> flag{"true"};
  Input<int8_t> tiny{"int"};
  Input<uint16_t> small{"NULL"};
  Input<int64_t> large{"*/"};
  Input<float> single{"class", 0.5F};
  Input<double> wide{"2nd"};
  Input<float16_t> half{"scalars"};
  Input<void *> unused{"__LINE__", nullptr};
  Output<double> total{"errno"};

  void generate() {
    total() = select(flag, Expr(1.0), Expr(0.0)) + tiny + small + large + single + wide + cast<double>(half);
  }
};

class Lookup : public Generator<Lookup> {
public:
  Output<Func> output{"output", Int(32), 1};

  void generate() {
    Buffer<int> squares(3, 16, "squares");
    squares.for_each_element([&](int column, int row) { squares(column, row) = column == 1 ? row * row : -1; });
    squares.slice(0, 1);
    squares.translate(0, -4);
    const Var x("x");
    output(x) = squares(x);
    if (target.value().has_gpu_feature()) {
      output.gpu_tile(x, Var("thread"), 8);
    }
  }
};

/// Arrays, Tuples, and what the command line and configure() fill in.
class Layers : public Generator<Layers> {
public:
  enum class Fold { Sum, Max };

  GeneratorParam<int> extras{"extras", 0};
  GeneratorParam<Fold> fold{"fold", Fold::Sum, {{"sum", Fold::Sum}, {"max", Fold::Max}}};
  GeneratorParam<Type> result_type{"result_type", Int(32)};
  Input<Buffer<>[]> images{"images"};
  Input<int[2]> weights{"weights", 1, 0, 100};
  Input<Func> offset{"offset", Int(32), 1};
  Output<Func[]> weighted{"weighted", 1};
  Output<Buffer<>> both{"both", {Int(32), Float(32)}, 1};

  void configure() {
    weighted.set_type(result_type.value());
    for (int i = 0; i < extras; i++) {
      extras_.push_back(add_input<int>("extra_" + std::to_string(i)));
    }
    count_ = add_output<int>("count");
  }

  void generate() {
    const Var x("x");
    weighted.resize(images.size());
    Expr folded = offset(x), extra = 0;
    for (size_t i = 0; i < images.size(); i++) {
      weighted[i](x) = cast(result_type, images[i](x) * weights[i]);
      folded = fold == Fold::Max ? max(folded, images[i](x)) : folded + images[i](x);
    }
    for (const Input<int> *input : extras_) {
      extra = extra * 10 + *input;
    }
    both(x) = Tuple(folded, cast<float>(extra));
    (*count_)() = max(extras, 1);
  }

private:
  std::vector<Input<int> *> extras_;
  Output<int> *count_ = nullptr;
};

/// Writes the GPU generation that it was scheduled for, or -1 on the CPU.
class Generation : public Generator<Generation> {
public:
  Output<Buffer<int, 0>> capability{"capability"};

  void generate() {
    capability() = get_target().get_cuda_capability_lower_bound();
    if (get_target().has_gpu_feature()) {
      capability.gpu_single_thread();
    }
  }
};

/// One schedule, which is wgmma fed by TMA on sm_90 and mma.sync fed by cp.async elsewhere.
class TensorProduct : public Generator<TensorProduct> {
public:
  Input<Buffer<bfloat16_t, 2>> a{"a"}, b{"b"};
  Output<Buffer<float, 2>> c{"c"};

  void generate() {
    const Var x("x"), y("y"), xi("xi"), yi("yi"), yw("yw");
    const RDom k(0, a.width(), "k");
    const RVar ko("ko"), ki("ki");
    Func product("product");
    product(x, y) += cast<float>(a(k, y)) * cast<float>(b(k, x));
    c(x, y) = product(x, y);

    c.tile(x, y, xi, yi, 16, 64).gpu_blocks(x, y);
    product.compute_at(c, x)
        .update()
        .split(k, ko, ki, 16)
        .split(y, yw, yi, 64)
        .reorder(x, yi, ki, yw, ko)
        .gpu_warpgroups(yw)
        .tile_matmul(ki, x, yi);
    const bool has_tma = get_target().get_cuda_capability_lower_bound() == 90;
    for (Func tile : {a.in(), b.in()}) {
      tile.compute_at(product, ko)
          .store_in(MemoryType::GPUSharedAsync)
          .ring_buffer(2)
          .gpu_copy(has_tma ? CopyEngine::TMA : CopyEngine::Threads);
    }
  }
};

class Affine : public Generator<Affine> {
public:
  GeneratorParam<int> bias{"bias", 0};
  Input<Func> values{"values", 1};
  Input<Buffer<>> shape{"shape"};
  Input<float> factor{"factor"};
  Output<Func> result{"result"};

  void generate() {
    const Var x("x");
    result(x) = values(x) * factor + bias + shape.width();
  }
};

/// Uses another generator twice.
class Composed : public Generator<Composed> {
public:
  GeneratorParam<bool> is_mistaken{"is_mistaken", false};
  Input<Buffer<float, 1>> input{"input"};
  Input<float> factor{"factor"};
  Output<Buffer<float, 1>> output{"output"};

  void generate() {
    const auto first = create<Affine>();
    first->bias.set(100);
    first->apply(input, input, factor + 1);
    output = (is_mistaken ? apply<Affine>(input, first->result, 2) : apply<Affine>(first->result, input, 2))->result;
  }
};

class Faulty : public Generator<Faulty> {
public:
  GeneratorParam<std::string> fault{"fault", ""};
  GeneratorParam<float> share{"share", 0.F, 0.F, 0.1F};
  Output<Buffer<float, 1>> output{"output"};

  void configure() {
    if (fault == "twice" || (fault == "varies" && get_target().has_gpu_feature())) {
      add_input<int>(fault == "twice" ? "output" : "extra");
    }
  }

  void generate() {
    const Var x("x");
    if (fault == "late") {
      add_input<int>("late");
    } else if (fault == "type") {
      output = lambda(x, x);
    } else if (fault == "stray") {
      output(x) = Param<float>("stray");
    } else if (fault != "undefined") {
      output(x) = x * share;
    }
  }
};

/// Needs the device function in doubled.ptx.
class Tables : public Generator<Tables> {
public:
  Input<Buffer<int, 1>> gains{"gains"};
  Output<Buffer<int, 2>> output{"output"};

  void generate() {
    const Var x("x"), y("y");
    Buffer<int> offsets(4, "offsets");
    offsets.fill(100);
    offsets.store_in(MemoryType::Constant);
    gains.set_max_size_in_bytes(16);
    output(x, y) = call_extern(Int(32), "doubled", {gains(y)}) + offsets(y);
    output.gpu_tile(x, y, Var("xi"), Var("yi"), 32, 1);
  }
};

} // namespace

SYLVITE_REGISTER_GENERATOR(Tables, tables)
SYLVITE_REGISTER_GENERATOR(Blur, blur)
SYLVITE_REGISTER_GENERATOR_ALIAS(wide_blur, blur, {{"radius", "3"}, {"level", "root"}})
SYLVITE_REGISTER_GENERATOR(Scalars, scalars)
SYLVITE_REGISTER_GENERATOR(Lookup, lookup)
SYLVITE_REGISTER_GENERATOR(Layers, layers, stubs::Layers)
SYLVITE_REGISTER_GENERATOR(Generation, generation)
SYLVITE_REGISTER_GENERATOR(TensorProduct, tensor_product)
SYLVITE_REGISTER_GENERATOR(Composed, composed)
SYLVITE_REGISTER_GENERATOR(Faulty, faulty)
