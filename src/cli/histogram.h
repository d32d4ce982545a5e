#pragma once

#include <span>
#include <vector>

namespace glowplug::cli {

// Of magnitudes up to a known largest one. Zeros are left out: every range holds them exactly.
class Histogram {
 public:
  explicit Histogram(float largest) : largest_(largest) {}

  void add(std::span<const float> values);
  // The range that holds this share of the values.
  float percentile(double percent) const;
  // The range at which int8's levels lose the least information, by Kullback-Leibler divergence.
  float least_divergent() const;

 private:
  static constexpr size_t kBins = 2048;

  float edge(size_t bins) const { return largest_ * (static_cast<float>(bins) / kBins); }
  double divergence(size_t kept_bins) const;

  float largest_;
  std::vector<double> counts_ = std::vector<double>(kBins);
};

}  // namespace glowplug::cli
