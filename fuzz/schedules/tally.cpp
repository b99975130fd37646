#include "schedules/tally.h"

#include <algorithm>
#include <iomanip>
#include <set>
#include <sstream>
#include <vector>

namespace sylvite::fuzz {

namespace {

struct Feature {
  const char *name;
  /// A script has it if it, or its outcome's notes, hold any of these.
  std::vector<const char *> signs;
};

const Feature features[] = {
    {"GPU", {"target(cuda"}},
    {"Global", {"store_in(Global)"}},
    {"Stack", {"store_in(Stack)"}},
    {"Register", {"Register)"}},
    {"GPUShared", {"GPUShared)"}},
    {"GPUSharedAsync", {"GPUSharedAsync)"}},
    {"Constant", {"Constant)"}},
    {"ring_buffer", {"ring_buffer("}},
    {"tile_matmul", {"tile_matmul("}},
    {"TMA", {"TMA)"}},
    {"gpu_warpgroups", {"gpu_warpgroups("}},
    {"TMA, gpu_warpgroups or tile_matmul", {"TMA)", "gpu_warpgroups(", "tile_matmul("}},
    {"sm_100 or sm_120", {"cuda_capability_1"}},
    {"guarded tails", {"GuardWithIf", "Predicate", "AndBlend"}},
    {"RoundUp", {"RoundUp)"}},
    {"ShiftInwards", {"ShiftInwards)"}},
    {"no_barrier_elision", {"no_barrier_elision"}},
    {"FirstCome", {"FirstCome"}},
    {"LargestFirst", {"LargestFirst"}},
    {"SmallestFirst", {"SmallestFirst"}},
    {"ProfileGuided", {"ProfileGuided"}},
    {"Custom", {"Custom"}},
    {"store_at", {"store_at(", "store_root("}},
    {"async", {"async("}},
    {"atomic", {"atomic("}},
    {"rfactor", {"rfactor("}},
    {"gpu_reduce", {"gpu_reduce("}},
    {"gpu_scan", {"gpu_scan("}},
    {"online", {".online("}},
    {"gpu_persistent", {"gpu_persistent("}},
    {"gpu_overlap", {"gpu_overlap("}},
    {"gpu_realign", {"gpu_realign("}},
    {"autoschedule", {"autoschedule("}},
    {"compute_with", {"compute_with("}},
    {"specialize", {"specialize("}},
    {"tuples", {"tuple("}},
    {"argmin or argmax", {"argmin(", "argmax("}},
    {"fractional floats", {", fractions)", ", special)"}},
    {"NaN and infinity", {", special)"}},
    {"float coordinates",
     {"i32((f32(", "floor(f32(x", "floor(f32(y", "ceil(f32(x", "ceil(f32(y", "round(f32(x", "round(f32(y"}},
    {"overflow", {", large)", " * 4099", " * 1000000007", " * 268435456", " + 2147483640"}},
    {"gathers", {"rows"}},
    {"empty RDoms", {"rdom(0, 0", "rdom(2, 0", "image(i8, 0, 0)"}},
    {"calls tried in place", {"in_place("}},
    {"calls that ran in place", {ran_in_place_note}},
    {"undef", {"undef("}},
    {"extern stages", {"extern("}},
    {"mostly open results", {mostly_open_note}},
};

} // namespace

void Tally::add(const std::string &script, const Outcome &outcome) {
  scripts_++;
  outcomes_[outcome.kind]++;
  if (outcome.kind != Outcome::Kind::Right) {
    reasons_[static_cast<char>(outcome.kind) + (" " + gist_of(outcome.message))]++;
    return;
  }
  const std::string text = script + outcome.message;
  for (const Feature &feature : features) {
    features_[feature.name] +=
        std::ranges::any_of(feature.signs, [&](const char *sign) { return text.find(sign) != std::string::npos; });
  }
  // A drawer names in a comment what no one directive shows.
  std::set<std::string> comments;
  for (size_t start = 0; (start = script.find("# ", start)) != std::string::npos;) {
    start += 2;
    comments.insert(script.substr(start, script.find('\n', start) - start));
  }
  std::ranges::for_each(comments, [&](const std::string &comment) { comments_[comment]++; });
}

int64_t Tally::count(Outcome::Kind kind) const {
  return outcomes_.contains(kind) ? outcomes_.at(kind) : 0;
}

void Tally::print(std::ostream &stream, bool with_reasons) const {
  using enum Outcome::Kind;
  stream << scripts_ << " scripts: " << count(Right) << " accepted and right ("
         << 100 * count(Right) / std::max<int64_t>(scripts_, 1) << "%), " << count(Refused)
         << " refused when compiled, " << count(RefusedAtCall) << " refused at every call, " << count(Invalid)
         << " with no defined answer, " << count(Failed) << " failed\nAccepted with:\n";
  for (const Feature &feature : features) {
    stream << std::setw(8) << (features_.contains(feature.name) ? features_.at(feature.name) : 0) << ' ' << feature.name
           << '\n';
  }
  for (const auto &[comment, count] : comments_) {
    stream << std::setw(8) << count << ' ' << comment << '\n';
  }
  if (!with_reasons) {
    return;
  }
  std::multimap<int64_t, std::string, std::greater<>> commonest_first;
  for (const auto &[reason, count] : reasons_) {
    commonest_first.emplace(count, reason);
  }
  stream << "Not accepted (c: compiling, a: at the call, i: no defined answer, f: failed):\n";
  for (const auto &[count, reason] : commonest_first) {
    stream << std::setw(8) << count << ' ' << reason << '\n';
  }
}

std::string gist_of(const std::string &message) {
  std::istringstream words(message);
  std::string gist;
  for (std::string word; gist.size() < 60 && words >> word;) {
    if (word.size() > 1 && word.find_first_of("0123456789_.([") == std::string::npos) {
      gist += word + ' ';
    }
  }
  return gist;
}

} // namespace sylvite::fuzz
