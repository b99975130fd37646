#include "compile/cache/cache.h"

#include <atomic>

#include "codegen/common/names.h"
#include "codegen/common/stopwatch.h"
#include "compile/cache/entry.h"
#include "compile/cache/key.h"
#include "compile/cache/settings.h"
#include "sylvite/cache.h"

namespace sylvite {

namespace {

std::atomic<int64_t> cache_hits = 0, cache_misses = 0;

/// The key under which this build of the compiler keeps an answer.
ir::Digest for_this_build(const ir::Digest &digest) {
  return ir::digest_of(std::string(digest.begin(), digest.end()) + ir::build_id());
}

/// Puts today's generated names in place of an earlier compile's. The object and the PTX have none of them.
void rename_within(ir::Code &code, const std::vector<std::string> &earlier, const std::vector<std::string> &current) {
  std::unordered_map<std::string, std::string> new_names;
  for (size_t i = 0; i < earlier.size(); i++) {
    new_names.emplace(earlier[i], current[i]);
  }
  const auto renamed = [&](const std::string &name) { return new_names.contains(name) ? new_names.at(name) : name; };
  const auto rename = [&](auto &...texts) { ((texts = ir::replace_generated_names(texts, renamed)), ...); };
  Report &report = code.report;
  rename(report.name);
  for (std::vector<std::string> *texts : {&code.texts, &report.warnings}) {
    for (std::string &text : *texts) {
      rename(text);
    }
  }
  for (ir::KernelInfo &kernel : code.kernels) {
    rename(kernel.stage, kernel.resource_summary);
  }
  for (KernelReport &kernel : report.kernels) {
    rename(kernel.stage);
    for (size_t axis = 0; axis < kernel.grid.size(); axis++) {
      rename(kernel.grid[axis], kernel.block[axis]);
    }
    for (KernelReport::Access &access : kernel.accesses) {
      rename(access.array);
    }
    for (auto *list : {&kernel.shared_storage, &kernel.register_storage}) {
      for (KernelReport::Storage &storage : *list) {
        rename(storage.func);
      }
    }
  }
  for (TableReport &table : report.tables) {
    rename(table.name, table.pipeline, table.reason);
  }
}

} // namespace

ir::Code ir::cached_code(const CompileRequest &request, Callback<Code()> compile) {
  Stopwatch stopwatch;
  const std::unique_ptr<CacheFolder> folder = open_cache();
  const std::optional<CacheKey> key = folder ? cache_key(request) : std::nullopt;
  if (!key) {
    return compile();
  }
  const Digest digest = for_this_build(key->digest);
  std::optional<CacheEntry> entry = decode_entry(folder->read(digest).value_or(""));
  if (!entry || entry->generated_names.size() != key->generated_names.size()) {
    cache_misses++;
    entry = {key->generated_names, compile()};
    folder->write(digest, encode_entry(*entry));
    return std::move(entry->code);
  }
  cache_hits++;
  Code &code = entry->code;
  rename_within(code, entry->generated_names, key->generated_names);
  for (const std::string &warning : code.report.warnings) {
    report_warning(warning);
  }
  code.report.passes = {{"cache", stopwatch.lap()}};
  return std::move(code);
}

std::optional<std::string> ir::cached_answer(const std::string &question, Callback<std::optional<std::string>()> ask) {
  const std::unique_ptr<CacheFolder> folder = open_cache();
  if (!folder) {
    return ask();
  }
  const Digest digest = for_this_build(digest_of(question));
  std::optional<std::string> answer = folder->read(digest);
  if (!answer) {
    answer = ask();
    if (answer) {
      folder->write(digest, *answer);
    }
  }
  return answer;
}

CacheStatistics cache_statistics() {
  return {cache_hits, cache_misses};
}

} // namespace sylvite
