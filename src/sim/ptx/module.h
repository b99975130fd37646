// One or more PTX units, linked and loaded: variables have their memory, and kernels are decoded.
#pragma once

#include "sim/device.h"
#include "sim/device_memory.h"
#include "sim/ptx/kernel.h"

#include <deque>
#include <map>

namespace sylvite::sim {

using Units = std::vector<std::shared_ptr<const Unit>>;

class Module {
public:
  struct Symbol {
    const Unit *unit = nullptr;
    const Function *function = nullptr;
    const Variable *variable = nullptr;
    const Allocation *storage = nullptr; // Of a global or constant variable.
    uint64_t address = 0;                // Its address in its own state space.
  };

  Module(Units units, const Device &device, DeviceMemory &memory, uint64_t context);

  /// What a name means in a unit, or null.
  const Symbol *find(const Unit &unit, std::string_view name) const;
  /// A variable that is declared inside a function but lives as long as the module.
  const Symbol &symbol_of(const Variable &variable) const { return *by_variable_.at(&variable); }
  const Allocation *variable_named(std::string_view name) const;

  const std::deque<Kernel> &kernels() const { return kernels_; }
  const std::vector<const Allocation *> &constants() const { return constants_; }
  uint32_t constant_bytes() const { return constant_bytes_; }

private:
  /// Frees the variables, also when the constructor fails.
  struct Storage {
    explicit Storage(DeviceMemory &owner) : memory(owner) {}
    Storage(const Storage &) = delete;
    Storage &operator=(const Storage &) = delete;
    ~Storage();
    DeviceMemory &memory;
    std::vector<uint64_t> addresses;
  };

  void define(const Symbol &symbol, std::string_view name, Linkage linkage, int line);
  void define_symbols(const Unit &unit);
  void allocate(Symbol &symbol, uint64_t context);
  void check_constant_bank() const;
  void initialize(const Symbol &symbol) const;

  Units units_;
  Storage storage_;
  std::deque<Symbol> symbols_;
  std::map<std::pair<const Unit *, std::string_view>, const Symbol *> by_name_; // Visible ones have no unit.
  std::map<const Variable *, const Symbol *> by_variable_;
  std::vector<const Allocation *> constants_;
  uint32_t constant_bytes_ = 0;
  std::deque<Kernel> kernels_;
};

} // namespace sylvite::sim
