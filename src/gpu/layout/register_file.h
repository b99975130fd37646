// Which register of which thread holds each element of one Array, found by evaluating its accesses for every thread.
#pragma once

#include <map>

#include "gpu/layout/index_program.h"
#include "gpu/threads/shuffles.h"
#include "ir/support.h"

namespace sylvite::ir {

class RegisterFile {
public:
  /// `extents` are those of the block, or all 1 if every thread does the same.
  /// `stored` starts its errors: "f is stored in Register".
  RegisterFile(ArrayRef array, std::string stored, std::array<Expr, 3> thread_ids, std::array<int64_t, 3> extents)
      : array_(std::move(array)), stored_(std::move(stored)), thread_ids_(std::move(thread_ids)), extents_(extents) {}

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
  struct Touch {
    uint32_t thread;
    /// Equal for equal indices, and only for those.
    uint32_t element;
  };
  /// One thread's copy of an element.
  struct Copy {
    int number;
    int last_writing_stage = -1;
  };
  /// Counts the threads that hold an element.
  struct Holders {
    int count = 0;
    /// In this stage.
    int writers = 0;
    /// After the first stage that wrote it.
    std::optional<int> settled;
    /// Of the element.
    std::vector<int32_t> indices;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(stored_, ", but ", why..., ". A register belongs to one thread. Give the ",
               "stages the same thread loops over the same points, or store ", array_->name, " in GPUShared.");
  }

  /// The reader itself, or else a lane of its warp. Another row of threads may have storage of its own, in which the
  /// same indices mean other points, so only the reader's row counts.
  uint32_t holder_of(uint32_t element, uint32_t reader, const std::string &stage) const;

  /// The value of `e` in each thread. Empty if it depends on anything but the thread.
  const std::vector<int32_t> &values_of(const Expr &e) const;

  std::vector<Touch> touched(const Expr &access, const Expr &guard, const std::string &stage) const;

  int assign(const Expr &access, const Expr &guard, bool writes, const std::string &stage);
  void note_write(const Expr &access, const Touch &touch, int number, const std::string &stage);

  ArrayRef array_;
  std::string stored_;
  std::array<Expr, 3> thread_ids_;
  std::array<int64_t, 3> extents_;
  mutable ExprMap<std::vector<int32_t>> values_;
  /// Numbers the elements an index at a time: by the number of the indices so far, and the next one.
  mutable std::unordered_map<uint64_t, uint32_t> elements_;
  /// By element and thread.
  std::unordered_map<uint64_t, Copy> copies_;
  /// The pairs of a register and a thread that are taken.
  std::unordered_set<uint64_t> used_;
  std::unordered_map<uint32_t, Holders> holders_;
  /// Those of the elements that this stage wrote.
  std::vector<Holders *> written_;
  /// The reads, then this stage's writes, that were already assigned, by access and guard.
  std::array<std::map<std::pair<Fingerprint, Fingerprint>, int>, 2> known_;
  int stage_number_ = 0;
  int size_ = 0;
};

} // namespace sylvite::ir
