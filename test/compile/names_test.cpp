// Names stay text: none can break or add to PTX, a header, JSON, a profile or a path.
#include "compile/aot/module_flags.h"
#include "compile/tables.h"
#include "support/environment.h"
#include "support/ptxas.h"

namespace sylvite::test::naming {
namespace {

using namespace std::string_literals;
using namespace tables;
using sylvite::Buffer;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

const std::vector<std::string> awkward_names = {
    "a \"b\" \\",
    "one\n}\r\n.entry two(\t#error",
    "nul\0byte"s,
    "*/ stop /* // ?\?/",
    "%s%n%lld%",
    "$0 ${x} f$1 $",
    "../../up/.",
    "\xc2\xa0gr\xc3\xb6\xc3\x9f\xf0\x9f\x99\x82\xef\xbb\xbf",
    "\xff\xfe\xc3(",
    "a=b # [c]*",
    " ",
    "",
    std::string(20000, 'n'),
    "shared_memory",
    "class",
    "9.0",
};

std::string without_nul(std::string text) {
  std::ranges::replace(text, '\0', ' ');
  return text;
}

/// Everything in it has this name, or one that is the same once it is made an identifier.
struct Named {
  explicit Named(const std::string &name) : in(Int(32), 1, name), scale(name, 2), staged(name), out(name) {
    const Var x(name), thread(name + "!");
    const RDom r(0, 2, name);
    Func total(name + "?");
    staged(x) = in(x)*scale;
    total(x) += staged(x + r) * counting(name, 8, 1)(r) + counting(name + " ", 16)(r);
    const RVar outer(name.empty() ? name : name + "?"), inner(name + "!");
    total.update().split(r, outer, inner, 2).unroll(outer);
    out(x) = total(x);
    out.gpu_tile(x, thread, 32);
    staged.compute_at(out, x).gpu_threads(x);
    in.set(counting("values", 256));
  }

