// The compile cache: what hits, what must not, and what a folder in a bad state costs.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <thread>

#include "compile/cache/folder.h"
#include "compile/cache/settings.h"
#include "compile/tables.h"
#include "support/environment.h"

namespace sylvite::test::caching {
namespace {

namespace fs = std::filesystem;
using namespace tables;
using sylvite::Buffer;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

class Cache : public WithFiles {
protected:
  /// Whether the one compile in `action` came from the cache.
  static bool hits(const std::function<void()> &action) {
    const CacheStatistics before = cache_statistics();
    action();
    const CacheStatistics after = cache_statistics();
    EXPECT_EQ(after.hits + after.misses, before.hits + before.misses + 1);
    return after.hits > before.hits;
  }
  static bool hits(const Func &out, const Target &target = sm80) {
    return hits([&] { out.compile_to_ptx(target); });
  }

  static Func adding(int value) {
    const Var x("x");
    Func out("out");
    out(x) = x + value;
    return out;
  }
  /// Also checks the answer.
  static bool adding_hits(int value) {
    return hits([&] { EXPECT_EQ(Buffer<int>(adding(value).realize({4}, get_host_target()))(3), 3 + value); });
  }

  static void expect_no_lookup(const std::function<void()> &action) {
    const CacheStatistics before = cache_statistics();
    action();
    EXPECT_EQ(cache_statistics().hits + cache_statistics().misses, before.hits + before.misses);
  }

