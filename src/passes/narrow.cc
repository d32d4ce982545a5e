#include "passes/narrow.h"

#include <algorithm>

namespace glowplug::passes {

void narrow_to_fp16(ir::Schedule& schedule) {
  const auto narrow = [&](int index) {
    ir::Buffer& buffer = schedule.buffers[index];
    if (buffer.role == ir::Buffer::Role::kTemporary && buffer.dtype == DType::kFloat32) buffer.dtype = DType::kFloat16;
  };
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
      std::ranges::for_each(region.buffers_written(), narrow);
    }
  }
}

}  // namespace glowplug::passes
