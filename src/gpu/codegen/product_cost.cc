#include <algorithm>
#include <cmath>

#include "gpu/codegen/product_tactic.h"

namespace glowplug::gpu {
namespace {

// Multiply-adds that an SM sustains in a cycle.
double math_rate(ProductMath math, int element_bytes) {
  switch (math) {
    case ProductMath::kScalar: return 90;
    case ProductMath::kSplit: return 150;
    case ProductMath::kTensor: return 2200.0 / element_bytes;
    case ProductMath::kWgmma: return 4000.0 / element_bytes;
  }
  return 1;
}

double parts_of(int64_t whole, int64_t part) {
  return std::ceil(static_cast<double>(whole) / static_cast<double>(part));
}

// A cluster lies within a group of about 16 SMs, and some groups are short of that.
double usable_sms(int cluster, const DeviceSpec& device) {
  constexpr int kInGroup = 16;
  return device.sm_count * (cluster <= 2 ? 1 : std::min(0.92, 1 - kInGroup % cluster / double{kInGroup}));
}

}  // namespace

double estimate_cycles(const ProductTactic& tactic, const ProductSizes& sizes, const DeviceSpec& device) {
  constexpr double kLoadLatency = 900;
  constexpr double kExchangeLatency = 500;
  constexpr double kExposedLaunch = 1200;

  const double area = tactic.rows * tactic.columns;
  const double blocks = static_cast<double>(sizes.batches) * parts_of(sizes.rows, tactic.rows) *
                        parts_of(sizes.columns, tactic.columns) * tactic.cluster;
  const double on_busiest_sm = std::ceil(blocks / usable_sms(tactic.cluster * tactic.peers(), device));
  // Tensor maps deliver twice as fast, until all SMs stream from L2 for long.
  const bool is_burst = tactic.feed == ProductFeed::kMapped && !tactic.persistent && on_busiest_sm <= 2;
  const double load_bytes_per_cycle = is_burst ? 96 : 48;
  const int fit = tactic.blocks_on_sm(sizes, device);
  const double together = std::clamp<double>(on_busiest_sm, 1, fit);
  const double steps = parts_of(sizes.steps, tactic.parts());

  const double busy_schedulers = std::min(1.0, together * tactic.warps() * tactic.slices / 4);
  const int terms = tactic.weight_terms(sizes);
  const double weight_share = sizes.column_bytes / double{kTileRowBytes};
  const double decoding = weight_share < 1 ? tactic.columns * tactic.warps_down : 0;
  const double math =
      ((2 * terms - 1) * area * kTileRowBytes / sizes.element_bytes / math_rate(tactic.math, sizes.element_bytes) +
       decoding) /
      busy_schedulers;
  const double shared_rows = tactic.rows * std::sqrt(sizes.copies_in_chunk) / std::sqrt(tactic.peers_across);
  // The first block's weights come while the previous kernel runs.
  const double resident = tactic.is_direct() ? 1 : std::min(1.0, tactic.stages / steps);
  const double early = device.has_clusters() && !tactic.persistent ? resident / on_busiest_sm * 0.8 : 0;
  const double load =
      (shared_rows + terms * weight_share * tactic.columns * (1 - early) / std::sqrt(tactic.peers_down)) *
      kTileRowBytes / load_bytes_per_cycle;
  const double step = (std::max(math, load) + 0.25 * std::min(math, load)) * tactic.slices + 30;
  const double stalled = steps > tactic.stages ? kLoadLatency / (std::max(tactic.stages - 1, 1) * together) : 0;
  const double loop = steps * std::max(step, stalled);
  const double epilogue = area / tactic.cluster * sizes.epilogue_work / 128 +
                          (tactic.parts() > 1 ? tactic.exchange_bytes(sizes) / 40.0 : 0);

  if (tactic.persistent) {
    const double tile = tactic.teams > 1 ? std::max(loop, epilogue) : loop + epilogue;
    return kExposedLaunch + kLoadLatency + on_busiest_sm * tile + (tactic.teams > 1 ? std::min(loop, epilogue) : 0);
  }
  const double latency = kLoadLatency + (tactic.cluster > 1 ? kExchangeLatency : 0) + (tactic.slices > 1 ? 100 : 0) +
                         (tactic.is_direct() ? 0 : 150);
  const bool leaves_room = fit > on_busiest_sm;
  return on_busiest_sm * (loop + epilogue) + std::ceil(on_busiest_sm / fit) * latency +
         (leaves_room ? 0 : kExposedLaunch);
}

}  // namespace glowplug::gpu