  ScopedVariable is_on{"SYLVITE_CACHE", nullptr}, place{"SYLVITE_CACHE_DIR", folder.c_str()},
      size{"SYLVITE_CACHE_SIZE", nullptr}, verifies{"SYLVITE_VERIFY", nullptr}, dump{"SYLVITE_DUMP", nullptr};
  Var x{"x"}, y{"y"};
};

TEST_F(Cache, AHitRunsAndReportsAsTheCompileDid) {
  const auto compile = [&] {
    const Func out = kernel(counting("table", 256).store_in(MemoryType::Constant)(x % 64) + 7);
    testing::internal::CaptureStderr();
    const CompiledModule module = out.compiled_module(gpu);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("Warning: table is stored in Constant"));
    EXPECT_EQ(Buffer<int>(out.realize({32, 1}, gpu))(5, 0), 12);
    return module.report();
  };
  Report compiled, cached;
  EXPECT_FALSE(hits([&] { compiled = compile(); }));
  EXPECT_TRUE(hits([&] { cached = compile(); }));
  EXPECT_THAT(cached.passes, ElementsAre(testing::Field(&PassReport::name, "cache")));
  compiled.passes = cached.passes;
  EXPECT_EQ(cached.to_json(), compiled.to_json());
}

TEST_F(Cache, EachChangeToThePipelineMisses) {
  struct Parts {
    ImageParam in{Float(32), 1, "in"};
    Param<int> shift{"shift"};
    Func staged{"staged"}, out{"out"};
    Target target = sm80;
    Expr scale = 2.F;
  };
  using Change = std::function<void(Parts &)>;
  const Var xi("xi");
  const auto is_hit = [&](const Change &early, const Change &late) {
    Parts p;
    early(p);
    p.staged(x) = p.in(x + p.shift) * p.scale;
    p.out(x) = p.staged(x);
    p.out.gpu_tile(x, xi, 32);
    late(p);
    return hits(p.out, p.target);
  };
  const Change nothing = [](Parts &) {};
  EXPECT_FALSE(is_hit(nothing, nothing));
  EXPECT_TRUE(is_hit(nothing, nothing));
  int number = 0;
  for (const Change &change :
       std::vector<Change>{[](Parts &p) { p.scale = -2.F; }, [](Parts &p) { p.in = ImageParam(Float(32), 1, "other"); },
                           [](Parts &p) { p.in = ImageParam(Int(32), 1, "in"); },
                           [](Parts &p) { p.shift = Param<int>("offset"); }, [](Parts &p) { p.staged = Func("step"); },
                           [](Parts &p) { p.scale = print(2.F, "a"); }, [](Parts &p) { p.scale = print(2.F, "b"); }}) {
    EXPECT_FALSE(is_hit(change, nothing)) << number++;
  }
  for (const Change &change :
       std::vector<Change>{[](Parts &p) { p.staged.compute_root(); }, [](Parts &p) { p.out.gpu_max_registers(64); },
                           [](Parts &p) { p.in.dim(0).set_min(0); }, [](Parts &p) { p.in.set_host_alignment(16); },
                           [](Parts &p) { p.in.set_max_size_in_bytes(64); }, [](Parts &p) { p.shift.set_range(0, 4); },
                           [&](Parts &p) { p.out.bound(x, 0, 64); },
                           [](Parts &p) { p.out.set_compile_options({.fail_on_spill = true}); },
                           [](Parts &p) { p.out.set_compile_options({.placement = {.count_reads = true}}); },
                           [](Parts &p) { p.target.set_feature(Target::StrictFloat); },
                           [](Parts &p) { p.target = Target("host-cuda-cuda_capability_90"); }}) {
    EXPECT_FALSE(is_hit(nothing, change)) << number++;
  }
  EXPECT_TRUE(is_hit(nothing, [](Parts &p) { p.shift.set(9); }));
}

TEST_F(Cache, FilesAndLinkedCodeCountByTheirContents) {
  const auto placed = [&](const Placement &placement) {
    const Func out = sum_of({counting("a", 64), counting("b", 128)});
    out.set_compile_options({.placement = placement});
    return in_bank(out.compiled_module(gpu).report());
  };
  for (const std::string name : {"a", "b", "a"}) {
    setenv("SYLVITE_PLACEMENT", write("rules", name + " = constant").c_str(), 1);
    EXPECT_THAT(placed({}), ElementsAre(name));
  }
  EXPECT_TRUE(hits([&] { placed({}); }));
  unsetenv("SYLVITE_PLACEMENT");
  for (const auto &[counts, name] : {std::pair("1 a\n0 b", "a"), std::pair("0 a\n1 b", "b")}) {
    const std::string profile = write("profile", std::string("sylvite-profile 1\n") + counts);
    EXPECT_THAT(placed({.strategy = PlacementStrategy::ProfileGuided, .profile = profile}), ElementsAre(name));
  }
  for (const size_t index : {0, 1}) {
    const auto choose = [index](const auto &, int64_t) { return std::vector{index}; };
    EXPECT_THAT(placed({.strategy = PlacementStrategy::Custom, .choose = choose}), ElementsAre(index == 0 ? "a" : "b"));
  }
  for (const int value : {3, 4}) {
    const Func out = kernel(call_extern(Int(32), "answer", {}));
    const std::string code = "target triple = \"nvptx64-nvidia-cuda\"\ndefine i32 @answer() { ret i32 ";
    out.set_compile_options({.linked_code = {DeviceCode::from_memory(code + std::to_string(value) + " }", "code")}});
    EXPECT_EQ(first_of(out), value);
  }
}

TEST_F(Cache, TablesAreStoredOnceOnlyWhileTheyAreAlike) {
  const auto run = [&](int first_a, int first_b, int64_t bank_bytes) {
    return hits([&] {
      Buffer<int> a = counting("a", 64, first_a), b = counting("b", 64, first_b);
      for (Buffer<int> *table : {&a, &b}) {
        table->store_in(MemoryType::Constant).set_immutable();
      }
      const Func out = sum_of({a, b});
      EXPECT_EQ(first_of(out), first_a + first_b + 30);
      EXPECT_EQ(out.compiled_module(gpu).report().constant_bytes, bank_bytes);
    });
  };
  EXPECT_FALSE(run(1, 1, 64));
  EXPECT_FALSE(run(1, 2, 128));
  EXPECT_TRUE(run(5, 5, 64));
  EXPECT_TRUE(run(7, 9, 128));
}

TEST_F(Cache, GeneratedNamesHitAndAreTodaysInMessages) {
  for (const bool is_second : {false, true}) {
    const Var column, thread;
    ImageParam in(Int(32), 1);
    Func staged, out;
    staged(column) = in(column);
    out(column) = staged(column) + staged(column + 1);
    out.gpu_tile(column, thread, 32);
    staged.compute_at(out, column).gpu_threads(column);
    EXPECT_EQ(hits([&] { out.compile_jit(gpu); }), is_second);
    in.set(counting("short", 16));
    EXPECT_THAT([&] { out.realize({32}, gpu); }, fails_with<RuntimeError>(in.name() + " "));
    const Report report = out.compiled_module(gpu).report();
    EXPECT_EQ(report.name, out.name());
    EXPECT_EQ(report.kernels[0].shared_storage[0].func, staged.name());
    EXPECT_THAT(report.kernels[0].grid[0], HasSubstr(out.name() + ".extent.0"));
    in.set(counting("long", 256));
    EXPECT_EQ(Buffer<int>(out.realize({32}, gpu))(31), 63);
  }
}

TEST_F(Cache, ARuleSeesTheNumberInAGeneratedName) {
  const Buffer<int> first = counting("", 64), second = counting("", 64);
  for (const Buffer<int> &table : {first, second}) {
    const Func out = sum_of({table});
    const std::string pattern = "*" + first.name().substr(1);
    out.set_compile_options({.placement = {.rules = {{pattern}}}});
    EXPECT_THAT(in_bank(out.compiled_module(gpu).report()), SizeIs(table.name() == first.name() ? 1 : 0));
  }
}

TEST_F(Cache, ADamagedEntryIsCompiledAgain) {
  adding_hits(2);
  const std::string other = read(*files().begin());
  clear_cache();
  adding_hits(1);
  const std::string name = *files().begin(), whole = read(name), path = folder + "/" + name;
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string &damaged : {std::string(), whole.substr(0, 20), whole.substr(0, whole.size() - 1), whole + "x",
                                     flipped, std::string(whole.size(), '\0'), other}) {
    write(name, damaged);
    EXPECT_FALSE(adding_hits(1));
    EXPECT_TRUE(adding_hits(1));
  }
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(adding_hits(1));
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(adding_hits(1));
  fs::remove(path);
  fs::create_directory(path);
  EXPECT_FALSE(adding_hits(1));
  EXPECT_THAT(files(), ElementsAre(name));
}

