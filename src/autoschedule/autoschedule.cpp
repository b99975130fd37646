#include "sylvite/pipeline.h"
namespace sylvite {
void load_plugin(const std::string &) {}
AutoSchedulerResults Pipeline::apply_autoscheduler(const Target &, const AutoschedulerParams &) const {
  return {};
}
} // namespace sylvite
