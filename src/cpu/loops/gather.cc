#include "cpu/loops/gather.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/gather.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// A wide index saturates, and so stays out of range.
template <class Index>
HWY_INLINE auto load_indices(const Index* from) {
  const hn::ScalableTag<Index> tag;
  if constexpr (sizeof(Index) == sizeof(int32_t)) {
    return hn::LoadU(tag, from);
  } else {
    return hn::OrderedDemote2To(kIntegers, hn::LoadU(tag, from), hn::LoadU(tag, from + kLanes / 2));
  }
}

// A negative index is not.
HWY_INLINE bool are_below(hn::Vec<decltype(kIntegers)> indices, int64_t limit) {
  const hn::RebindToUnsigned<Floats> natural;
  return hn::AllTrue(natural, hn::Lt(hn::BitCast(natural, indices), hn::Set(natural, static_cast<uint32_t>(limit))));
}

// An enlarged or mirrored image reads close neighbours, for which one shuffle is much faster. Gives where they end.
template <class Index>
int64_t gather_neighbours(const GatherRow& row, const Index* indices, int64_t at) {
  if (row.extent < kLanes || row.extent > INT32_MAX) return at;
  for (; at + kLanes <= row.count && indices[at] >= 0; at += kLanes) {
    const auto first = static_cast<int32_t>(std::min<int64_t>(indices[at], row.extent - kLanes));
    const auto places = hn::Sub(load_indices(indices + at), hn::Set(kIntegers, first));
    if (!are_below(places, kLanes)) break;
    const Vector near = load(reinterpret_cast<const float*>(row.table) + first);
    store(hn::TableLookupLanes(near, hn::IndicesFromVec(kFloats, places)), reinterpret_cast<float*>(row.out) + at);
  }
  return at;
}

// On Zen 3, plain loads are twice as fast as the gather instruction.
template <class Index, bool kIsOneLine>
bool gather_each(const GatherRow row, const Index* indices, int64_t first) {
#pragma GCC unroll 4
  for (int64_t at = first; at < row.count; ++at) {
    int64_t index = indices[at];
    if (HWY_UNLIKELY(static_cast<uint64_t>(index) >= static_cast<uint64_t>(row.extent))) {
      if (index >= 0 || index < -row.extent) return false;
      index += row.extent;
    }
    const int64_t position = kIsOneLine ? index : index * row.stride + at * row.step;
    std::memcpy(row.out + at * kFloatBytes, row.table + position * kFloatBytes, kFloatBytes);
  }
  return true;
}

template <class Index>
bool gather_by(const GatherRow& row) {
  const auto* indices = reinterpret_cast<const Index*>(row.indices);
  if (row.stride != 1 || row.step != 0) return gather_each<Index, false>(row, indices, 0);
  // The start of a line may be a mirrored margin.
  GatherRow start = row;
  start.count = row.count >= 4 * kLanes ? kLanes : 0;
  return gather_each<Index, true>(start, indices, 0) &&
         gather_each<Index, true>(row, indices, gather_neighbours(row, indices, start.count));
}

bool gather_row(const GatherRow& row) {
  return row.index_bytes == sizeof(int32_t) ? gather_by<int32_t>(row) : gather_by<int64_t>(row);
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(gather_row);
bool gather_row(const GatherRow& row) { return HWY_DYNAMIC_DISPATCH(gather_row)(row); }

}  // namespace glowplug::cpu
#endif
