// Random loop directives for one stage, of which most are valid.
#pragma once

#include "schedules/draft.h"

namespace sylvite::fuzz {

/// Where a Func is computed.
struct Site {
  enum class Side : uint8_t { Host, Block, Thread };

  Side side = Side::Host;
  /// Whether the region computed there has a constant size.
  bool is_small = false;
  bool may_launch = true;
  /// How many times the unrolled loops around it repeat its code.
  int copies = 1;
};

class LoopDrawer {
public:
  LoopDrawer(Draft &draft, const DraftFunc &func, size_t stage, const Site &site);

  /// Chooses one of the arrangements that suit the site.
  void arrange();
  /// For Register storage: a thread for each point, or every Var unrolled.
  void arrange_for_registers();

  /// Outermost first.
  std::vector<DraftLoop> nest() const;

private:
  using Kind = DraftLoop::Kind;

  template <class... Parts>
  void say(const Parts &...parts) {
    draft_.say(subject_, ".", parts...);
  }

  /// Returns the inner loop's name. A factor of 0 is a Param.
  std::string split(const std::string &name, int factor);
  void reshape(int steps);
  void reorder(const std::vector<DraftLoop> &order);
  void mark(DraftLoop &loop, Kind kind);
  bool allow_concurrency(const DraftLoop &loop);
  void straighten_inner_loops();
  void arrange_on_host();
  void arrange_on_gpu(bool is_kernel);
  bool arrange_as_tree();
  void specialize();
  DraftLoop &loop_named(const std::string &name);

  Draft &draft_;
  const DraftStage &stage_;
  Site site_;
  bool is_update_, is_atomic_ = false, allows_atomic_;
  std::string owner_, subject_;
  /// Innermost first.
  std::vector<DraftLoop> loops_;
};

} // namespace sylvite::fuzz
