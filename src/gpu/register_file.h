// Which register of which thread holds each element of one Array, found by evaluating its accesses for every thread.
#pragma once

#include <map>
#include <set>

#include "gpu/index_program.h"
#include "gpu/shuffles.h"
#include "ir/support.h"

namespace sylvite::ir {

class RegisterFile {
public:
  /// `extents` are those of the block, or all 1 if every thread does the same.
  RegisterFile(ArrayRef array, std::array<Expr, 3> thread_ids, std::array<int64_t, 3> extents)
      : array_(std::move(array)), thread_ids_(std::move(thread_ids)), extents_(extents),
        threads_(extents[0] * extents[1] * extents[2]) {}

  int size() const { return size_; }

  /// The register behind `access` for the threads that pass `guard`.
  int find(const Expr &access, const Expr &guard, bool writes, const std::string &stage);

  /// Where in its warp each thread finds what it reads. Empty if each has it in the same register of its own.
  std::vector<RegisterSource> find_in_warp(const Expr &access, const Expr &guard, const std::string &stage) const;

  /// Whether the index depends on more than the thread.
  bool is_dynamic(const Expr &index) const { return !IndexProgram::compile(index, thread_ids_); }

  /// For a read with dynamic indices, where each element that it could mean is. Sets `key` to the number of the one
  /// that it does mean. Holders count from the start of the reader's row, and all readers must agree on them.
  std::vector<RegisterSource> find_by_key(const Expr &access, const Expr &guard, const Layout &layout,
                                          const std::string &stage, Expr &key) const;

  Expr thread_number() const;

  /// Every holder of an element must have taken part in an update of it, or the others would keep the old value.
  void finish_stage(const std::string &stage);

private:
  using Element = std::vector<int64_t>;
  struct Thread {
    std::map<Element, int> registers;
    std::set<int> used;
  };
  using Touches = std::vector<std::pair<int, Element>>;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(array_->name, " is stored in Register, but ", why..., ". A register belongs to one thread. Give the ",
               "stages the same thread loops over the same points, or store ", array_->name, " in GPUShared.");
  }

  /// The reader itself, or else a lane of its warp. Another row of threads may have storage of its own, in which the
  /// same indices mean other points, so only the reader's row counts.
  int holder_of(const Element &element, int reader, const std::string &stage) const;

  Touches touched(const Expr &access, const Expr &guard, const std::string &stage) const;

  int assign(const Touches &touches, bool writes, const std::string &stage);

  ArrayRef array_;
  std::array<Expr, 3> thread_ids_;
  std::array<int64_t, 3> extents_;
  std::vector<Thread> threads_;
  /// The reads, then this stage's writes, that were already assigned.
  std::array<ExprMap<int>, 2> known_;
  std::map<Element, std::set<int>> holders_, stage_writers_;
  int size_ = 0;
};

} // namespace sylvite::ir
