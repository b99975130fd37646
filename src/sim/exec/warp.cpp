#include "sim/exec/warp.h"

#include "sim/error.h"
#include "sim/exec/block.h"
#include "sim/exec/special_registers.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr uint32_t polls_per_turn = 256;

Lanes splat(Value value) {
  Lanes lanes;
  lanes.fill(value);
  return lanes;
}

} // namespace

void ThreadCopies::land_stores(uint32_t last_group) {
  auto store = stores.begin();
  for (; store != stores.end() && store->group <= last_group; ++store) {
    std::copy(store->data.begin(), store->data.end(), store->to);
  }
  stores.erase(stores.begin(), store);
}

Warp::Warp(Block &owner, int position)
    : block(owner), index(position),
      existing(all_lanes >> std::max(0, (position + 1) * warp_size - owner.launch.thread_count())),
      registers(owner.launch.kernel->slot_count, splat(poison)),
      local_memory(size_t{warp_size} * owner.launch.kernel->local_bytes) {
  for (const auto &[slot, value] : block.launch.kernel->constants) {
    registers[slot].fill(value);
  }
}

void Warp::reset() {
  live = existing;
  released = at_warp_barrier = 0;
  register_limit = 0;
  paths.assign(1, {0, existing});
  copies.clear();
  wgmma = {};
  fill_with_poison(local_memory.data(), local_memory.size());
  for (const auto &[slot, special] : block.launch.kernel->special_registers) {
    read_special_register(special, *this, registers[slot]);
  }
}

std::string Warp::thread_name(int lane) const {
  return block.launch.thread_name(thread(lane));
}

void Warp::poll(uint32_t weight) {
  polls_ += weight;
  block.idle_polls += weight;
}

void Warp::add_path(const Path &path) {
  if (path.lanes == 0) {
    return;
  }
  for (Path &other : paths) {
    if (other.pc == path.pc && other.state != Path::Parked && path.state != Path::Parked) {
      other.lanes |= path.lanes;
      other.state = path.state;
      other.waiting_since = path.waiting_since;
      return;
    }
  }
  paths.push_back(path);
}

void Warp::wake_paths() {
  for (size_t i = 0; i < paths.size();) {
    Path &path = paths[i];
    if (path.state == Path::Waiting && path.waiting_since != block.events) {
      path.state = Path::Ready;
    }
    const Path onward{path.pc + 1, path.state == Path::Parked ? path.lanes & released : 0};
    released &= ~onward.lanes;
    path.lanes &= ~onward.lanes;
    if (path.lanes == 0) {
      paths.erase(paths.begin() + static_cast<ptrdiff_t>(i));
    } else {
      i++;
    }
    add_path(onward);
  }
}

bool Warp::run() {
  for (Path &path : paths) {
    path.state = path.state == Path::Yielded ? Path::Ready : path.state;
  }
  const std::vector<Instruction> &code = block.launch.kernel->code;
  bool moved = false;
  while (true) {
    wake_paths();
    auto next = paths.end();
    for (auto path = paths.begin(); path != paths.end(); ++path) {
      if (path->state == Path::Ready && (next == paths.end() || code[path->pc].rank < code[next->pc].rank)) {
        next = path;
      }
    }
    if (next == paths.end()) {
      return moved;
    }
    const Path path = *next;
    paths.erase(next);
    moved |= run_path(path);
  }
}

/// Runs until the lanes split, stop, or might meet others, and puts them back among the paths.
bool Warp::run_path(Path path) {
  const Instruction *const code = block.launch.kernel->code.data();
  const Instruction *instruction = code + path.pc;
  const bool is_alone = paths.empty();
  uint64_t &executed = block.counter.of_kernel()[SYLVITE_SIM_INSTRUCTIONS];
  const uint64_t executed_before = executed;
  while (true) {
    const Mask active = path.lanes & (predicate(instruction->guard) ^ instruction->guard_flip);
    Step step = Step::Next;
    if (active != 0) {
      block.current = instruction;
      if (wgmma.issued != wgmma.completed) {
        check_registers_in_flight(*instruction, active);
      }
      step = instruction->run(*this, *instruction, active);
    }
    executed += step != Step::Retry;
    if (step == Step::Next) {
      instruction++;
      // Other lanes may wait at any instruction that needs the whole warp.
      if (is_alone || !(instruction->starts_block || instruction->has(Collective))) {
        continue;
      }
      add_path({static_cast<uint32_t>(instruction - code), path.lanes});
      return true;
    }
    const bool gives_way =
        step == Step::Jump && polls_ >= polls_per_turn && code[instruction->target].rank <= instruction->rank;
    if (step == Step::Jump && is_alone && active == path.lanes && !gives_way) {
      instruction = code + instruction->target;
      continue;
    }

    const auto pc = static_cast<uint32_t>(instruction - code);
    add_path({pc + 1, path.lanes & ~active});
    if (step == Step::Jump) {
      polls_ = gives_way ? 0 : polls_;
      add_path({instruction->target, active, gives_way ? Path::Yielded : Path::Ready});
    } else if (step == Step::Exit) {
      block.exit(*this, active);
    } else {
      add_path({pc, active, step == Step::Retry ? Path::Waiting : Path::Parked, block.events});
    }
    return executed != executed_before || active != path.lanes;
  }
}

void Warp::check_registers_in_flight(const Instruction &instruction, Mask active) {
  std::vector<WgmmaQueue::Use> &uses = wgmma.registers;
  // Compilers move accumulators between virtual registers, which ptxas then merges, so a copy is no access.
  if (instruction.has(CopiesRegister)) {
    uses[instruction.operands[0]] = uses[instruction.operands[1]];
    return;
  }
  for (size_t i = instruction.has(Wgmma) ? instruction.result_count : 0; i < instruction.operands.size(); i++) {
    const WgmmaQueue::Use &use = uses[instruction.operands[i]];
    const bool is_result = i < instruction.result_count;
    const bool is_accumulator = use.written_until > wgmma.completed;
    if (is_accumulator || (is_result && use.read_until > wgmma.completed)) {
      fail(CUDA_ERROR_LAUNCH_FAILED, is_accumulator ? "an accumulator" : "an operand register", " is ",
           is_result ? "written" : "read", " before its wait: ", thread_name(first_lane(active)),
           " uses a register of the wgmma at ", use.instruction->location(), ", which no wgmma.wait_group has covered");
    }
  }
}

} // namespace sylvite::sim
