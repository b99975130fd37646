// Random expressions that never overflow int32 and never leave the whole numbers that a float holds exactly.
#pragma once

#include "schedules/draft.h"

namespace sylvite::fuzz {

struct DrawnValue {
  std::string text;
  /// Of its absolute value. Meaningless if its type wraps.
  int64_t magnitude = 0;
};

/// Draws the right-hand side of one stage, over its loops, and notes what it reads.
class ValueDrawer {
public:
  /// It reads these Funcs and inputs, the first one for sure.
  ValueDrawer(Draft &draft, DraftStage &stage, std::vector<std::string> sources)
      : draft_(draft), stage_(stage), sources_(std::move(sources)) {}

  DrawnValue value(TypeRef type, int depth);
  std::string condition();
  /// From 0 to `greatest`, and decided by the data.
  std::string bin(int greatest);

private:
  DrawnValue leaf(TypeRef type);
  DrawnValue load(TypeRef type);
  DrawnValue combination(TypeRef type, int depth);
  std::string coordinate(int dimension, int style, Read &read);
  std::string table_index(const Span &bounds);
  std::string any_variable();

  Draft &draft_;
  DraftStage &stage_;
  std::vector<std::string> sources_;
  bool is_in_index_ = false;
};

DrawnValue converted(const DrawnValue &value, TypeRef from, TypeRef to);

} // namespace sylvite::fuzz
