#include "sim/counts.h"

#include "sim/error.h"

#include <fnmatch.h>

#include <algorithm>
#include <vector>

namespace sylvite::sim {

namespace {

using Row = std::array<std::string, 5>;

bool matches(const char *pattern, const std::string &name) {
  return !pattern || name == pattern || fnmatch(pattern, name.c_str(), 0) == 0;
}

std::string ratio(uint64_t part, uint64_t whole) {
  const uint64_t hundredths = (part * 100 + whole / 2) / whole;
  return text(hundredths / 100, ".", hundredths / 10 % 10, hundredths % 10);
}

void add_rows(std::vector<Row> &rows, const std::string &buffer, const Counters &counters) {
  auto add = [&](const char *access, uint64_t requests, uint64_t events, const char *unit) {
    if (requests != 0) {
      rows.push_back({buffer, access, text(requests), unit ? ratio(events, requests) : "", unit ? unit : ""});
    }
  };
  add("global load", counters[SYLVITE_SIM_GLOBAL_LOAD_REQUESTS], counters[SYLVITE_SIM_GLOBAL_LOAD_SECTORS], "sectors");
  add("global store", counters[SYLVITE_SIM_GLOBAL_STORE_REQUESTS], counters[SYLVITE_SIM_GLOBAL_STORE_SECTORS],
      "sectors");
  add("shared", counters[SYLVITE_SIM_SHARED_LOAD_REQUESTS] + counters[SYLVITE_SIM_SHARED_STORE_REQUESTS],
      counters[SYLVITE_SIM_BANK_CONFLICTS], "bank conflicts");
  add("constant", counters[SYLVITE_SIM_CONSTANT_REQUESTS], counters[SYLVITE_SIM_DIVERGENT_CONSTANT_REQUESTS],
      "divergent");
  add("local", counters[SYLVITE_SIM_LOCAL_REQUESTS], 0, nullptr);
  add("cp.async bytes", counters[SYLVITE_SIM_ASYNC_COPY_BYTES], 0, nullptr);
  add("TMA bytes", counters[SYLVITE_SIM_BULK_COPY_BYTES], 0, nullptr);
}

std::string aligned(const std::vector<Row> &rows) {
  std::array<size_t, 5> widths{};
  for (const Row &row : rows) {
    for (size_t column = 0; column < row.size(); column++) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string result;
  for (const Row &row : rows) {
    for (size_t column = 0; column < row.size(); column++) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      const bool is_number = column == 2 || column == 3;
      result += is_number ? text("  ", padding, row[column]) : text("  ", row[column], padding);
    }
    result.erase(result.find_last_not_of(' ') + 1);
    result += '\n';
  }
  return result;
}

} // namespace

void Counts::add(const std::string &kernel, const std::string &buffer, const Counters &counters) {
  Counters &total = kernels_[kernel][buffer];
  for (size_t i = 0; i < total.size(); i++) {
    total[i] += counters[i];
  }
}

uint64_t Counts::sum(const char *kernel_pattern, const char *buffer_pattern, sylvite_sim_counter counter) const {
  const auto index = static_cast<size_t>(counter);
  uint64_t total = 0;
  for (const auto &[kernel, buffers] : kernels_) {
    for (const auto &[buffer, counters] : buffers) {
      if (index < counters.size() && matches(kernel_pattern, kernel) && matches(buffer_pattern, buffer)) {
        total += counters[index];
      }
    }
  }
  return total;
}

std::string Counts::table() const {
  std::string result;
  for (const auto &[kernel, buffers] : kernels_) {
    const Counters &whole = buffers.at("");
    result += text("kernel ", kernel, ": launches ", whole[SYLVITE_SIM_LAUNCHES], ", warp instructions ",
                   whole[SYLVITE_SIM_INSTRUCTIONS], ", barriers ", whole[SYLVITE_SIM_BARRIERS]);
    if (whole[SYLVITE_SIM_TENSOR_INSTRUCTIONS] != 0) {
      result += text(", tensor instructions ", whole[SYLVITE_SIM_TENSOR_INSTRUCTIONS]);
    }
    result += '\n';
    std::vector<Row> rows = {{"buffer", "access", "count", "per request", ""}};
    for (const auto &[buffer, counters] : buffers) {
      add_rows(rows, buffer, counters);
    }
    result += rows.size() > 1 ? aligned(rows) : "";
  }
  return result;
}

} // namespace sylvite::sim
