#include "cli/histogram.h"

#include <algorithm>
#include <cmath>

namespace glowplug::cli {
namespace {

constexpr size_t kMagnitudes = 128;  // of an int8

double total_of(std::span<const double> counts) { return std::ranges::fold_left(counts, 0.0, std::plus()); }

}  // namespace

void Histogram::add(std::span<const float> values) {
  for (const float value : values) {
    if (value != 0) ++counts_[static_cast<size_t>(std::min(kBins - 1.0F, std::abs(value) / largest_ * kBins))];
  }
}

float Histogram::percentile(double percent) const {
  double spare = total_of(counts_) * (1 - percent / 100);
  size_t bins = kBins;
  while (bins > 1 && counts_[bins - 1] <= spare) spare -= counts_[--bins];
  return edge(bins);
}

// Between the clipped values, and the kept ones with each level's count spread over the bins that it uses.
double Histogram::divergence(size_t kept_bins) const {
  const std::span kept(counts_.data(), kept_bins);
  const double total = total_of(counts_);
  std::vector<double> clipped(kept.begin(), kept.end());
  clipped.back() += total - total_of(kept);
  double sum = 0;
  for (size_t level = 0; level < kMagnitudes; ++level) {
    const size_t first = level * kept_bins / kMagnitudes;
    const auto bins = std::span(clipped).subspan(first, (level + 1) * kept_bins / kMagnitudes - first);
    const auto used = static_cast<double>(std::ranges::count_if(bins, [](double count) { return count > 0; }));
    const double spread = total_of(kept.subspan(first, bins.size())) / used;
    for (const double count : bins) sum += count > 0 ? count / total * std::log(count / spread) : 0;
  }
  return sum;
}

float Histogram::least_divergent() const {
  std::pair<double, size_t> best{divergence(kBins), kBins};
  for (size_t bins = kBins - 1; bins >= kMagnitudes; --bins) {
    if (const double loss = divergence(bins); loss < best.first) best = {loss, bins};
  }
  return edge(best.second);
}

}  // namespace glowplug::cli
