#include "gpu/codegen/product_tactic.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace glowplug::gpu {
namespace {

constexpr int kWarpSize = 32;
constexpr int kBarrierBytes = 512;
constexpr int kRegistersOfSm = 65536;

// rows, columns, warps down, warps across, teams
constexpr std::array<ProductTactic, 9> kPortableTiles = {{{16, 64, 1, 2},
                                                          {32, 32, 2, 1},
                                                          {32, 64, 2, 2},
                                                          {64, 32, 4, 1},
                                                          {64, 64, 2, 2},
                                                          {128, 32, 4, 1},
                                                          {128, 64, 2, 2},
                                                          {128, 64, 4, 2},
                                                          {128, 128, 2, 4}}};
constexpr std::array<ProductTactic, 9> kWgmmaTiles = {{{64, 32, 4},
                                                       {64, 64, 4},
                                                       {64, 96, 4},
                                                       {64, 128, 4},
                                                       {128, 32, 8},
                                                       {128, 64, 8},
                                                       {128, 96, 8},
                                                       {128, 128, 8},
                                                       {128, 192, 8}}};
constexpr std::array<ProductTactic, 9> kPersistentTiles = {{{128, 32, 4, 1, 2},
                                                            {128, 64, 4, 1, 2},
                                                            {128, 96, 4, 1, 2},
                                                            {128, 128, 4, 1, 2},
                                                            {64, 128, 4, 1, 2},
                                                            {64, 192, 4, 1, 2},
                                                            {64, 256, 4, 1, 2},
                                                            {128, 192, 8},
                                                            {128, 256, 8}}};

// Adds the tactic with as many stages as it can use within `budget` bytes.
void add_staged(std::vector<ProductTactic>& tactics, ProductTactic tactic, int budget, const ProductSizes& sizes) {
  constexpr int kMostStages = 12;
  const bool wgmma = sizes.math == ProductMath::kWgmma;
  const int64_t steps = (sizes.steps + tactic.parts() - 1) / tactic.parts();
  const int fewest = wgmma && steps == 1 ? 1 : 2;
  const bool bounded = sizes.steps_are_fixed && !tactic.persistent;
  tactic.stages = static_cast<int>(
      std::clamp<int64_t>(bounded ? steps + (wgmma ? 0 : 1) : kMostStages, fewest, wgmma ? kMostStages : 8));
  while (tactic.stages > fewest && tactic.shared_bytes(sizes) > budget) --tactic.stages;
  const auto is_same = [&](const ProductTactic& other) { return other.describe(sizes) == tactic.describe(sizes); };
  if (tactic.shared_bytes(sizes) <= budget && (tactics.empty() || !is_same(tactics.back()))) tactics.push_back(tactic);
}

void add_splits(std::vector<ProductTactic>& tactics, ProductTactic tactic, const ProductSizes& sizes,
                const DeviceSpec& device) {
  const bool wgmma = sizes.math == ProductMath::kWgmma;
  for (const int cluster : {1, 2, 3, 4, 6, 8}) {
    for (const int slices : {1, 2, 4}) {
      tactic.cluster = cluster;
      tactic.slices = slices;
      if (cluster > 1 && !(device.has_clusters() && sizes.sums_are_fp32)) continue;
      if (slices > 1 && (wgmma || tactic.threads(sizes) > 256)) continue;
      if (tactic.parts() > 1 && tactic.parts() > sizes.steps) continue;
      for (const int sharers : {3, 2, 1}) add_staged(tactics, tactic, device.shared_bytes_for(sharers), sizes);
    }
  }
}

}  // namespace

int ProductTactic::sum_registers(const ProductSizes& sizes) const {
  const int words = std::max(sizes.sum_bytes / 4, 1) * (sizes.math == ProductMath::kSplit ? 2 : 1);
  return rows * columns / (warps() * kWarpSize) * words;
}

int ProductTactic::threads(const ProductSizes& sizes) const {
  const int loaders = sizes.math == ProductMath::kWgmma ? 4 : 0;
  return (warps() * teams * slices + loaders) * kWarpSize;
}

int ProductTactic::exchange_bytes(const ProductSizes& sizes) const {
  constexpr int kStrip = 8 * kColumnGroup;
  const int strips = rows * columns / kStrip;
  return parts() == 1 ? 0 : (strips + cluster - 1) / cluster * parts() * kStrip * sizes.sum_bytes;
}

int ProductTactic::shared_bytes(const ProductSizes& sizes) const {
  return slices * stages * (rows + columns) * kTileRowBytes + exchange_bytes(sizes) + kBarrierBytes;
}

int ProductTactic::blocks_on_sm(const ProductSizes& sizes, const DeviceSpec& device) const {
  if (persistent) return 1;
  const int registers = sum_registers(sizes) + (sizes.math == ProductMath::kWgmma ? 48 : 80);
  int blocks = std::clamp(kRegistersOfSm / (registers * threads(sizes)), 1, 3);
  while (blocks > 1 && shared_bytes(sizes) > device.shared_bytes_for(blocks)) --blocks;
  return blocks;
}

std::string ProductTactic::describe(const ProductSizes& sizes) const {
  constexpr std::array kMathNames = {"fma", "mma", "3xtf32", "wgmma"};
  std::string text =
      fmt::format("{} {}x{} w{} s{}", kMathNames[static_cast<int>(sizes.math)], rows, columns, warps(), stages);
  if (slices > 1) text += fmt::format(" slices{}", slices);
  if (cluster > 1) text += fmt::format(" cluster{}", cluster);
  if (persistent) text += teams > 1 ? " alternating" : " persistent";
  return text;
}

std::vector<ProductTactic> rank_tactics(const ProductSizes& sizes, const DeviceSpec& device) {
  constexpr int kMostSumRegisters = 128;
  std::vector<ProductTactic> tactics;
  const bool wgmma = sizes.math == ProductMath::kWgmma;
  for (const ProductTactic& tile : wgmma ? kWgmmaTiles : kPortableTiles) {
    if (tile.sum_registers(sizes) <= kMostSumRegisters) add_splits(tactics, tile, sizes, device);
  }
  for (ProductTactic tile : kPersistentTiles) {
    tile.persistent = true;
    if (wgmma) add_staged(tactics, tile, device.shared_bytes, sizes);
  }
  std::ranges::stable_sort(tactics, {},
                           [&](const ProductTactic& tactic) { return estimate_cycles(tactic, sizes, device); });
  return tactics;
}

}  // namespace glowplug::gpu
