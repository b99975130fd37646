// Random expressions.
#pragma once

#include "schedules/draft.h"

namespace sylvite::fuzz {

/// Draws the right-hand side of one stage, over its loops, and notes what it reads.
class ValueDrawer {
public:
  /// It reads these Funcs and inputs, the first one for sure.
  ValueDrawer(Draft &draft, DraftStage &stage, std::vector<std::string> sources)
      : draft_(draft), stage_(stage), sources_(std::move(sources)) {}

  std::string value(TypeRef type, int depth);
  std::string condition();
  /// From 0 to `greatest`, and decided by the data.
  std::string bin(int greatest);

private:
  std::string leaf(TypeRef type);
  std::string load(TypeRef type);
  std::string converted(const std::string &value, TypeRef from, TypeRef to);
  std::string combination(TypeRef type, int depth);
  std::string float_function(TypeRef type, const std::string &operand, int depth);
  std::string float_constant(TypeRef type);
  std::string misfit();
  std::string float_bin(int greatest);
  std::string overflowing(const std::string &operand, int greatest);
  std::string float_coordinate(const std::string &base);
  std::string coordinate(int dimension, int style, Read &read);
  std::string table_index(const Span &bounds);
  std::string any_variable();
  /// An entry of the table `marks`, which does not vary with `apart_from`.
  std::string mark(const std::string &apart_from);
  std::string limit_on(const std::string &rvar);
  std::string loaded_origin(const std::string &base, const std::string &var);

  Draft &draft_;
  DraftStage &stage_;
  std::vector<std::string> sources_;
  bool is_in_index_ = false;
};

} // namespace sylvite::fuzz
