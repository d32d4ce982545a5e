#include "cpu/loops/planes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/planes.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// Combines read(index, stretch) over the indices, for each stretch of `out`.
template <bool kSums, class Read>
HWY_INLINE void combine(int64_t count, float* out, int64_t length, const Read& read) {
  const auto with = [](Vector a, Vector b) GLOWPLUG_INLINE { return kSums ? hn::Add(a, b) : maximum(a, b); };
  for_each_stretch(0, length, [&](auto at) GLOWPLUG_INLINE {
    auto total = read(0, at);
    for (int64_t index = 1; index < count; ++index) total = each(with, total, read(index, at));
    at.write(total, out);
  });
}

template <bool kSums>
void pool_down(Tile lines, int64_t count, float* out, int64_t length) {
  combine<kSums>(count, out, length,
                 [&](int64_t line, auto at) GLOWPLUG_INLINE { return at.read(lines.row<float>(line)); });
}

template <int kParts>
HWY_INLINE Bundle<kParts> read_every_other(const float* line, Stretch<kParts> at) {
  Bundle<kParts> bundle;
  GLOWPLUG_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const float* first = line + 2 * (at.start + part * kLanes);
    bundle.parts[part] = hn::ConcatEven(kFloats, load(first + kLanes), load(first));
  }
  return bundle;
}

template <bool kSums>
void pool_along(const float* line, int64_t taps, int64_t stride, int64_t dilation, float* out, int64_t length) {
  combine<kSums>(taps, out, length, [&](int64_t tap, auto at) GLOWPLUG_INLINE {
    return stride == 1 ? at.read(line + tap * dilation) : read_every_other(line + tap * dilation, at);
  });
}

// Whole vectors are read, and only the store is partial.
template <int kStride>
void filter_with_stride(Tile lines, std::span<const Tap> taps, const float* weights, Tile out, int64_t rows,
                        int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto filter = [&]<int kParts>(int64_t start, Bundle<kParts> sums) GLOWPLUG_INLINE {
      for (const Tap& tap : taps) {
        const float* line = lines.row<float>(row) + tap.input;
        const Stretch<kParts> at{start};
        sums = mul_add(kStride == 1 ? at.read(line) : read_every_other(line, at), weights[tap.weight], sums);
      }
      GLOWPLUG_UNROLL
      for (int64_t part = 0, at = start; part < kParts; ++part, at += kLanes)
        store(sums.parts[part], out.row<float>(row) + at, length - at);
    };
    int64_t start = 0;
    for (; start + 7 * kLanes < length; start += 8 * kLanes) filter(start, Bundle<8>{});
    for (; start + 2 * kLanes < length; start += 3 * kLanes) filter(start, Bundle<3>{});
    for (; start < length; start += kLanes) filter(start, Bundle<1>{});
  }
}

void filter_lines(Tile lines, int64_t stride, std::span<const Tap> taps, const float* weights, Tile out, int64_t rows,
                  int64_t length) {
  (stride == 1 ? filter_with_stride<1> : filter_with_stride<2>)(lines, taps, weights, out, rows, length);
}

void divide_line(float* line, const float* divisors, float factor, int64_t length) {
  for_each_stretch(
      0, length, [&](auto at) GLOWPLUG_INLINE { at.write(div(at.read(line), mul(at.read(divisors), factor)), line); });
}

PlaneLoops plane_loops(bool sums) {
  return sums ? PlaneLoops{pool_down<true>, pool_along<true>, divide_line}
              : PlaneLoops{pool_down<false>, pool_along<false>, divide_line};
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(filter_lines);
void filter_lines(Tile lines, int64_t stride, std::span<const Tap> taps, const float* weights, Tile out, int64_t rows,
                  int64_t length) {
  HWY_DYNAMIC_DISPATCH(filter_lines)(lines, stride, taps, weights, out, rows, length);
}

HWY_EXPORT(plane_loops);
PlaneLoops plane_loops(bool sums) { return HWY_DYNAMIC_DISPATCH(plane_loops)(sums); }

}  // namespace glowplug::cpu
#endif
