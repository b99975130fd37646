// One instruction at a time, on the values where its definition has a corner.
#include "gpu.h"

namespace sylvite::test {
namespace {

using Arithmetic = Portable;

/// Some PTX, which finds its sources in %a, %b and %c and leaves its result in %x.
/// With an `h` or `d` after the letter (%ah, %xd), the same value is in a register of 16 or 64 bits.
struct Case {
  const char *code;
  uint64_t expected;
  uint64_t a, b = 0, c = 0;
};

void expect_results(const std::vector<Case> &cases) {
  TestKernel kernel{.body = "", .threads = 1, .input = {}, .output_words = 2 * cases.size()};
  for (size_t i = 0; i < cases.size(); i++) {
    kernel.body += "{ .reg .b16 %ah, %bh, %ch, %xh; .reg .b32 %a, %b, %c, %x; .reg .b64 %ad, %bd, %cd, %xd;\n";
    for (const auto &[name, value] : {std::pair("%a", cases[i].a), {"%b", cases[i].b}, {"%c", cases[i].c}}) {
      kernel.body += join("ld.global.b64 ", name, "d, [%in+", kernel.input.size() * 4, "]; cvt.u32.u64 ", name, ", ",
                          name, "d; cvt.u16.u64 ", name, "h, ", name, "d;\n");
      kernel.input.insert(kernel.input.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)});
    }
    const std::string_view code = cases[i].code;
    const char *store = code.find("%xd") != std::string_view::npos   ? "b64 [%d0], %xd"
                        : code.find("%xh") != std::string_view::npos ? "b16 [%d0], %xh"
                                                                     : "b32 [%d0], %x";
    kernel.body += join(code, ";\nadd.u64 %d0, %out, ", i * 8, "; st.global.", store, "; }\n");
  }
  const Words results = kernel.run();
  for (size_t i = 0; i < cases.size(); i++) {
    const uint64_t result = results[2 * i] | uint64_t{results[2 * i + 1]} << 32;
    EXPECT_EQ(result, cases[i].expected) << cases[i].code << " gives 0x" << std::hex << result;
  }
}

constexpr uint64_t ones = ~uint64_t{0}, top = uint64_t{1} << 63;
constexpr uint32_t one = 0x3f800000, minus_one = 0xbf800000, two = 0x40000000, three = 0x40400000, nan = 0x7fffffff,
                   infinity = 0x7f800000, minus_zero = 0x80000000;
constexpr uint64_t one_double = 0x3ff0000000000000, three_double = 0x4008000000000000;

TEST_F(Arithmetic, Integers) {
  expect_results({
      {"add.s32 %x, %a, %b", 0x80000000, 0x7fffffff, 1},
      {"add.sat.s32 %x, %a, %b", 0x7fffffff, 0x7fffffff, 1},
      {"sub.sat.s32 %x, %a, %b", 0x80000000, 0x80000000, 1},
      {"add.s16x2 %x, %a, %b", 0x00030000, 0x0001ffff, 0x00020001},
      {"sub.s16 %xh, %ah, %bh", 0xffff, 0, 1},
      {"mul.hi.s32 %x, %a, %b", 0xffffffff, 0xffffffff, 5},
      {"mul.hi.u32 %x, %a, %b", 4, 0xffffffff, 5},
      {"mul.hi.u64 %xd, %ad, %bd", ones - 1, ones, ones},
      {"mul.hi.s64 %xd, %ad, %bd", top / 2, top, top},
      {"mul.wide.s32 %xd, %a, %b", ones - 4, 0xffffffff, 5},
      {"mad.wide.u16 %x, %ah, %bh, %c", 0xfffe0002, 0xffff, 0xffff, 1},
      {"mul24.lo.s32 %x, %a, %b", 0xfffffffd, 0x55ffffff, 3},
      {"mul24.hi.u32 %x, %a, %b", 0x2ff, 0x55ffffff, 3},
      {"div.s32 %x, %a, %b", 0xfffffffd, 0xfffffff9, 2},
      {"rem.s32 %x, %a, %b", 0xffffffff, 0xfffffff9, 2},
      {"div.s64 %xd, %ad, %bd", top, top, ones},
      {"rem.u16 %xh, %ah, %bh", 5, 0xffff, 10},
      {"min.s32 %x, %a, %b", 0xffffffff, 0xffffffff, 1},
      {"min.u32 %x, %a, %b", 1, 0xffffffff, 1},
      {"max.s16x2 %x, %a, %b", 0x00010002, 0xffff0002, 0x00018000},
      {"min.relu.s32 %x, %a, %b", 0, 0xffffffff, 1},
      {"abs.s16 %xh, %ah", 2, 0xfffe},
      {"neg.s64 %xd, %ad", ones, 1},
      {"sad.s32 %x, %a, %b, %c", 14, 0xffffffff, 3, 10},
      {"dp4a.s32.u32 %x, %a, %b, %c", 0xffffff11, 0x030201ff, 0x010101ff, 10},
      {"dp2a.hi.u32.s32 %x, %a, %b, %c", 14, 0x00020003, 0xff020000, 10},
      {"add.cc.u32 %c, %a, %b; addc.u32 %x, 5, 0", 6, 0xffffffff, 1},
      {"sub.cc.u64 %cd, %ad, %bd; subc.u64 %xd, 5, 0", 4, 0, 1},
      {"mad.lo.cc.u32 %c, %a, %b, %c; madc.hi.u32 %x, %a, %b, 0", 2, 0xffffffff, 2, 2},
  });
}

