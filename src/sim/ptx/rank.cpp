// Orders basic blocks so that a join comes after both its arms, and a loop's exit after all of the loop, wherever the
// compiler happened to put them. Running the lowest rank first then reconverges a warp where hardware would.
#include "sim/ptx/kernel.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

using Blocks = std::vector<uint32_t>;

class BlockOrder {
public:
  explicit BlockOrder(size_t count) : successors_(count), predecessors_(count), state_(count, Outside) {}

  void add_edge(uint32_t from, uint32_t to) {
    successors_[from].push_back(to);
    predecessors_[to].push_back(from);
  }

  /// Appends a region: its head, then its strongly connected components in topological order, each as a region.
  void append_region(const Blocks &region, Blocks &order, int depth = 0) {
    constexpr int deepest_loop = 64;
    if (region.size() == 1 || depth == deepest_loop) {
      order.insert(order.end(), region.begin(), region.end());
      return;
    }
    order.push_back(region.front());
    for (const Blocks &component : components_without_head(region)) {
      append_region(component, order, depth + 1);
    }
  }

private:
  enum State { Outside, Unvisited, Visited };

  std::vector<Blocks> components_without_head(const Blocks &region) {
    for (const uint32_t block : region) {
      state_[block] = Unvisited;
    }
    state_[region.front()] = Outside;
    Blocks finished = postorder(region.front());
    std::reverse(finished.begin(), finished.end());
    std::vector<Blocks> components;
    for (const uint32_t head : finished) {
      if (state_[head] != Visited) {
        continue;
      }
      state_[head] = Outside;
      Blocks component = {head};
      for (size_t i = 0; i < component.size(); i++) {
        for (const uint32_t block : predecessors_[component[i]]) {
          if (state_[block] == Visited) {
            state_[block] = Outside;
            component.push_back(block);
          }
        }
      }
      components.push_back(std::move(component));
    }
    for (const uint32_t block : region) {
      state_[block] = Outside;
    }
    return components;
  }

  Blocks postorder(uint32_t head) {
    Blocks finished;
    std::vector<std::pair<uint32_t, size_t>> stack = {{head, 0}};
    while (!stack.empty()) {
      auto &[block, next] = stack.back();
      if (next == successors_[block].size()) {
        finished.push_back(block);
        stack.pop_back();
      } else if (const uint32_t successor = successors_[block][next++]; state_[successor] == Unvisited) {
        state_[successor] = Visited;
        stack.emplace_back(successor, 0);
      }
    }
    return finished;
  }

  std::vector<Blocks> successors_, predecessors_;
  std::vector<State> state_;
};

} // namespace

void rank_instructions(std::vector<Instruction> &code, const std::vector<bool> &is_branch) {
  code.front().starts_block = true;
  for (size_t pc = 0; pc + 1 < code.size(); pc++) {
    if (is_branch[pc]) {
      code[pc + 1].starts_block = code[code[pc].target].starts_block = true;
    }
  }
  Blocks starts, block_of(code.size()), blocks;
  for (uint32_t pc = 0; pc < code.size(); pc++) {
    if (code[pc].starts_block) {
      blocks.push_back(starts.size());
      starts.push_back(pc);
    }
    block_of[pc] = blocks.back();
  }
  starts.push_back(code.size());

  BlockOrder graph(blocks.size());
  for (const uint32_t block : blocks) {
    const uint32_t last = starts[block + 1] - 1;
    if (is_branch[last]) {
      graph.add_edge(block, block_of[code[last].target]);
    }
    if (block + 1 < blocks.size() && (!is_branch[last] || code[last].guard != true_slot)) {
      graph.add_edge(block, block + 1);
    }
  }
  Blocks order;
  graph.append_region(blocks, order);
  uint32_t rank = 0;
  for (const uint32_t block : order) {
    for (uint32_t pc = starts[block]; pc < starts[block + 1]; pc++) {
      code[pc].rank = rank++;
    }
  }
}

} // namespace sylvite::sim