TEST_F(Cache, TheKeyHasTheCompilersBuildId) {
  EXPECT_THAT(ir::build_id(), SizeIs(20));
}

TEST_F(Cache, TheLeastRecentlyUsedGoesFirstAndOtherFilesStay) {
  const std::vector<std::string> others = {"notes.sylvite", std::string(64, 'a'),
                                           std::string(64, 'a') + ".sylvite.txt"};
  adding_hits(1);
  const std::string limit = std::to_string(fs::file_size(folder + "/" + *files().begin()) * 5 / 2);
  const ScopedVariable bound("SYLVITE_CACHE_SIZE", limit.c_str());
  const std::string draft = write(std::string(64, 'b') + ".sylvite.12.part", "left by a process that was killed");
  fs::last_write_time(draft, fs::file_time_type::clock::now() - std::chrono::hours(1));
  for (const std::string &name : others) {
    write(name, std::string(100000, 'x'));
  }
  adding_hits(2);
  EXPECT_TRUE(adding_hits(1));
  adding_hits(3);
  EXPECT_THAT(files(), SizeIs(others.size() + 2));
  EXPECT_TRUE(adding_hits(1));
  EXPECT_TRUE(adding_hits(3));
  EXPECT_FALSE(adding_hits(2));
  clear_cache();
  EXPECT_THAT(files(), testing::UnorderedElementsAreArray(others));
}

TEST_F(Cache, ReadsItsSizeWithUnits) {
  for (const auto &[text, fits] : {std::pair("0", false), {"1 KB", false}, {"1m", true}, {"99999999999GiB", true}}) {
    const ScopedVariable bound("SYLVITE_CACHE_SIZE", text);
    clear_cache();
    adding_hits(1);
    EXPECT_THAT(files(), SizeIs(fits ? 1 : 0)) << text;
  }
  for (const char *text : {"-1", "1.5G", "lots"}) {
    const ScopedVariable bound("SYLVITE_CACHE_SIZE", text);
    EXPECT_THAT([&] { adding(1).compile_jit(); }, fails_with("SYLVITE_CACHE_SIZE", text, "such as 512M"));
  }
}