TEST_F(Arithmetic, Bits) {
  expect_results({
      {"shl.b32 %x, %a, %b", 0, 1, 32},
      {"shr.s32 %x, %a, %b", 0xffffffff, 0x80000000, 100},
      {"shr.u16 %xh, %ah, %b", 0x4000, 0x8000, 1},
      {"shf.l.wrap.b32 %x, %a, %b, %c", 0x0000002f, 0xf0000000, 2, 36},
      {"shf.r.clamp.b32 %x, %a, %b, %c", 2, 0xf0000000, 2, 36},
      {"bfe.s32 %x, %a, %b, %c", 0xfffffffa, 0xa0, 4, 4},
      {"bfe.u32 %x, %a, %b, %c", 0xf, 0xf0000000, 28, 20},
      {"bfi.b32 %x, %a, %b, %c, 4", 0xffffff5f, 0x15, 0xffffffff, 4},
      {"prmt.b32 %x, %a, %b, %c", 0xff881155, 0x44332211, 0x88776655, 0xf704},
      {"prmt.b32.b4e %x, %a, %b, %c", 0x77881122, 0x44332211, 0x88776655, 1},
      {"lop3.b32 %x, %a, %b, %c, 0xca", 0xca, 0xf0, 0xcc, 0xaa},
      {"not.b16 %xh, %ah", 0xff00, 0xff},
      {"cnot.b32 %x, %a", 1, 0},
      {"popc.b64 %x, %ad", 64, ones},
      {"clz.b32 %x, %a", 32, 0},
      {"bfind.s32 %x, %a", 1, 0xfffffffc},
      {"bfind.shiftamt.u64 %x, %ad", 62, 2},
      {"bfind.u32 %x, %a", 0xffffffff, 0},
      {"brev.b32 %x, %a", 0xc0000000, 3},
      {"bmsk.clamp.b32 %x, %a, %b", 0xfffffff0, 4, 40},
      {"szext.wrap.s32 %x, %a, %b", 0xfffffff8, 8, 4},
      {"mov.b64 %xd, {%a, %b}", 0x200000001, 1, 2},
      {"mov.b32 {_, %xh}, %a", 0x1234, 0x12345678},
  });
}

