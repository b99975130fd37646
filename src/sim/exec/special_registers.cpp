#include "sim/exec/special_registers.h"

#include "sim/exec/block.h"

namespace sylvite::sim {

namespace {

struct Place {
  const Launch &launch;
  const Dim3 &block;
  uint32_t thread;

  Mask lane() const { return lane_bit(static_cast<int>(thread % warp_size)); }
};

struct SpecialRegister {
  std::string_view name;
  uint32_t (*read)(const Place &);
};

constexpr SpecialRegister special_registers[] = {
    {"%tid.x", [](const Place &p) { return p.launch.thread_index(p.thread)[0]; }},
    {"%tid.y", [](const Place &p) { return p.launch.thread_index(p.thread)[1]; }},
    {"%tid.z", [](const Place &p) { return p.launch.thread_index(p.thread)[2]; }},
    {"%ntid.x", [](const Place &p) { return p.launch.block[0]; }},
    {"%ntid.y", [](const Place &p) { return p.launch.block[1]; }},
    {"%ntid.z", [](const Place &p) { return p.launch.block[2]; }},
    {"%ctaid.x", [](const Place &p) { return p.block[0]; }},
    {"%ctaid.y", [](const Place &p) { return p.block[1]; }},
    {"%ctaid.z", [](const Place &p) { return p.block[2]; }},
    {"%nctaid.x", [](const Place &p) { return p.launch.grid[0]; }},
    {"%nctaid.y", [](const Place &p) { return p.launch.grid[1]; }},
    {"%nctaid.z", [](const Place &p) { return p.launch.grid[2]; }},
    {"%laneid", [](const Place &p) { return p.thread % warp_size; }},
    {"%warpid", [](const Place &p) { return p.thread / warp_size; }},
    {"%nwarpid", [](const Place &p) -> uint32_t { return p.launch.device->threads_per_multiprocessor / warp_size; }},
    {"%smid", [](const Place &p) { return p.block[0] % p.launch.device->multiprocessors; }},
    {"%nsmid", [](const Place &p) -> uint32_t { return p.launch.device->multiprocessors; }},
    {"%lanemask_eq", [](const Place &p) { return p.lane(); }},
    {"%lanemask_lt", [](const Place &p) { return p.lane() - 1; }},
    {"%lanemask_le", [](const Place &p) { return p.lane() * 2 - 1; }},
    {"%lanemask_ge", [](const Place &p) { return ~(p.lane() - 1); }},
    {"%lanemask_gt", [](const Place &p) { return ~(p.lane() * 2 - 1); }},
    {"%dynamic_smem_size", [](const Place &p) { return p.launch.dynamic_shared_bytes; }},
    {"WARP_SZ", [](const Place &) -> uint32_t { return warp_size; }},
};

} // namespace

std::optional<int> find_special_register(std::string_view name) {
  for (const SpecialRegister &special : special_registers) {
    if (special.name == name) {
      return static_cast<int>(&special - special_registers);
    }
  }
  return std::nullopt;
}

void read_special_register(int index, const Warp &warp, Lanes &into) {
  for (int lane = 0; lane < warp_size; lane++) {
    const auto thread = static_cast<uint32_t>(warp.thread(lane));
    into[lane] = special_registers[index].read({warp.block.launch, warp.block.index, thread});
  }
}

} // namespace sylvite::sim
