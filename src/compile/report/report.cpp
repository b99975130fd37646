// A Report as text and as JSON.
#include "sylvite/report.h"

#include <cmath>

#include <llvm/Support/Format.h>
#include <llvm/Support/JSON.h>

#include "ir/support.h"

namespace sylvite {

namespace {

using ir::concat;

/// Changes only if a field goes or changes its meaning.
constexpr int json_version = 1;

std::string figure(const std::optional<int64_t> &value) {
  return value ? std::to_string(*value) : "?";
}

std::string storage_text(const std::vector<KernelReport::Storage> &list) {
  std::vector<std::string> items;
  items.reserve(list.size());
  for (const auto &[func, bytes] : list) {
    items.push_back(concat(func, ": ", figure(bytes), " bytes"));
  }
  return items.empty() ? "" : concat(" (", ir::join(items), ")");
}

void print_kernel(llvm::raw_ostream &out, const KernelReport &kernel) {
  out << "\nKernel " << kernel.name << ", of " << kernel.stage << "\n"
      << "  grid       " << ir::join(kernel.grid, " x ") << "\n"
      << "  block      " << ir::join(kernel.block, " x ") << "\n"
      << "  registers  " << figure(kernel.registers) << " of at most " << kernel.register_limit
      << storage_text(kernel.register_storage) << "\n"
      << "  local      " << figure(kernel.local_bytes) << " bytes, " << figure(kernel.spill_bytes)
      << " of them spills\n"
      << "  shared     " << figure(kernel.shared_bytes) << " bytes" << storage_text(kernel.shared_storage) << "\n"
      << "  barriers   " << kernel.barriers << "\n"
      << "  occupancy  " << (kernel.occupancy ? concat(std::lround(100 * *kernel.occupancy), "%") : "?") << ", "
      << figure(kernel.blocks_per_sm) << " blocks a multiprocessor\n";
  for (const auto &[array, writes, bytes, reason] : kernel.accesses) {
    out << (writes ? "  writes     " : "  reads      ") << array << ", " << bytes << " bytes at a time"
        << (reason.empty() ? "" : ": ") << reason << "\n";
  }
}

class JsonWriter {
public:
  explicit JsonWriter(llvm::raw_ostream &stream) : json_(stream, 2) {}

  void write(const Report &report) {
    json_.object([&] {
      json_.attribute("version", json_version);
      field("name", report.name);
      field("target", report.target);
      field("measured_by", report.measured_by);
      list("kernels", report.kernels);
      json_.attribute("constant_bytes", report.constant_bytes);
      list("tables", report.tables);
      list("passes", report.passes);
      list("warnings", report.warnings);
    });
  }

private:
  static std::string valid(const std::string &text) {
    return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  }
  void field(const char *name, const std::string &text) { json_.attribute(name, valid(text)); }

  template <class Items>
  void list(const char *name, const Items &items) {
    json_.attributeArray(name, [&] {
      for (const auto &item : items) {
        write(item);
      }
    });
  }

  void write(const std::string &text) { json_.value(valid(text)); }

  void write(const KernelReport::Access &access) {
    json_.object([&] {
      field("array", access.array);
      json_.attribute("writes", access.writes);
      json_.attribute("bytes", access.bytes);
      field("reason", access.reason);
    });
  }

  void write(const KernelReport::Storage &storage) {
    json_.object([&] {
      field("func", storage.func);
      json_.attribute("bytes", storage.bytes);
    });
  }

  void write(const KernelReport &kernel) {
    json_.object([&] {
      field("name", kernel.name);
      field("stage", kernel.stage);
      list("grid", kernel.grid);
      list("block", kernel.block);
      json_.attribute("threads", kernel.threads);
      json_.attribute("shared_bytes", kernel.shared_bytes);
      list("shared_storage", kernel.shared_storage);
      list("register_storage", kernel.register_storage);
      list("accesses", kernel.accesses);
      json_.attribute("barriers", kernel.barriers);
      json_.attribute("register_limit", kernel.register_limit);
      json_.attribute("registers", kernel.registers);
      json_.attribute("local_bytes", kernel.local_bytes);
      json_.attribute("spill_bytes", kernel.spill_bytes);
      json_.attribute("blocks_per_sm", kernel.blocks_per_sm);
      json_.attribute("occupancy", kernel.occupancy);
    });
  }

  void write(const TableReport &table) {
    json_.object([&] {
      field("name", table.name);
      field("pipeline", table.pipeline);
      field("memory", table.memory == MemoryType::Constant ? "constant" : "global");
      json_.attribute("offset", table.offset);
      json_.attribute("bytes", table.bytes);
      field("reason", table.reason);
    });
  }

  void write(const PassReport &pass) {
    json_.object([&] {
      field("name", pass.name);
      json_.attribute("seconds", pass.seconds);
    });
  }

  llvm::json::OStream json_;
};

} // namespace

std::string Report::to_text() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << name << ", for " << target << "\n";
  if (!kernels.empty()) {
    out << (measured_by.empty() ? "No register figures: there is no GPU, and ptxas is missing or refused the PTX"
                                : "Register figures: " + measured_by)
        << "\n";
  }
  for (const KernelReport &kernel : kernels) {
    print_kernel(out, kernel);
  }
  if (!tables.empty()) {
    out << "\nConstant bank: " << constant_bytes << " of 65536 bytes\n  offset    bytes  table\n";
  }
  for (const TableReport &table : tables) {
    out << llvm::right_justify(table.memory == MemoryType::Constant ? figure(table.offset) : "global", 8)
        << llvm::right_justify(figure(table.bytes), 9) << "  " << table.pipeline << (table.pipeline.empty() ? "" : "/")
        << table.name << ": " << table.reason << "\n";
  }
  out << "\nPasses\n";
  for (const PassReport &pass : passes) {
    out << llvm::format("%10.2f ms  ", 1e3 * pass.seconds) << pass.name << "\n";
  }
  for (const std::string &warning : warnings) {
    out << "\nWarning: " << warning << "\n";
  }
  return text;
}

std::string Report::to_json() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  JsonWriter(stream).write(*this);
  return text + "\n";
}

} // namespace sylvite