TEST_F(Arithmetic, Floats) {
  expect_results({
      {"add.rn.f32 %x, %a, %b", one, one, 1},
      {"add.rp.f32 %x, %a, %b", one + 1, one, 1},
      {"sub.rz.f32 %x, %a, %b", one - 1, one, 1},
      {"sub.rm.f32 %x, %a, %b", minus_zero, one, one},
      {"add.f32 %x, %a, %b", 2, 1, 1},
      {"add.ftz.f32 %x, %a, %b", 0, 1, 1},
      {"mul.rn.ftz.f32 %x, %a, %b", 0, 0x00ffffff, 0x3f000000}, // Tiny, though it rounds to a normal.
      {"add.sat.f32 %x, %a, %b", one, one, one},
      {"mul.rz.f32 %x, %a, %a", infinity - 1, 0x7f000000},
      {"mul.f32 %x, %a, %b", nan, infinity, 0},
      {"fma.rn.f32 %x, %a, %a, %b", 0x28800000, one + 1, minus_one + 2},
      {"fma.rm.f64 %xd, %ad, %ad, %bd", one_double - 1, one_double, top + 1},
      {"div.rn.f32 %x, %a, %b", 0x3eaaaaab, one, three},
      {"div.rz.f32 %x, %a, %b", 0x3eaaaaaa, one, three},
      {"div.approx.f32 %x, %a, %b", 0, 0x7f000000, 0x7f000000},
      {"div.full.f32 %x, %a, %b", one, 0x7f000000, 0x7f000000},
      {"rcp.rp.f64 %xd, %ad", 0x3fd5555555555556, three_double},
      {"sqrt.rn.f32 %x, %a", 0x3fb504f3, two},
      {"ex2.approx.ftz.f32 %x, %a", 0x41000000, three},
      {"rsqrt.approx.f32 %x, %a", infinity, 0},
      {"min.f32 %x, %a, %b", one, nan, one},
      {"min.NaN.f32 %x, %a, %b", nan, nan, one},
      {"min.f32 %x, %a, %b", minus_zero, 0, minus_zero},
      {"max.f16x2 %x, %a, %b", 0x40003c00, 0x40007e00, 0x3c003c00},
      {"neg.bf16x2 %x, %a", 0xbf803f80, 0x3f80bf80},
      {"abs.f64 %xd, %ad", one_double, one_double | top},
      {"copysign.f32 %x, %a, %b", minus_one, minus_zero, one},
      {"add.f16 %xh, %ah, %bh", 0x7c00, 0x7bff, 0x4c00},
      {"mul.rn.f16 %xh, %ah, %bh", 2, 3, 0x3800},
      {"fma.rn.bf16 %xh, %ah, %bh, %ch", 0x3fc1, 0x3f81, 0x3fc0, 0x8080}, // Just under a tie.
      {"fma.rn.relu.f16x2 %x, %a, %a, %b", 0x00004000, 0x3c003c00, 0xc0003c00},
  });
}

TEST_F(Arithmetic, Conversions) {
  expect_results({
      {"cvt.s32.s8 %x, %a", 0xffffff80, 0x180},
      {"cvt.s8.s32 %x, %a", 0xffffff80, 0x180},
      {"cvt.u64.s32 %xd, %a", ones, 0xffffffff},
      {"cvt.sat.u8.s32 %x, %a", 0, 0xffffffff},
      {"cvt.sat.s16.u32 %xh, %a", 0x7fff, 0xffffffff},
      {"cvt.pack.sat.u8.s32.b32 %x, %a, %b, %c", 0x1234ff00, 300, 0xffffffff, 0x1234},
      {"cvt.rni.s32.f32 %x, %a", 2, 0x40200000},
      {"cvt.rmi.s32.f32 %x, %a", 0xffffffff, minus_zero + 1},
      {"cvt.rzi.s32.f32 %x, %a", 0x7fffffff, infinity},
      {"cvt.rzi.u32.f32 %x, %a", 0, minus_one},
      {"cvt.rzi.s32.f32 %x, %a", 0, nan},
      {"cvt.rzi.s64.f32 %xd, %a", top, nan},
      {"cvt.rpi.f32.f32 %x, %a", two, one + 1},
      {"cvt.sat.f32.f32 %x, %a", 0, nan},
      {"cvt.rn.f32.u64 %x, %ad", 0x5f000001, top + (uint64_t{1} << 39) + 1},
      {"cvt.rz.f32.s32 %x, %a", 0x4effffff, 0x7fffffff},
      {"cvt.rn.f16.f32 %xh, %a", 0x3c00, 0x3f801000},
      {"cvt.rn.f16.f32 %xh, %a", 1, 0x33000001},
      {"cvt.rn.f16.f64 %xh, %ad", 0x3c01, 0x3ff0020000000001},
      {"cvt.rn.satfinite.f16.f32 %xh, %a", 0x7bff, infinity},
      {"cvt.rn.bf16x2.f32 %x, %a, %b", 0x3f824000, 0x3f818000, two},
      {"cvt.rn.relu.f16x2.f32 %x, %a, %b", 0x4000, minus_one, two},
      {"cvt.f32.f16 %x, %ah", 0x33800000, 1},
      {"cvt.f64.f32 %xd, %a", three_double, three},
      {"cvt.rna.tf32.f32 %x, %a", 0x3f802000, 0x3f801000},
  });
}

