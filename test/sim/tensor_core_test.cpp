// The layouts of mma, wgmma and ldmatrix, written out as the PTX manual gives them. Operands are small integers,
// so that every sum is exact on any hardware.
#include "gpu.h"

#include <bit>
#include <cstring>

namespace sylvite::test {
namespace {

using TensorCores = Portable;

struct Element {
  std::string name;
  uint32_t bytes;

  uint32_t encode(int value) const {
    const auto single = std::bit_cast<uint32_t>(static_cast<float>(value));
    if (name == "f16") {
      return value == 0 ? 0 : (single >> 16 & 0x8000) | ((single & 0x7fffffff) - (112 << 23)) >> 13;
    }
    return name == "bf16" ? single >> 16 : name == "tf32" || name == "f32" ? single : value;
  }
  /// The element at (row, column) of an operand.
  int value(uint32_t seed, uint32_t row, uint32_t column) const {
    return static_cast<int>((seed + row * 977 + column * column * 31 + column) * 2654435761U >> 29) -
           (name == "u8" ? -125 : 4);
  }
  void put(Words &words, size_t byte, int value) const {
    const uint32_t bits = encode(value);
    std::memcpy(reinterpret_cast<char *>(words.data()) + byte, &bits, bytes);
  }
};

const Element f16{"f16", 2}, bf16{"bf16", 2}, tf32{"tf32", 4}, f32{"f32", 4}, s8{"s8", 1}, u8{"u8", 1}, s32{"s32", 4};

struct Product {
  Element sum, a, b;
  uint32_t m, n, k;

  int a_at(uint32_t row, uint32_t depth) const { return a.value(1, row, depth); }
  int b_at(uint32_t depth, uint32_t column) const { return b.value(2, column, depth); }
  int at(uint32_t row, uint32_t column) const {
    int total = 0;
    for (uint32_t depth = 0; depth < k; depth++) {
      total += a_at(row, depth) * b_at(depth, column);
    }
    return total;
  }
  std::string name() const { return join("m", m, "n", n, "k", k); }
  std::string types() const { return join(sum.name, ".", a.name, ".", b.name); }
  uint32_t threads() const { return m == 64 ? 128 : 32; }
  uint32_t sum_registers() const { return m * n * sum.bytes / 4 / threads(); }
};

std::string registers(uint32_t first, uint32_t count) {
  std::string list;
  for (uint32_t i = 0; i < count; i++) {
    list += join(i == 0 ? "{" : ", ", "%r", first + i);
  }
  return list + "}";
}

/// In memory, register r of thread t is word r * threads + t.
std::string load_registers(uint32_t first, uint32_t count, uint32_t threads, uint32_t offset = 0) {
  std::string code;
  for (uint32_t i = 0; i < count; i++) {
    code += join("ld.global.b32 %r", first + i, ", [%my_in+", offset + i * threads * 4, "];\n");
  }
  return code;
}

std::string store_registers(uint32_t first, uint32_t count, uint32_t threads) {
  std::string code;
  for (uint32_t i = 0; i < count; i++) {
    code += join("st.global.b32 [%my_out+", i * threads * 4, "], %r", first + i, ";\n");
  }
  return code;
}

void put_a_fragment(const Product &p, Words &words, size_t first_word) {
  const uint32_t run = 4 / p.a.bytes;
  for (uint32_t row = 0; row < p.m; row++) {
    for (uint32_t k = 0; k < p.k; k++) {
      const uint32_t thread = row / 16 * 32 + row % 8 * 4 + k / run % 4, reg = row / 8 % 2 + k / (4 * run) * 2;
      p.a.put(words, (first_word + reg * p.threads() + thread) * 4 + k % run * p.a.bytes, p.a_at(row, k));
    }
  }
}

Words sum_fragment(const Product &p, int factor) {
  Words words(p.sum_registers() * p.threads());
  for (uint32_t row = 0; row < p.m; row++) {
    for (uint32_t column = 0; column < p.n; column++) {
      const uint32_t thread = row / 16 * 32 + row % 8 * 4 + column / 2 % 4;
      const uint32_t byte = (column / 8 * 4 + row / 8 % 2 * 2 + column % 2) * p.sum.bytes;
      p.sum.put(words, (byte / 4 * p.threads() + thread) * 4 + byte % 4, factor * p.at(row, column));
    }
  }
  return words;
}

/// The first few words that differ.
std::string differences(const Words &actual, const Words &expected) {
  std::string list;
  for (size_t i = 0; i < actual.size() && list.size() < 200; i++) {
    list += actual[i] != expected[i] ? join("word ", i, " is ", actual[i], ", not ", expected[i], "; ") : "";
  }
  return list;
}

TEST_F(TensorCores, MmaInEveryShapeAndType) {
  for (const Product &p : std::vector<Product>{{f32, f16, f16, 16, 8, 16},
                                               {f32, f16, f16, 16, 8, 8},
                                               {f16, f16, f16, 16, 8, 16},
                                               {f32, bf16, bf16, 16, 8, 16},
                                               {f32, bf16, bf16, 16, 8, 8},
                                               {f32, tf32, tf32, 16, 8, 8},
                                               {f32, tf32, tf32, 16, 8, 4},
                                               {s32, s8, s8, 16, 8, 32},
                                               {s32, u8, s8, 16, 8, 16},
                                               {s32, s8, u8, 8, 8, 16}}) {
    Words input(10 * 32);
    put_a_fragment(p, input, 0);
    const uint32_t run = 4 / p.b.bytes;
    for (uint32_t k = 0; k < p.k; k++) {
      for (uint32_t column = 0; column < p.n; column++) {
        p.b.put(input, ((4 + k / (4 * run)) * 32 + column * 4 + k / run % 4) * 4 + k % run * p.b.bytes,
                p.b_at(k, column));
      }
    }
    const std::string sum = registers(6, p.sum_registers());
    const std::string mma =
        join("mma.sync.aligned.", p.name(), ".row.col.", p.types(), ".", p.sum.name, " ", sum, ", ",
             registers(0, p.m * p.k / run / 32), ", ", registers(4, p.k / run / 4), ", ", sum, ";\n");
    const TestKernel twice{join(load_registers(0, 10, 32), mma, mma, store_registers(6, p.sum_registers(), 32)), 32,
                           input, p.sum_registers() * 32};
    EXPECT_EQ(twice.run(), sum_fragment(p, 2)) << mma;
  }
}

/// One of the manual's canonical layouts of a wgmma operand of up to 64 rows or columns, in 8 KB.
struct SharedLayout {
  uint32_t swizzle;
  bool is_transposed;

