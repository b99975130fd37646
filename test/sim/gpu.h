// Runs PTX through the Driver API. Tests whose fixture is `Portable` also pass on an H100, with the real driver
// preloaded: that is how the simulator's semantics are confirmed.
#pragma once

#include "sylvite/sim.h"

#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sylvite::test {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<uint32_t>;

class Portable : public testing::Test {
protected:
  void SetUp() override;
};

class Simulated : public Portable {
protected:
  void SetUp() override;
};

/// Throws the error's name and the simulator's message.
void check(CUresult result);

class DeviceWords {
public:
  explicit DeviceWords(const Words &words);
  DeviceWords(const DeviceWords &) = delete;
  DeviceWords &operator=(const DeviceWords &) = delete;
  ~DeviceWords() { cuMemFree(address); }
  Words read() const;

  CUdeviceptr address = 0;
  size_t count;
};

class LoadedPtx {
public:
  explicit LoadedPtx(const std::string &ptx) { check(cuModuleLoadData(&module, ptx.c_str())); }
  LoadedPtx(const LoadedPtx &) = delete;
  LoadedPtx &operator=(const LoadedPtx &) = delete;
  ~LoadedPtx() { cuModuleUnload(module); }
  CUfunction function(const char *name = "test") const;

  CUmodule module = nullptr;
};

/// A kernel named "test". Its body starts with these set:
///   %t: the thread's index      %in, %out, %tile: the buffers "in", "out" and "tile" (dynamic shared memory)
///   %map: the tensor map        %my_in, %my_out, %my_tile: word %t of each
///   %first: thread 0            %low: the first warp
/// It may use %r0..%r199, %d0..%d15 (64 bits), %h0..%h7 (16 bits) and %p0..%p7.
struct TestKernel {
  std::string body;
  unsigned threads = 32;
  Words input = Words(1024);
  size_t output_words = 0; // One for each thread, if 0.
  unsigned shared_bytes = 1024;
  unsigned blocks = 1;
  std::string declarations = {};
  std::optional<CUtensorMap> map = {};

  std::string ptx() const;
  /// The output, which starts as zeros.
  Words run() const;
  /// The error's name and message, or "no fault".
  std::string fault() const;
  /// The same kernel, with the first occurrence of some text in its body replaced.
  TestKernel with(const std::string &from, const std::string &to) const;
  /// For example "PTX line 31", for the first line that holds the text.
  std::string line_of(const std::string &part) const;
};

inline const std::string ptx_header = ".version 8.4\n.target sm_90a\n.address_size 64\n";

/// The values of a function at 0, 1, ... count - 1.
template <class Function>
Words tabulate(size_t count, const Function &function) {
  Words words(count);
  for (uint32_t i = 0; i < count; i++) {
    words[i] = function(i);
  }
  return words;
}

inline Words iota(size_t count) {
  return tabulate(count, [](uint32_t i) { return i; });
}

/// Joins strings and integers.
template <class... Parts>
std::string join(const Parts &...parts) {
  return (testing::Message() << ... << parts).GetString();
}

} // namespace sylvite::test
