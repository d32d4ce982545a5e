#include "cpu/loops/gather.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/gather.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// A wide index saturates, and so stays out of range.
template <class Index>
HWY_INLINE auto load_indices(const Index* from, int64_t count) {
  const hn::ScalableTag<Index> tag;
  if constexpr (sizeof(Index) == sizeof(int32_t)) {
    return hn::LoadN(tag, from, count);
  } else {
    const auto second = count > kLanes / 2 ? hn::LoadN(tag, from + kLanes / 2, count - kLanes / 2) : hn::Zero(tag);
    return hn::OrderedDemote2To(kIntegers, hn::LoadN(tag, from, count), second);
  }
}

// A negative index is not.
HWY_INLINE bool are_below(hn::Vec<decltype(kIntegers)> indices, int64_t limit) {
  const hn::RebindToUnsigned<Floats> natural;
  return hn::AllTrue(natural, hn::Lt(hn::BitCast(natural, indices), hn::Set(natural, static_cast<uint32_t>(limit))));
}

template <class Index>
bool gather_by(const GatherRow row) {
  const auto set = [](int64_t value) GLOWPLUG_INLINE { return hn::Set(kIntegers, static_cast<int32_t>(value)); };
  const auto steps = hn::Mul(hn::Iota(kIntegers, 0), set(row.step * kFloatBytes));
  const auto* table = reinterpret_cast<const float*>(row.table);
  const bool is_one_line = row.stride == 1 && row.step == 0 && row.extent >= kLanes;
  bool is_in_range = true;
  for_each_vector(row.count, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    auto indices = load_indices(reinterpret_cast<const Index*>(row.indices) + at, count);
    indices = hn::Add(indices, hn::And(hn::BroadcastSignBit(indices), set(row.extent)));
    is_in_range &= are_below(indices, row.extent);
    if (HWY_UNLIKELY(!is_in_range)) return;
    float* out = reinterpret_cast<float*>(row.out) + at;
    if (is_one_line) {
      // An enlarged image reads close neighbours, for which one shuffle is much faster.
      const int64_t first = std::min<int64_t>(hn::GetLane(indices), row.extent - kLanes);
      if (const auto places = hn::Sub(indices, set(first)); are_below(places, kLanes)) {
        return store(hn::TableLookupLanes(load(table + first), hn::IndicesFromVec(kFloats, places)), out, count);
      }
    }
    auto offsets = hn::Add(hn::Mul(indices, set(row.stride * kFloatBytes)), steps);
    if (count < kLanes) offsets = hn::IfThenElseZero(hn::FirstN(kIntegers, count), offsets);
    store(hn::GatherOffset(kFloats, table + at * row.step, offsets), out, count);
  });
  return is_in_range;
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
