#include "passes/narrow.h"

#include <algorithm>

namespace glowplug::passes {

void narrow_to_fp16(ir::Schedule& schedule) {
  const auto narrow = [&](int index) {
    ir::Buffer& buffer = schedule.buffers[index];
    if (buffer.role == ir::Buffer::Role::kTemporary && buffer.dtype == DType::kFloat32) buffer.dtype = DType::kFloat16;
  };
  // Rounding would change which keys tie and which boxes overlap.
  std::vector<bool> is_compared(schedule.buffers.size());
  for (const ir::Region& region : schedule.regions) {
    if (region.anchor == nullptr || !region.anchor->stands_alone()) continue;
    for (const int buffer : region.buffers_read()) is_compared[buffer] = true;
  }
  for (const ir::Region& region : schedule.regions) {
    if (region.anchor == nullptr) continue;
    const bool multiplies = region.anchor->is<ir::Product, ir::Convolution, ir::Attention>();
    if (multiplies) {
      constexpr size_t kBeforeAttentionBias = 3;
      for (size_t i = 0; i < std::min(region.operands.size(), kBeforeAttentionBias); ++i) {
        narrow(region.operands[i].access.buffer);
      }
    }
    if (multiplies || region.anchor->is<ir::Window, ir::Normalize>()) {
      for (const int buffer : region.buffers_written()) {
        if (!is_compared[buffer]) narrow(buffer);
      }
    }
  }
}

}  // namespace glowplug::passes