  ImageParam in;
  Param<int> scale;
  Func staged, out;
};

class AwkwardNames : public WithFiles {
protected:
  /// As C and as C++.
  testing::AssertionResult compiles(const std::string &source) const {
    const std::string arguments = R"( -fsyntax-only -Wall -Wpedantic -Werror -I"$SYLVITE_INCLUDE_DIR" )" +
                                  write("source", source) + " 2>" + folder + "/log";
    for (const char *compiler : {"${CC:-cc} -x c -std=gnu11", "${CXX:-c++} -x c++ -std=gnu++20"}) {
      const std::string command = compiler + arguments;
      if (std::system(command.c_str()) != 0) { // NOLINT(bugprone-command-processor): no name is part of it.
        return testing::AssertionFailure() << read("log").substr(0, 2000);
      }
    }
    return testing::AssertionSuccess();
  }
};

TEST_F(AwkwardNames, ChangeOnlyCommentsAndIdentifiersInPtx) {
  const auto ptx_of = [](const std::string &name) {
    const Func out = Named(name).out;
    out.set_compile_options({.placement = {.strategy = PlacementStrategy::FirstCome}});
    return out.compile_to_ptx(sm80);
  };
  const auto line_count = std::ranges::count(ptx_of("plain"), '\n');
  for (const std::string &name : awkward_names) {
    const std::string ptx = ptx_of(name);
    EXPECT_EQ(std::ranges::count(ptx, '\n'), line_count) << name;
    const Assembly assembly = assemble_ptx(ptx, "sm_80");
    EXPECT_TRUE(assembly.ok) << name << assembly.log;
  }
}

TEST_F(AwkwardNames, RunAndSurviveAProfileAndADump) {
  const ScopedVariable dump("SYLVITE_DUMP", (folder + "/dump/inner").c_str());
  for (const std::string &name : awkward_names) {
    SCOPED_TRACE(name.substr(0, 40));
    Named named(name);
    named.out.set_compile_options({.placement = {.count_reads = true}});
    EXPECT_EQ(Buffer<int>(named.out.realize({40}, gpu))(39), 39 * 2 + 40 * 4 + 1);
    named.out.compiled_module(gpu).write_profile(folder + "/profile");
    named.out.set_compile_options(
        {.placement = {.strategy = PlacementStrategy::ProfileGuided, .profile = folder + "/profile"}});
    const ScopedVariable no_ptxas("SYLVITE_PTXAS", "/absent");
    const Report report = named.out.compiled_module(gpu).report();
    EXPECT_THAT(in_bank(report), SizeIs(2));
    EXPECT_THAT(report.warnings, IsEmpty());
  }
  EXPECT_THAT(files(), ElementsAre("dump", "profile"));
  const auto count_in = [&](const char *path) {
    return std::ranges::distance(std::filesystem::directory_iterator(folder + path));
  };
  EXPECT_EQ(count_in("/dump"), 1);
  EXPECT_EQ(count_in("/dump/inner"), 4 * awkward_names.size());
}

TEST_F(AwkwardNames, LeaveMessagesWhole) {
  for (const std::string &name : awkward_names) {
    SCOPED_TRACE(name.substr(0, 40));
    const Var x("x");
    ImageParam in(Int(32), 1, name);
    const std::string start = without_nul(in.name()).substr(0, 100);
    Func out(name);
    out(x) = in(x);
    EXPECT_THAT([&] { out.vectorize(Var("absent")); }, fails_with("absent"));
    in.set(counting("values", 16));
    EXPECT_THAT([&] { out.realize({5}, get_host_target()); }, fails_with<RuntimeError>(start, "is accessed at 4"));
  }
}

TEST_F(AwkwardNames, ArePrintedAndTracedAsTheyAre) {
  static std::vector<std::string> heard;
  JITUserContext context;
  context.handlers.custom_print = [](JITUserContext *, const char *text) { heard.emplace_back(text); };
  context.handlers.custom_error = context.handlers.custom_print;
  context.handlers.custom_trace = [](JITUserContext *, const sylvite_trace_event_t *event) {
    if (event->event == sylvite_trace_tag) {
      heard.push_back(event->func + "|"s + event->trace_tag);
    }
    return 0;
  };
  for (const std::string &name : awkward_names) {
    const Var x("x");
    Func out(name);
    out(x) = require(x == 0, print(x, name, 7), name, 8);
    out.trace_stores().add_trace_tag(name);
    heard.clear();
    out.realize(&context, Buffer<int>(2), get_host_target());
    const std::string text = without_nul(name);
    EXPECT_THAT(heard,
                AllOf(testing::Contains(without_nul(out.name()) + "|" + text), testing::Contains("0 " + text + " 7\n"),
                      testing::Contains(HasSubstr(text.substr(text.size() > 100 ? text.size() - 100 : 0) + " 8"))));
  }
}

TEST_F(AwkwardNames, ArePrintedByAKernel) {
  std::string text;
  for (const std::string &name : awkward_names) {
    text += name.substr(0, 100);
  }
  Func out("out");
  out() = print(1, text, select(Param<bool>("which", true), Expr(text), Expr("other")));
  out.gpu_single_thread();
  EXPECT_TRUE(assemble_ptx(out.compile_to_ptx(sm80)).ok);
  testing::internal::CaptureStdout();
  out.realize({}, gpu);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), without_nul("1 " + text + " " + text + "\n"));
}

TEST_F(AwkwardNames, AreEscapedInJsonAndCannotForgeFigures) {
  const std::string forged = ".entry kernel0_out( __local_depot0[1]", odd = "\"\\\n\0\xff\xc3\xa9"s;
  const Var x("x"), y("y");
  Func values(odd), out("out");
  values(x, y) = counting(forged, 256)(y % 64) + x;
  out(x) = sum(values(x, RDom(0, 64)));
  out.gpu_tile(x, Var("xi"), 32);
  values.compute_at(out, Var("xi")).store_in(MemoryType::Stack);
  const std::string ptxas = write("ptxas", "#!/bin/sh\necho 'Function properties for kernel0_out'\n"
                                           "echo 300 bytes stack frame, 100 bytes spill stores\n");
  std::filesystem::permissions(ptxas, std::filesystem::perms::owner_all);
  const ScopedVariable spilling("SYLVITE_PTXAS", ptxas.c_str());
  const Report report = out.compiled_module(gpu).report();
  EXPECT_EQ(report.kernels[0].spill_bytes, report.measured_by == "ptxas" ? 300 - 256 : 0);
  EXPECT_THAT(kernel(0, odd).compiled_module(gpu).report().to_json(),
              HasSubstr("\"name\": \"\\\"\\\\\\n\\u0000\xef\xbf\xbd\xc3\xa9\""));
}

