#include "provider/memory_plan.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace glowplug {
namespace {

struct Block {
  int buffer;
  size_t bytes;
  int first_region;
  int last_region;
  std::vector<int> rivals;  // the blocks that are alive at some time with this one
  bool placed = false;
};

size_t aligned(size_t bytes) { return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment; }

// One for each temporary that a region touches, in order of first use.
std::vector<Block> find_blocks(const ir::Schedule& schedule, std::span<const int64_t> symbols,
                               std::span<const int> last_concurrent) {
  std::vector<Block> blocks;
  std::vector<int> block_of(schedule.buffers.size(), -1);
  for (int region = 0; region < schedule.regions.size(); ++region) {
    const auto touch = [&](int id) {
      const ir::Buffer& buffer = schedule.buffers[id];
      if (buffer.role != ir::Buffer::Role::kTemporary) return;
      if (block_of[id] < 0) {
        block_of[id] = static_cast<int>(blocks.size());
        blocks.push_back({id, aligned(bytes_of(buffer.dtype, buffer.size.evaluate(symbols))), region, region});
      }
      int& last = blocks[block_of[id]].last_region;
      last = std::max(last, last_concurrent.empty() ? region : last_concurrent[region]);
    };
    std::ranges::for_each(schedule.regions[region].buffers_read(), touch);
    std::ranges::for_each(schedule.regions[region].buffers_written(), touch);
  }
  return blocks;
}

// A sweep over time, so the cost is the number of blocks times the few that are alive at once.
void find_rivals(std::vector<Block>& blocks) {
  std::vector<int> alive;
  for (int next = 0; next < blocks.size(); ++next) {
    std::erase_if(alive, [&](int block) { return blocks[block].last_region < blocks[next].first_region; });
    for (const int block : alive) blocks[block].rivals.push_back(next);
    blocks[next].rivals = alive;
    alive.push_back(next);
  }
}

// The start of the tightest gap between placed rivals that holds the block, or else the end of the highest.
size_t best_offset(const Block& block, const std::vector<Block>& blocks, const std::vector<size_t>& offsets) {
  std::vector<std::pair<size_t, size_t>> taken;
  for (const int index : block.rivals) {
    const Block& rival = blocks[index];
    if (rival.placed) taken.emplace_back(offsets[rival.buffer], offsets[rival.buffer] + rival.bytes);
  }
  std::ranges::sort(taken);

  constexpr size_t kNone = std::numeric_limits<size_t>::max();
  size_t best = kNone;
  size_t best_gap = kNone;
  size_t top = 0;
  for (const auto& [start, end] : taken) {
    if (start >= top + block.bytes && start - top < best_gap) {
      best = top;
      best_gap = start - top;
    }
    top = std::max(top, end);
  }
  return best == kNone ? top : best;
}

}  // namespace

MemoryPlan plan_memory(const ir::Schedule& schedule, std::span<const int64_t> symbols, bool reuse,
                       std::span<const int> last_concurrent) {
  std::vector<Block> blocks = find_blocks(schedule, symbols, last_concurrent);
  if (reuse) find_rivals(blocks);

  // Largest first: small blocks then fill the gaps that large ones leave.
  std::vector<int> order(blocks.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int index) { return blocks[index].bytes; });

  MemoryPlan plan{.offsets = std::vector<size_t>(schedule.buffers.size())};
  for (const int index : order) {
    Block& block = blocks[index];
    const size_t offset = reuse ? best_offset(block, blocks, plan.offsets) : plan.bytes;
    plan.offsets[block.buffer] = offset;
    plan.bytes = std::max(plan.bytes, offset + block.bytes);
    block.placed = true;
  }
  return plan;
}

}  // namespace glowplug
