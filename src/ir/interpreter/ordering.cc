// Sort and Suppress.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <queue>

#include "ir/interpreter/compute.h"
#include "ir/interpreter/elements.h"

namespace glowplug::ir::interpreter {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63;

// A number that orders as the element does, and its position.
using Ranked = std::pair<uint64_t, int64_t>;

uint64_t rank_of(double value) {
  if (std::isnan(value)) return ~uint64_t{0};
  const auto bits = std::bit_cast<uint64_t>(value + 0.0);  // -0 becomes 0
  return (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
}

std::vector<uint64_t> ranks_of(const Tensor& keys) {
  std::vector<uint64_t> ranks(keys.size());
  if (keys.dtype() == DType::kString) {
    std::vector<std::string_view> sorted(keys.as<std::string>().begin(), keys.as<std::string>().end());
    std::ranges::sort(sorted);
    std::ranges::transform(keys.as<std::string>(), ranks.begin(), [&](std::string_view key) {
      return std::ranges::lower_bound(sorted, key) - sorted.begin();
    });
  } else if (is_float(keys.dtype())) {
    std::ranges::transform(read_all<double>(keys), ranks.begin(), rank_of);
  } else {
    const uint64_t offset = is_signed(keys.dtype()) ? kTopBit : 0;
    for (int64_t i = 0; i < std::ssize(ranks); ++i) ranks[i] = keys.integer_at(i) ^ offset;
  }
  return ranks;
}

using Box = std::array<float, 4>;

float area(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

bool overlap(const Box& a, const Box& b, float threshold) {
  const Box common{std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])};
  if (common[2] <= common[0] || common[3] <= common[1]) return false;
  return area(common) / (area(a) + area(b) - area(common)) > threshold;
}

}  // namespace

void run(const Sort& sort, const Work& work) {
  const int64_t length = work.operands[0].extents()[1];
  const int64_t width = work.operands[0].extents()[2];
  const int64_t count = work.result.extents()[1];
  std::vector<uint64_t> ranks = ranks_of(work.operands[0]);
  if (sort.descending) std::ranges::transform(ranks, ranks.begin(), std::bit_not());

  std::vector<Ranked> entries(length);
  for (int64_t row = 0; row < work.result.extents()[0]; ++row) {
    const auto key = [&](int64_t position) { return ranks.begin() + (row * length + position) * width; };
    const auto precedes = [&](const Ranked& a, const Ranked& b) {
      if (a.first != b.first) return a.first < b.first;
      const auto [left, right] = std::mismatch(key(a.second), key(a.second + 1), key(b.second));
      return left == key(a.second + 1) ? a.second < b.second : *left < *right;
    };
    for (int64_t i = 0; i < length; ++i) entries[i] = {width == 0 ? 0 : *key(i), i};
    std::nth_element(entries.begin(), entries.begin() + count, entries.end(), precedes);
    std::sort(entries.begin(), entries.begin() + count, precedes);
    for (int64_t i = 0; i < count; ++i) work.result.as<int64_t>()[row * count + i] = entries[i].second;
  }
}

void run(const Suppress& /*unused*/, const Work& work) {
  const Tensor& scores = work.operands[1];
  const int64_t classes = scores.extents()[1];
  const int64_t length = scores.extents()[2];
  const int64_t count = work.result.extents()[2];
  const auto threshold = static_cast<float>(work.operands[2].float_at(0));
  const auto* boxes = static_cast<const std::byte*>(work.operands[0].data());
  const std::span<int64_t> chosen = work.result.as<int64_t>();
  std::ranges::fill(chosen, -1);

  std::vector<double> row_scores(length);
  for (int64_t row = 0; row < scores.extents()[0] * classes; ++row) {
    read(scores, row * length, row_scores);
    std::vector<Ranked> candidates;
    for (int64_t i = 0; i < length; ++i) {
      if (!std::isnan(row_scores[i])) candidates.emplace_back(~rank_of(row_scores[i]), i);
    }
    // Mostly only the best few are looked at.
    std::priority_queue queue(std::greater<>{}, std::move(candidates));
    for (std::vector<Box> kept; !queue.empty() && std::ssize(kept) < count; queue.pop()) {
      const int64_t position = queue.top().second;
      Box box;
      std::memcpy(box.data(), boxes + (row / classes * length + position) * sizeof box, sizeof box);
      if (std::ranges::any_of(kept, [&](const Box& earlier) { return overlap(box, earlier, threshold); })) continue;
      chosen[row * count + std::ssize(kept)] = position;
      kept.push_back(box);
    }
  }
}

}  // namespace glowplug::ir::interpreter