TEST_F(AwkwardNames, CanBePickedByARule) {
  for (const auto &[name, pattern] : std::vector<std::pair<std::string, std::string>>{
           {"a=b", "a\\=b"}, {"a#b", "a\\#b"}, {"a\nb", "a?b"}, {"a\0b"s, "a?b"}, {"a*", "a\\*"}, {"\xff[", "\xff["}}) {
    const Func out = sum_of({counting(name, 64), counting("a", 128)});
    const std::string rules = write("rules", "a = constant\n" + pattern + " = constant # why\na = global\n");
    out.set_compile_options({.placement = {.files = {rules}}});
    const ScopedVariable no_ptxas("SYLVITE_PTXAS", "/absent");
    EXPECT_THAT(in_bank(out.compiled_module(gpu).report()), ElementsAre(name));
  }
}

TEST_F(AwkwardNames, GiveHeadersThatCompile) {
  if (std::getenv("SYLVITE_INCLUDE_DIR") == nullptr) {
    GTEST_SKIP() << "This test needs the headers and compilers, which CTest names.";
  }
  std::vector<std::string> names = awkward_names;
  for (const char *word : {"_Bool", "INT32_MAX", "SIZE_MAX", "UINT8_C", "uint_fast8_t", "max_align_t", "nullptr_t",
                           "SYLVITE_GENERATED_class", "_STDINT_H", "stdin", "main", "WCHAR_MIN", "intmax_t"}) {
    names.emplace_back(word);
  }
  std::string source;
  for (const std::string &name : names) {
    Named named(name);
    named.out.compile_to_header(folder + "/header.h", {named.in, named.scale}, "", sm80);
    // Several have one function name.
    const std::string header = read("header.h");
    const size_t guard = header.find("#define ") + 8;
    source += header + "#undef " + header.substr(guard, header.find('\n', guard) - guard) + "\n";
  }
  EXPECT_TRUE(compiles(source));
}

TEST_F(AwkwardNames, AreRefusedForExternFunctions) {
  std::vector<std::string> names = {"",         "9lives",           "a b",
                                    "a\0b"s,    "llvm.trap",        "sylvite_pipeline",
                                    "\xc3\xa9", "sylvite_rt_begin", "sylvite_pipeline_kernels"};
  const Var x("x");
  for (const std::string &name : names) {
    Func calling("calling");
    calling(x) = call_extern(Int(32), name, {x});
    EXPECT_THAT([&] { calling.compile_jit(); }, fails_with("C function")) << name;
    EXPECT_THAT(
        [&] {
          Func stage("stage");
          stage.define_extern(name, {}, Int(32), 1);
          stage.compile_to_object(folder + "/stage.o", {}, "stage", get_host_target());
        },
        fails_with("C function"))
        << name;
  }
  names.insert(names.end(),
               {"_", "$", "WARP_SZ", "shared_memory", "kernel1_out", "table0_a", "param0", "__local_depot0"});
  for (const std::string &name : names) {
    const Func out = kernel(call_extern(Int(32), name, {x}));
    out.set_compile_options({.linked_code = {DeviceCode::from_memory("\x50\xed\x55\xba"s + std::string(12, 0), "x")}});
    EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("device function")) << name;
  }
}

TEST_F(AwkwardNames, CannotAddToAMakeRule) {
  EXPECT_EQ(ir::dependency_rule({"/a b:$c#"}, {}), "/a\\ b\\:$$c\\#:\n");
  EXPECT_THAT([] { ir::dependency_rule({"/a\n\techo"}, {}); }, fails_with("line end"));
}

TEST_F(AwkwardNames, APathWithANulIsRefused) {
  const Func out = kernel(1);
  EXPECT_THAT([&] { out.compile_to_file(folder + "/a\0b"s, {}, "out", sm80); }, fails_with("NUL"));
  EXPECT_THAT([&] { DeviceCode::from_file("/dev/null\0.ptx"s); }, fails_with("NUL"));
  out.set_compile_options({.placement = {.count_reads = true}});
  EXPECT_THAT([&] { out.compiled_module(gpu).write_profile(folder + "/a\0b"s); }, fails_with("NUL"));
  EXPECT_THAT(files(), IsEmpty());
}

} // namespace
} // namespace sylvite::test::naming