TEST_F(Arithmetic, Comparisons) {
  expect_results({
      {"setp.lt.s32 %p0, %a, %b; selp.b32 %x, 7, 9, %p0", 7, 0xffffffff, 0},
      {"setp.lo.u32 %p0, %a, %b; selp.b32 %x, 7, 9, %p0", 9, 0xffffffff, 0},
      {"setp.ne.f32 %p0, %a, %b; selp.b32 %x, 7, 9, %p0", 9, nan, 0},
      {"setp.neu.f32 %p0, %a, %b; selp.b32 %x, 7, 9, %p0", 7, nan, 0},
      {"setp.gt.or.u32 %p0|%p1, %a, %b, !%first; selp.b32 %x, 7, 9, %p1", 9, 1, 0},
      {"setp.eq.f16x2 %p0|%p1, %a, %b; xor.pred %p0, %p0, %p1; selp.b32 %x, 7, 9, %p0", 7, 0x80003c00, 0},
      {"set.ge.f32.s32 %x, %a, %b", one, 1, 1},
      {"set.lt.u32.f16x2 %x, %a, %b", 0xffff0000, 0x00003c00, 0x3c003c00},
      {"testp.subnormal.f32 %p0, %a; selp.b32 %x, 7, 9, %p0", 7, 1},
      {"testp.finite.f64 %p0, %ad; selp.b32 %x, 7, 9, %p0", 9, 0x7ff0000000000000},
  });
}

TEST_F(Arithmetic, NarrowLoadsAndAtomics) {
  expect_results({
      {"st.shared.b32 [%tile], %a; ld.shared.s8 %xd, [%tile+1]", ones - 1, 0xfe00},
      {"st.shared.b32 [%tile], %a; ld.shared.v2.u8 {%b, %x}, [%tile]", 0xfe, 0xfe00},
      {"st.shared.b32 [%tile], %a; atom.shared.inc.u32 %c, [%tile], %b; ld.shared.b32 %x, [%tile]", 0, 5, 5},
      {"st.shared.b32 [%tile], %a; atom.shared.dec.u32 %c, [%tile], %b; ld.shared.b32 %x, [%tile]", 5, 0, 5},
      {"st.shared.b32 [%tile], %a; red.shared.min.s32 [%tile], %b; ld.shared.b32 %x, [%tile]", 0xffffffff, 1, ones},
      {"st.shared.b64 [%tile], %ad; atom.shared.cas.b64 %ad, [%tile], %bd, %cd; ld.shared.b64 %xd, [%tile]", 9, 4, 4,
       9},
      {"st.shared.b32 [%tile], %a; atom.shared.exch.b32 %x, [%tile], %b", 4, 4, 5},
      {"st.shared.b32 [%tile], %a; red.shared.add.f32 [%tile], %a; ld.shared.b32 %x, [%tile]", 2, 1},
      {"st.global.b32 [%in], %a; red.global.add.f32 [%in], %a; ld.global.b32 %x, [%in]", 0, 1},
      {"st.global.b32 [%in], %a; red.global.add.noftz.f16x2 [%in], %a; ld.global.b32 %x, [%in]", 0x40000002,
       0x3c000001},
      {"st.global.b16 [%in], %ah; red.global.add.noftz.bf16 [%in], %ah; ld.global.b16 %xh, [%in]", 0x4000, 0x3f80},
  });
}

} // namespace
} // namespace sylvite::test
