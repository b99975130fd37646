// The registers of one Array, and whether an access is of the thread's own: a comparison of its digits with the
// thread's.
#pragma once

#include <map>

#include "gpu/layout/distribution.h"
#include "ir/support.h"

namespace sylvite::ir {

class RegisterFile {
public:
  /// Where a thread finds an element.
  struct Location {
    /// The lane of its warp that holds it; undefined if the thread does.
    Expr lane;
    /// Each register that may hold it, with the condition under which it does. The first needs none.
    std::vector<std::pair<int, Expr>> registers;
  };

  /// `threads` is null for an Array that is one thread's own. `stored` starts its errors: "f is stored in Register".
  RegisterFile(const Allocate &allocate, const ThreadSpace *threads, std::string stored);

  int size() const { return static_cast<int>(numbers_.size()); }
  bool is_private() const { return threads_ == nullptr; }
  /// Whether the lanes of a warp may read each other's elements.
  bool is_shared_by_lanes() const { return is_shared_by_lanes_; }

  /// For the threads that pass `guard`. The Analyzer knows the loops around the access.
  const Location &locate(const Expr &access, const Expr &guard, bool writes, const std::string &stage,
                         Analyzer &analyzer);

private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(stored_, ", but ", why..., ". A register belongs to one thread. Give the ",
               "stages the same thread loops over the same points, or store ", name_, " in GPUShared.");
  }
  [[noreturn]] void refuse_index(const Expr &index, const std::string &stage) const;

  Location locate_own(const Expr &access, const std::string &stage);
  Location locate_shared(const Expr &access, const Expr &guard, bool writes, const std::string &stage,
                         Analyzer &analyzer);
  Location locate_irregular(const Expr &access, const Expr &guard, bool writes, const std::string &stage);
  void check_copies(const Expr &guard, bool writes, const std::string &stage);
  int number_of(std::vector<int64_t> digits);

  std::string name_, stored_;
  const ThreadSpace *threads_;
  std::shared_ptr<const Distribution> distribution_;
  bool is_shared_by_lanes_, has_digits_;
  /// Without digits: the thread and the register of each element.
  std::map<std::vector<int32_t>, std::pair<int, int>> holders_;
  /// Registers are numbered as they are met, by their digits.
  std::map<std::vector<int64_t>, int> numbers_;
  /// Which of the threads that could hold a copy of an element do, by their distance from the first.
  std::vector<bool> has_copy_;
  /// The reads and the writes that have been located, by access and guard.
  std::array<std::map<std::pair<Fingerprint, Fingerprint>, Location>, 2> known_;
};

} // namespace sylvite::ir
