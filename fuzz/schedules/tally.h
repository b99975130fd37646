// What a run of the fuzzer has covered.
#pragma once

#include <map>
#include <ostream>

#include "schedules/run_script.h"

namespace sylvite::fuzz {

class Tally {
public:
  void add(const std::string &script, const Outcome &outcome);
  int64_t count(Outcome::Kind kind) const;
  void print(std::ostream &stream, bool with_reasons) const;

private:
  int64_t scripts_ = 0;
  std::map<Outcome::Kind, int64_t> outcomes_;
  /// Of the accepted scripts.
  std::map<std::string, int64_t> features_, comments_;
  std::map<std::string, int64_t> reasons_;
};

/// The start of a message without its names and numbers, which the outcomes of one cause share.
std::string gist_of(const std::string &message);

} // namespace sylvite::fuzz
