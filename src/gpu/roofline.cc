#include "gpu/roofline.h"

#include <algorithm>

namespace glowplug::gpu {
namespace {

// Dense, with fp32 sums. These give the data sheets' figures for the T4, A10, L4, A100, H100 and B200.
double half_flops_per_sm_cycle(int arch) {
  if (arch == 80) return 2048;
  if (arch == 90) return 4096;
  return arch / 10 == 10 ? 8192 : 1024;
}

double flops_per_sm_cycle(const DeviceSpec& spec, const ir::Schedule& schedule, const ir::Region& region,
                          const Kernel& kernel) {
  const double plain = spec.arch <= 80 ? 128 : 256;
  if (region.anchor == nullptr || !region.anchor->is<ir::Product, ir::Convolution, ir::Attention>()) return plain;
  const double half = half_flops_per_sm_cycle(spec.arch);
  const int bits = bits_of(schedule.buffers[region.operands[0].access.buffer].dtype);
  if (bits <= 16) return bits == 16 ? half : 2 * half;
  if (!spec.has_async_copies()) return plain;
  const bool is_one_tf32_product = !region.anchor->is<ir::Attention>() && kernel.tactic.contains("mma");
  return is_one_tf32_product ? half / 2 : std::max(half / 6, plain);
}

}  // namespace

double roofline_microseconds(const CardInfo& card, const ir::Schedule& schedule, const ir::Region& region,
                             const Kernel& kernel, const RegionCost& cost) {
  const double flops_per_second =
      flops_per_sm_cycle(card.spec, schedule, region, kernel) * card.spec.sm_count * card.cycles_per_second;
  return 1e6 * std::max(cost.flops / flops_per_second, cost.bytes / card.bytes_per_second);
}

}  // namespace glowplug::gpu
