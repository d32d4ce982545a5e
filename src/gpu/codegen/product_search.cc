// Lists the tactics that can run a product on a device.
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "gpu/codegen/product_tactic.h"

namespace glowplug::gpu {
namespace {

// rows, columns, warps down, warps across, teams
constexpr std::array<ProductTactic, 12> kPortableTiles = {{{16, 64, 1, 2},
                                                           {32, 32, 2, 1},
                                                           {32, 64, 2, 2},
                                                           {64, 32, 4, 1},
                                                           {64, 64, 2, 2},
                                                           {128, 32, 4, 1},
                                                           {128, 64, 2, 2},
                                                           {128, 64, 4, 2},
                                                           {128, 128, 2, 4},
                                                           {128, 128, 2, 2},
                                                           {128, 256, 2, 4},
                                                           {256, 128, 4, 2}}};
constexpr std::array<ProductTactic, 8> kDirectTiles = {
    {{16, 32, 1}, {16, 64, 1}, {32, 32, 2}, {32, 32, 1}, {32, 64, 2}, {64, 32, 4}, {64, 64, 4}, {128, 32, 4}}};
constexpr std::array<ProductTactic, 9> kWgmmaTiles = {{{64, 32, 4},
                                                       {64, 64, 4},
                                                       {64, 96, 4},
                                                       {64, 128, 4},
                                                       {128, 32, 8},
                                                       {128, 64, 8},
                                                       {128, 96, 8},
                                                       {128, 128, 8},
                                                       {128, 192, 8}}};
constexpr std::array<ProductTactic, 12> kPersistentTiles = {{{128, 32, 4, 1, 2},
                                                             {128, 64, 4, 1, 2},
                                                             {128, 96, 4, 1, 2},
                                                             {128, 128, 4, 1, 2},
                                                             {64, 128, 4, 1, 2},
                                                             {64, 192, 4, 1, 2},
                                                             {64, 256, 4, 1, 2},
                                                             {128, 64, 8},
                                                             {128, 96, 8},
                                                             {128, 128, 8},
                                                             {128, 192, 8},
                                                             {128, 256, 8}}};

class Search {
 public:
  Search(const ProductSizes& sizes, const DeviceSpec& device) : sizes_(sizes), device_(device) {}

  std::vector<ProductTactic> run() && {
    if (sizes_.can_wgmma) {
      const ProductFeed staged = sizes_.can_map ? ProductFeed::kMapped : ProductFeed::kCopied;
      add_tiles(kWgmmaTiles, ProductMath::kWgmma, staged, false);
      add_tiles(kPersistentTiles, ProductMath::kWgmma, staged, true);
    } else {
      add_tiles(kPortableTiles, sizes_.math, ProductFeed::kCopied, false);
    }
    if (sizes_.can_wgmma && sizes_.math != ProductMath::kSplit && !sizes_.has_coarse_sums)
      add_tiles(kWgmmaTiles, ProductMath::kWgmma, ProductFeed::kDirect, false);
    if (sizes_.can_feed_directly) add_tiles(kDirectTiles, sizes_.math, ProductFeed::kDirect, false);
    return std::move(tactics_);
  }

 private:
  void add_tiles(std::span<const ProductTactic> tiles, ProductMath math, ProductFeed feed, bool persistent) {
    for (ProductTactic tactic : tiles) {
      tactic.math = math;
      tactic.feed = feed;
      tactic.persistent = persistent;
      const bool too_wide = tactic.columns > 64 && tactic.columns >= sizes_.columns + kColumnGroup;
      if (too_wide || !fits_registers(tactic)) continue;
      // Two teams would take turns at the tensor cores, which idle while operands are rounded or a step is added.
      const bool pauses = sizes_.element_bytes == 4 || sizes_.has_coarse_sums;
      if (persistent && (pauses ? tactic.teams > 1 : tactic.teams == 1 && tactic.columns < 192)) continue;
      add_splits(tactic);
      if (tactic.has_loader_warps() && sizes_.batches == 1) add_peers(tactic);
    }
  }

  bool fits_registers(const ProductTactic& tactic) const {
    if (tactic.is_direct()) return tactic.sum_registers(sizes_) <= 128;
    const int allocated_threads = (tactic.threads(sizes_) + 127) / 128 * 128;
    return tactic.registers(sizes_) <=
           (tactic.moves_registers(sizes_) ? 216 : std::min(216, 65536 / allocated_threads));
  }

