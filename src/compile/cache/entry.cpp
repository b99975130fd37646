#include "compile/cache/entry.h"

#include "compile/cache/encoder.h"

namespace sylvite::ir {

namespace {

// A field that can hold a Func's name also belongs in `rename_within`, in cache.cpp.
SYLVITE_FIELDS(CacheEntry, generated_names, code)
SYLVITE_FIELDS(Code, ptx, kernels, object, texts, bitcode, is_for_one_generation, entry_symbol, module_symbol,
               more_entry_symbols, capability, device_imports, report, fails_on_spill)
SYLVITE_FIELDS(KernelInfo, entry, stage, resource_summary, threads, shared_bytes)
SYLVITE_FIELDS(Report, name, target, measured_by, kernels, tables, constant_bytes, passes, warnings)
SYLVITE_FIELDS(KernelReport, name, stage, grid, block, threads, shared_bytes, shared_storage, register_storage,
               accesses, barriers, register_limit, registers, local_bytes, spill_bytes, blocks_per_sm, occupancy)
SYLVITE_FIELDS(KernelReport::Storage, func, bytes)
SYLVITE_FIELDS(KernelReport::Access, array, writes, bytes, reason)
SYLVITE_FIELDS(TableReport, name, pipeline, memory, offset, bytes, reason)
SYLVITE_FIELDS(PassReport, name, seconds)

class EntryEncoder : public Encoder<EntryEncoder> {};

/// After a fault it reads only zeros.
class EntryDecoder {
public:
  explicit EntryDecoder(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values &...values) {
    (get(values), ...);
  }
  bool has_read_all() const { return !has_failed_ && rest_.empty(); }

private:
  std::string_view take(size_t count) {
    has_failed_ = has_failed_ || count > rest_.size();
    const std::string_view taken = rest_.substr(0, has_failed_ ? 0 : count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  template <class T>
  void get(T &value) {
    if constexpr (PlainNumber<T>) {
      take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    } else {
      visit_fields(*this, value);
    }
  }

  void get(bool &value) {
    const auto byte = next<uint8_t>();
    has_failed_ = has_failed_ || byte > 1;
    value = byte == 1;
  }

  void get(std::string &text) { text = take(next<size_t>()); }

  template <class T>
  void get(std::optional<T> &value) {
    value = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }

  template <class T>
  void get(std::vector<T> &items) {
    for (auto count = next<size_t>(); count > 0 && !has_failed_; count--) {
      get(items.emplace_back());
    }
  }

  template <class T, size_t Count>
  void get(std::array<T, Count> &items) {
    has_failed_ = next<size_t>() != Count || has_failed_;
    for (T &item : items) {
      get(item);
    }
  }

  std::string_view rest_;
  bool has_failed_ = false;
};

} // namespace

std::string encode_entry(const CacheEntry &entry) {
  EntryEncoder encoder;
  encoder(entry);
  return std::move(encoder.bytes);
}

std::optional<CacheEntry> decode_entry(std::string_view bytes) {
  CacheEntry entry;
  EntryDecoder decoder(bytes);
  decoder(entry);
  return decoder.has_read_all() ? std::optional(std::move(entry)) : std::nullopt;
}

} // namespace sylvite::ir
