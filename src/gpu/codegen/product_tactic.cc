#include "gpu/codegen/product_tactic.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace glowplug::gpu {
namespace {

constexpr int kWarpSize = 32;
constexpr int kBarrierBytes = 512;
constexpr int kRegistersOfSm = 65536;

}  // namespace

int ProductTactic::sum_registers(const ProductSizes& sizes) const {
  const bool adds_steps_outside =
      math == ProductMath::kWgmma && (sizes.math == ProductMath::kSplit || sizes.has_coarse_sums);
  const int copies = 1 + (sizes.math == ProductMath::kSplit ? 1 : 0) + (adds_steps_outside ? 1 : 0);
  const int words = std::max(sizes.sum_bytes / 4, 1) * copies;
  return rows * columns / (warps() * kWarpSize) * words;
}

int ProductTactic::registers(const ProductSizes& sizes) const {
  const int of_float_tile = sizes.element_bytes == 4 ? 16 * weight_terms(sizes) : 0;
  if (!is_direct()) return sum_registers(sizes) + (math == ProductMath::kWgmma ? 36 + of_float_tile : 80);
  const int in_flight = stages * rows / warps_down;
  return sum_registers(sizes) + in_flight +
         (math == ProductMath::kWgmma   ? 44
          : math == ProductMath::kSplit ? 52 + columns / 2
                                        : 52);
}

int ProductTactic::threads(const ProductSizes& sizes) const {
  const int loaders = !has_loader_warps() ? 0 : feed == ProductFeed::kMapped && !moves_registers(sizes) ? 1 : 4;
  return (warps() * teams * slices + loaders) * kWarpSize;
}

int ProductTactic::exchange_bytes(const ProductSizes& sizes) const {
  constexpr int kStrip = 8 * kColumnGroup;
  const int strips = rows * columns / kStrip;
  return parts() == 1 ? 0 : (strips + cluster - 1) / cluster * parts() * kStrip * sizes.sum_bytes;
}

int ProductTactic::shared_bytes(const ProductSizes& sizes) const {
  const int weights = columns * weight_terms(sizes) * sizes.column_bytes;
  const int tiles = is_direct() ? static_cast<int>(sizes.steps / cluster) * weights
                                : slices * stages * (rows * kTileRowBytes + weights);
  return tiles + exchange_bytes(sizes) + kBarrierBytes;
}

int ProductTactic::blocks_on_sm(const ProductSizes& sizes, const DeviceSpec& device) const {
  constexpr int kForEpilogue = 16;
  if (persistent) return 1;
  // Each of an SM's four schedulers has its own registers.
  const int allocated_threads = (threads(sizes) + 127) / 128 * 128;
  int blocks = std::clamp(kRegistersOfSm / ((registers(sizes) + kForEpilogue) * allocated_threads), 1, 4);
  while (blocks > 1 && shared_bytes(sizes) > device.shared_bytes_for(blocks)) --blocks;
  return blocks;
}

std::string ProductTactic::describe() const {
  constexpr std::array kMathNames = {"fma", "mma", "3xtf32", "wgmma"};
  constexpr std::array kFeedNames = {"", " tma", " direct"};
  std::string text = fmt::format("{}{} {}x{} w{} s{}", kMathNames[static_cast<int>(math)],
                                 kFeedNames[static_cast<int>(feed)], rows, columns, warps(), stages);
  if (slices > 1) text += fmt::format(" slices{}", slices);
  if (cluster > 1) text += fmt::format(" cluster{}", cluster);
  if (peers() > 1) text += fmt::format(" multicast{}x{}", peers_down, peers_across);
  if (persistent) text += teams > 1 ? " alternating" : " persistent";
  return text;
}

}  // namespace glowplug::gpu