TEST_F(Cache, AFolderThatCannotBeWrittenCostsOnlyTheCaching) {
  {
    const ScopedVariable under_a_file("SYLVITE_CACHE_DIR", (write("file", "") + "/cache").c_str());
    EXPECT_FALSE(adding_hits(1));
    EXPECT_FALSE(adding_hits(1));
  }
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{100, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const Buffer<int> sums = adding(1).realize({4}, get_host_target());
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_EQ(sums(3), 4);
  EXPECT_THAT(files(), ElementsAre("file"));
}

TEST_F(Cache, AFolderThatOthersCanWriteIsLeftAlone) {
  adding_hits(1);
  testing::internal::CaptureStderr();
  for (const mode_t mode : {0770, 01707}) {
    chmod(folder.c_str(), mode);
    expect_no_lookup([] { adding(1).compile_jit(); });
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(), AllOf(HasSubstr(folder), HasSubstr("chmod go-w")));
}

TEST_F(Cache, CanBeTurnedOff) {
  const auto compile = [] { adding(1).compile_jit(); };
  set_cache_enabled(false);
  expect_no_lookup(compile);
  set_cache_enabled(true);
  for (const char *word : {"0", "OFF"}) {
    const ScopedVariable off("SYLVITE_CACHE", word);
    EXPECT_FALSE(cache_enabled());
    expect_no_lookup(compile);
  }
  EXPECT_THAT(files(), IsEmpty());
  const ScopedVariable mistaken("SYLVITE_CACHE", "/var/cache");
  EXPECT_THAT(compile, fails_with("must be 0 or 1", "SYLVITE_CACHE_DIR"));
}

TEST_F(Cache, DumpsChecksAndLibrariesRunThePasses) {
  const auto compile = [] { adding(1).compile_jit(); };
  compile();
  expect_no_lookup([&] { adding(1).compile_to_object(folder + "/out.o", {}, "out", get_host_target()); });
  {
    const ScopedVariable checking("SYLVITE_VERIFY", "1");
    expect_no_lookup(compile);
  }
  const ScopedVariable dumping("SYLVITE_DUMP", (folder + "/dump").c_str());
  expect_no_lookup(compile);
  EXPECT_FALSE(fs::is_empty(folder + "/dump"));
}

TEST_F(Cache, KeepsWhatPtxasSaidUntilPtxasChanges) {
  const auto registers_with = [&](const std::string &count) {
    const std::string path = write("ptxas", "#!/bin/sh\necho ran >> \"$0.log\"\n"
                                            "echo 'Function properties for kernel0_out'\necho " +
                                                count + " registers\n");
    chmod(path.c_str(), 0700);
    const ScopedVariable ptxas("SYLVITE_PTXAS", path.c_str());
    const CompiledModule module = kernel(x).compiled_module(sm80);
    module.report();
    return module.report();
  };
  const Report first = registers_with("7");
  if (first.measured_by == "driver") {
    GTEST_SKIP() << "With a GPU, the driver gives the figures.";
  }
  EXPECT_EQ(first.kernels[0].registers, 7);
  EXPECT_EQ(registers_with("11").kernels[0].registers, 11);
  EXPECT_EQ(read("ptxas.log"), "ran\nran\n");
}

TEST_F(Cache, DefaultsToTheUsersCacheFolder) {
  const ScopedVariable unnamed("SYLVITE_CACHE_DIR", ""), home("HOME", folder.c_str());
  {
    const ScopedVariable caches("XDG_CACHE_HOME", "/caches");
    EXPECT_EQ(cache_directory(), "/caches/sylvite");
  }
  const ScopedVariable relative("XDG_CACHE_HOME", "caches");
  adding_hits(1);
  EXPECT_EQ(cache_directory(), folder + "/.cache/sylvite");
  EXPECT_EQ(fs::status(cache_directory()).permissions(), fs::perms::owner_all);
  EXPECT_TRUE(adding_hits(1));
  const ScopedVariable homeless("HOME", nullptr);
  expect_no_lookup([] { adding(1).compile_jit(); });
}

TEST_F(Cache, ThreadsCompileIntoOneFolder) {
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread &thread : threads) {
      thread = std::jthread([] {
        for (int value = 0; value < 3; value++) {
          EXPECT_EQ(Buffer<int>(adding(value).realize({4}, get_host_target()))(3), 3 + value);
        }
      });
    }
  }
  EXPECT_THAT(files(), SizeIs(3));
}

TEST_F(Cache, ProcessesThatWriteAndEvictNeverReadAPart) {
  constexpr int64_t limit = 100000;
  std::vector<pid_t> children(4);
  for (pid_t &child : children) {
    child = fork();
    if (child == 0) {
      const ir::CacheFolder shared(folder, limit);
      int right = 0, wrong = 0;
      for (int i = 0; i < 100; i++) {
        const std::string contents(30000, static_cast<char>(i % 5));
        shared.write(ir::digest_of(contents), contents);
        if (const std::optional<std::string> found = shared.read(ir::digest_of(contents))) {
          (*found == contents ? right : wrong)++;
        }
      }
      _exit(right > 0 && wrong == 0 ? 0 : 1);
    }
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_THAT(files(), AllOf(SizeIs(testing::Le(3)), Not(testing::Contains(testing::EndsWith(".part")))));
}

} // namespace
} // namespace sylvite::test::caching