  uint32_t leading() const { return swizzle == 0 ? 128 : is_transposed ? 2048 : 16; }
  uint32_t stride() const { return swizzle == 0 ? 512 : 1024; }
  uint32_t offset(uint32_t mn, uint32_t k, uint32_t bytes) const {
    if (swizzle == 0) {
      return mn / 8 * stride() + (is_transposed ? mn % 8 * bytes + k % 8 * 16 + k / 8 * leading()
                                                : mn % 8 * 16 + k * bytes % 16 + k * bytes / 16 * leading());
    }
    const uint32_t plain =
        is_transposed ? mn * bytes / swizzle * leading() + mn * bytes % swizzle + k % 8 * swizzle + k / 8 * stride()
                      : mn / 8 * stride() + mn % 8 * swizzle + k * bytes;
    return plain ^ (plain / 128 % (swizzle / 16) * 16);
  }
  uint64_t descriptor(uint32_t start) const {
    const uint64_t mode = swizzle == 0 ? 0 : swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
    return start / 16 | uint64_t{leading() / 16} << 16 | uint64_t{stride() / 16} << 32 | mode << 62;
  }
};

/// Sets the accumulator to the product, and then adds it again.
void expect_wgmma(const Product &p, SharedLayout a, SharedLayout b, bool a_in_registers = false, bool negated = false) {
  Words input(4096 + 4 * 128);
  for (uint32_t k = 0; k < p.k; k++) {
    for (uint32_t i = 0; i < 64; i++) {
      p.a.put(input, a.offset(i, k, p.a.bytes), p.a_at(i, k));
      p.b.put(input, 8192 + b.offset(i, k, p.b.bytes), p.b_at(k, i));
    }
  }
  put_a_fragment(p, input, 4096);
  auto wgmma = [&](int accumulates) {
    return join("wgmma.mma_async.sync.aligned.", p.name(), ".", p.types(), " ", registers(10, p.sum_registers()), ", ",
                a_in_registers ? registers(4, 4) : "%d1", ", %d2, ", accumulates,
                p.a.bytes > 1 ? join(", 1, ", negated ? -1 : 1) : "",
                p.a.bytes == 2 && !a_in_registers ? join(", ", int{a.is_transposed}) : "",
                p.a.bytes == 2 ? join(", ", int{b.is_transposed}) : "", ";\n");
  };
  TestKernel kernel{load_registers(4, 4, 128, 16384), 128, input, p.sum_registers() * 128, 16384};
  for (uint32_t offset = 0; offset < 16384; offset += 512) {
    kernel.body += join("ld.global.b32 %r0, [%my_in+", offset, "]; st.shared.b32 [%my_tile+", offset, "], %r0;\n");
  }
  kernel.body +=
      join("fence.proxy.async; bar.sync 0; cvt.u64.u32 %d0, %tile; shr.u64 %d0, %d0, 4;\n", "add.u64 %d1, %d0, ",
           a.descriptor(0), "U; add.u64 %d2, %d0, ", b.descriptor(8192), "U;\n", "wgmma.fence.sync.aligned;\n",
           wgmma(0), wgmma(1), "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n",
           store_registers(10, p.sum_registers(), 128));
  EXPECT_EQ(differences(kernel.run(), sum_fragment(p, negated ? -2 : 2)), "")
      << wgmma(1) << a.swizzle << " " << b.swizzle;
}

TEST_F(TensorCores, WgmmaInEveryLayout) {
  for (const uint32_t swizzle : {0, 32, 64, 128}) {
    expect_wgmma({f32, bf16, bf16, 64, 64, 16}, {swizzle, false}, {swizzle, true});
    expect_wgmma({f32, f16, f16, 64, 40, 16}, {swizzle, true}, {swizzle, false});
    expect_wgmma({f32, tf32, tf32, 64, 16, 8}, {swizzle, false}, {swizzle, false});
    expect_wgmma({s32, s8, u8, 64, 24, 32}, {swizzle, false}, {swizzle, false});
  }
}

TEST_F(TensorCores, WgmmaWithAInRegisters) {
  expect_wgmma({f32, bf16, bf16, 64, 32, 16}, {}, {128, true}, true);
  expect_wgmma({f16, f16, f16, 64, 8, 16}, {}, {64, false}, true);
  expect_wgmma({f32, tf32, tf32, 64, 8, 8}, {}, {32, false}, true);
  expect_wgmma({s32, u8, s8, 64, 48, 32}, {}, {0, false}, true);
}

TEST_F(TensorCores, WgmmaNegates) {
  expect_wgmma({f32, bf16, bf16, 64, 16, 16}, {128, false}, {128, false}, false, true);

  expect_wgmma({f32, tf32, tf32, 64, 8, 8}, {}, {32, false}, true, true);
}

TEST_F(TensorCores, LoadsAndStoresMatrices) {
  // Element i of the input is i, and row r of all four matrices lies 16 * r bytes in.
  const Words input = tabulate(128, [](uint32_t i) { return 2 * i | (2 * i + 1) << 16; });
  const Words transposed = tabulate(128, [](uint32_t i) {
    const uint32_t first = i / 32 * 64 + i % 4 * 16 + i % 32 / 4;
    return first | (first + 8) << 16;
  });
  auto through_shared = [&](const std::string &store, const std::string &load) {
    return TestKernel{join(load_registers(0, 4, 32), "mad.lo.u32 %r9, %t, 16, %tile;\n",
                           "stmatrix.sync.aligned.m8n8.x4", store, ".shared.b16 [%r9], {%r0, %r1, %r2, %r3};\n",
                           "bar.warp.sync -1;\n", load, store_registers(0, 4, 32)),
                      32, input, 128}
        .run();
  };
  const std::string plain_loads = "ld.shared.b32 %r0, [%my_tile]; ld.shared.b32 %r1, [%my_tile+128];"
                                  "ld.shared.b32 %r2, [%my_tile+256]; ld.shared.b32 %r3, [%my_tile+384];";
  EXPECT_EQ(through_shared("", plain_loads), input);
  EXPECT_EQ(through_shared(".trans", plain_loads), transposed);
  EXPECT_EQ(through_shared("", "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%r0, %r1, %r2, %r3}, [%r9];"),
            transposed);
  EXPECT_EQ(through_shared(".trans", "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}, [%r9];"
                                     "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r9+256];"
                                     "movmatrix.sync.aligned.m8n8.trans.b16 %r3, %r3;"),
            transposed);
}

} // namespace
} // namespace sylvite::test
