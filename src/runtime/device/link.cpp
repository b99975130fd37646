#include "runtime/device/link.h"

#include "runtime/call/failure.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

namespace sylvite::runtime {
namespace {

CUjitInputType input_type(int64_t kind) {
  constexpr CUjitInputType types[] = {CU_JIT_INPUT_PTX, CU_JIT_INPUT_CUBIN, CU_JIT_INPUT_FATBINARY, CU_JIT_INPUT_OBJECT,
                                      CU_JIT_INPUT_LIBRARY};
  return types[kind];
}

constexpr long most_registers = 255;

/// The number after a directive in a kernel's header, or `otherwise`.
long directive_in(std::string_view header, std::string_view directive, long otherwise) {
  const size_t place = header.find(directive);
  return place == std::string_view::npos ? otherwise : std::strtol(&header[place + directive.size()], nullptr, 10);
}

/// The fewest registers that a thread has, among the kernels that call anything. The linker refuses a callee that uses
/// more. The bounds are read from Sylvite's own PTX, since the tables of generated code cannot grow.
long register_limit_of_callers(std::string_view ptx) {
  long limit = most_registers;
  for (size_t start = ptx.find(".entry "); start != std::string_view::npos; start = ptx.find(".entry ", start + 1)) {
    const std::string_view kernel = ptx.substr(start, ptx.find(".entry ", start + 1) - start);
    const std::string_view header = kernel.substr(0, kernel.find('{'));
    if (kernel.find("\tcall") != std::string_view::npos) {
      // Each quarter of a multiprocessor has 16,384 registers, which a warp's threads take 8 at a time.
      const long warps = (directive_in(header, ".maxntid", 1) + 31) / 32 * directive_in(header, ".minnctapersm", 1);
      const long share = 16384 / 32 / std::max((warps + 3) / 4, 1L) / 8 * 8;
      limit = std::min({limit, share, directive_in(header, ".maxnreg", most_registers)});
    }
  }
  return limit;
}

class Link {
public:
  explicit Link(const sylvite_rt_linkage &linkage) : linkage_(linkage) {
    check(driver().cuLinkCreate(std::size(options_), options_, values_, &state_), device_error, "start the linker");
  }
  ~Link() { driver().cuLinkDestroy(state_); }
  Link(const Link &) = delete;
  Link &operator=(const Link &) = delete;

  void add(CUjitInputType type, const char *bytes, size_t size, const char *name, long registers = most_registers) {
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    void *value = reinterpret_cast<void *>(registers);
    const unsigned count = type != CU_JIT_INPUT_CUBIN && registers < most_registers ? 1 : 0;
    size += type == CU_JIT_INPUT_PTX ? 1 : 0;
    check_logged(driver().cuLinkAddData(state_, type, const_cast<char *>(bytes), size, name, count, &option, &value),
                 name);
  }

  std::string complete() {
    void *image = nullptr;
    size_t size = 0;
    check_logged(driver().cuLinkComplete(state_, &image, &size), "the pipeline with its device code");
    return {static_cast<const char *>(image), size};
  }

private:
  /// Only the log names an unresolved symbol, and for a full bank it gives just a total.
  void check_logged(CUresult result, const char *subject) const {
    try {
      check(result, device_error, "link", subject);
    } catch (const RuntimeError &error) {
      std::string message = error.what();
      if (message.find(log_.data()) == std::string::npos) {
        message += format("\n%s", log_.data());
      }
      if (message.find("constant data") != std::string::npos) {
        message += format("\nBesides the constants of any fatbin, object or library, the bank holds:%s\n"
                          "Store a table in Global, or force it there with a placement rule.",
                          linkage_.occupants);
      }
      fail(device_error, "%s", message.c_str());
    }
  }

  const sylvite_rt_linkage &linkage_;
  // The driver keeps pointers to these three.
  std::vector<char> log_ = std::vector<char>(8192);
  CUjit_option options_[2] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values_[2] = {log_.data(), reinterpret_cast<void *>(log_.size() - 1)};
  CUlinkState state_ = nullptr;
};

} // namespace

std::string link_image(const char *ptx, const sylvite_rt_linkage &linkage) {
  Link link(linkage);
  const long registers = register_limit_of_callers(ptx);
  // The packer counts the constants in this order. Libraries come last, once it is known what is needed of them.
  const auto add_inputs = [&](bool libraries) {
    for (int64_t i = 0; i < linkage.input_count; i++) {
      const sylvite_rt_link_input &input = linkage.inputs[i];
      if ((input.kind == sylvite_rt_link_library) == libraries) {
        link.add(input_type(input.kind), input.bytes, input.size, input.name, registers);
      }
    }
  };
  add_inputs(false);
  link.add(CU_JIT_INPUT_PTX, ptx, std::strlen(ptx), "the pipeline");
  add_inputs(true);
  return link.complete();
}

} // namespace sylvite::runtime
