#include "sim/ptx/module.h"

#include "sim/error.h"
#include "sim/ptx/kernel_builder.h"

#include <algorithm>
#include <cstring>

namespace sylvite::sim {

namespace {

bool has_storage(const Variable &variable) {
  return variable.space == Space::Global || variable.space == Space::Constant;
}

Linkage linkage_of(const Module::Symbol &symbol) {
  return symbol.function ? symbol.function->linkage : symbol.variable->linkage;
}

void check_target(const Unit &unit, const Device &device) {
  if (unit.target > device.capability || (unit.target_is_exact && unit.target != device.capability)) {
    fail(unit.target_is_exact ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_ERROR_INVALID_PTX, "PTX for sm_", unit.target,
         unit.target_is_exact ? "a" : "", " cannot run on the simulated device, which is sm_", device.capability,
         " (see SYLVITE_SIM_CAPABILITY)");
  }
}

} // namespace

Module::Storage::~Storage() {
  for (const uint64_t address : addresses) {
    memory.release(address);
  }
}

Module::Module(Units units, const Device &device, DeviceMemory &memory, uint64_t context)
    : units_(std::move(units)), storage_(memory) {
  for (const auto &unit : units_) {
    check_target(*unit, device);
    define_symbols(*unit);
  }
  for (Symbol &symbol : symbols_) {
    if (symbol.variable && has_storage(*symbol.variable)) {
      allocate(symbol, context);
    }
  }
  check_constant_bank();
  for (const Symbol &symbol : symbols_) {
    if (symbol.storage) {
      initialize(symbol);
    }
  }
  for (const Symbol &symbol : symbols_) {
    if (symbol.function && symbol.function->is_entry) {
      kernels_.push_back(KernelBuilder(*this, *symbol.unit, *symbol.function).build());
    }
  }
}

void Module::define(const Symbol &symbol, std::string_view name, Linkage linkage, int line) {
  const bool is_private = linkage == Linkage::Internal || linkage == Linkage::External;
  const Symbol *&entry = by_name_[{is_private ? symbol.unit : nullptr, name}];
  if (entry && linkage == Linkage::Weak) {
    return;
  }
  if (entry && linkage_of(*entry) != Linkage::Weak) {
    symbol.unit->reject(line, text(quote(name), " is defined more than once"));
  }
  if (entry) {
    *std::find_if(symbols_.begin(), symbols_.end(), [&](const Symbol &other) { return &other == entry; }) = symbol;
  } else {
    entry = &symbols_.emplace_back(symbol);
  }
}

void Module::define_symbols(const Unit &unit) {
  for (const Variable &variable : unit.variables) {
    if (!has_storage(variable) && variable.space != Space::Shared) {
      unit.reject(variable.line, "a variable outside a function must be .global, .const or .shared");
    }
    // An external shared array is no reference to another unit: it is the launch's dynamic shared memory.
    if (variable.linkage != Linkage::External || variable.space == Space::Shared) {
      define({.unit = &unit, .variable = &variable}, variable.name, variable.linkage, variable.line);
    }
  }
  for (const Function &function : unit.functions) {
    define({.unit = &unit, .function = &function}, function.name, function.linkage, function.line);
    for (const Statement &statement : function.body) {
      if (statement.variable && has_storage(*statement.variable)) {
        const Variable *variable = statement.variable.get();
        by_variable_[variable] = &symbols_.emplace_back(Symbol{.unit = &unit, .variable = variable});
      }
    }
  }
}

void Module::allocate(Symbol &symbol, uint64_t context) {
  const Variable &variable = *symbol.variable;
  Allocation &allocation =
      storage_.memory.allocate(Allocation::Kind::Variable, variable.size, context, std::max(variable.alignment, 4U));
  storage_.addresses.push_back(allocation.address);
  allocation.name = variable.name;
  symbol.storage = &allocation;
  symbol.address = allocation.address;
  if (variable.space == Space::Constant) {
    constants_.push_back(&allocation);
    symbol.address = constants_.size() << constant_spacing_bits;
    const uint64_t start = (uint64_t{constant_bytes_} + variable.alignment - 1) & -uint64_t{variable.alignment};
    constant_bytes_ = static_cast<uint32_t>(std::min<uint64_t>(start + variable.size, UINT32_MAX));
  }
}

void Module::check_constant_bank() const {
  if (constant_bytes_ <= Device::constant_bytes) {
    return;
  }
  std::string occupants;
  for (const Allocation *constant : constants_) {
    occupants += text("\n  ", constant->name, ": ", constant->size, " bytes");
  }
  fail(CUDA_ERROR_INVALID_PTX, "the module uses too much constant data (", constant_bytes_, " bytes, ",
       Device::constant_bytes, " max)", occupants);
}

void Module::initialize(const Symbol &symbol) const {
  const Variable &variable = *symbol.variable;
  uint8_t *next = symbol.storage->data;
  std::memset(next, 0, variable.size);
  for (const Operand &item : variable.initializer) {
    uint64_t value = literal_bits(item, variable.type);
    if (item.kind == Operand::Name) {
      const Symbol *target = find(*symbol.unit, item.name);
      if (!target || !target->storage) {
        symbol.unit->reject(variable.line, text(quote(item.name), " is not a global or constant variable"));
      }
      value = target->address + item.value + (item.generic ? window_of(target->variable->space) : 0);
    }
    std::memcpy(next, &value, variable.type.bytes());
    next += variable.type.bytes();
  }
}

const Module::Symbol *Module::find(const Unit &unit, std::string_view name) const {
  auto found = by_name_.find({&unit, name});
  if (found == by_name_.end()) {
    found = by_name_.find({nullptr, name});
  }
  return found == by_name_.end() ? nullptr : found->second;
}

const Allocation *Module::variable_named(std::string_view name) const {
  for (const auto &unit : units_) {
    if (const Symbol *symbol = find(*unit, name); symbol && symbol->storage) {
      return symbol->storage;
    }
  }
  return nullptr;
}

} // namespace sylvite::sim