  void add_splits(ProductTactic tactic) {
    for (const int cluster : {1, 2, 3, 4, 6, 8}) {
      for (const int slices : {1, 2, 3, 4, 6, 8}) {
        tactic.cluster = cluster;
        tactic.slices = slices;
        if (cluster > 1 && !(device_.has_clusters() && sizes_.sum_bytes == 4)) continue;
        if (slices > 1 && (tactic.has_loader_warps() || tactic.threads(sizes_) > 384 || !fits_registers(tactic)))
          continue;
        if (tactic.parts() > 1 && (tactic.persistent || tactic.parts() > sizes_.steps)) continue;
        if (!tactic.is_direct()) {
          add_staged(tactic);
        } else if (sizes_.steps % tactic.parts() == 0) {
          add_direct(tactic);
        }
      }
    }
  }

  void add_peers(ProductTactic tactic) {
    const int64_t tiles_across = (sizes_.columns + tactic.columns - 1) / tactic.columns;
    for (const int peers : {2, 4}) {
      if (tactic.feed != ProductFeed::kMapped || tiles_across % peers != 0 || (tactic.persistent && peers > 2)) break;
      tactic.peers_across = peers;
      add_staged(tactic);
    }
    tactic.peers_across = 1;
    tactic.peers_down = 2;
    if (tactic.persistent) add_staged(tactic);
  }

  // With as many stages as it can use, for each number of blocks that may share an SM.
  void add_staged(ProductTactic tactic) {
    constexpr int kMostStages = 12;
    const bool wgmma = tactic.math == ProductMath::kWgmma;
    const int64_t steps = (sizes_.steps + tactic.parts() - 1) / tactic.parts();
    const bool bounded = sizes_.steps_are_fixed && !tactic.persistent;
    const int fewest = wgmma && bounded && steps == 1 ? 1 : 2;
    tactic.stages = static_cast<int>(
        std::clamp<int64_t>(bounded ? steps + (wgmma ? 0 : 1) : kMostStages, fewest, wgmma ? kMostStages : 8));
    for (int sharers = 1; sharers <= (tactic.persistent ? 1 : 3); ++sharers) {
      const int budget = device_.shared_bytes_for(sharers);
      while (tactic.stages > fewest && tactic.shared_bytes(sizes_) > budget) --tactic.stages;
      if (tactic.shared_bytes(sizes_) <= budget) add(tactic);
    }
  }

  // With as many steps in flight as leave registers for a second block.
  void add_direct(ProductTactic tactic) {
    constexpr int64_t kMostSteps = 18;  // the loop is unrolled
    const int64_t steps = sizes_.steps / tactic.parts();
    if (steps > kMostSteps || tactic.shared_bytes(sizes_) > device_.shared_bytes) return;
    const int budget = std::min(232, 32768 / tactic.threads(sizes_)) - 8;
    const int fewest = static_cast<int>(std::min<int64_t>(steps, 3));
    tactic.stages = static_cast<int>(steps);
    while (tactic.stages > fewest && tactic.registers(sizes_) > budget) --tactic.stages;
    if (tactic.registers(sizes_) <= std::min(232, 65536 / tactic.threads(sizes_) - 16)) add(tactic);
  }

  void add(const ProductTactic& tactic) {
    if (tactics_.empty() || tactics_.back() != tactic) tactics_.push_back(tactic);
  }

  const ProductSizes& sizes_;
  const DeviceSpec& device_;
  std::vector<ProductTactic> tactics_;
};

}  // namespace

std::vector<ProductTactic> rank_tactics(const ProductSizes& sizes, const DeviceSpec& device) {
  std::vector<std::pair<double, ProductTactic>> costed;
  for (const ProductTactic& tactic : Search(sizes, device).run()) {
    costed.emplace_back(estimate_cycles(tactic, sizes, device), tactic);
  }
  std::ranges::stable_sort(costed, {}, [](const auto& entry) { return entry.first; });
  // The model errs alike on all splits of one tile, so timing gains more from trying other tiles.
  constexpr int kMostOfTile = 4;
  std::map<std::tuple<ProductMath, ProductFeed, int, int, int>, int> taken;
  std::vector<ProductTactic> tactics;
  std::vector<ProductTactic> rest;
  for (const auto& [cost, tactic] : costed) {
    const int count = ++taken[{tactic.math, tactic.feed, tactic.rows, tactic.columns, tactic.warps()}];
    (count <= kMostOfTile ? tactics : rest).push_back(tactic);
  }
  tactics.append_range(rest);
  return tactics;
}

}  // namespace glowplug::gpu
