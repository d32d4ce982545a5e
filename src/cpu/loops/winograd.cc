#include "cpu/loops/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at +-kNear, +-kFar and infinity. With these the error is under twice a direct sum's,
// which the usual points, and larger patches, exceed.
constexpr float kNear = 0.5F;
constexpr float kFar = 1.5F;

HWY_INLINE Vector plus(Vector base, float factor, Vector term) { return hn::MulAdd(splat(factor), term, base); }

HWY_INLINE Bundle<kPatchSide> filter_terms(const Bundle<3>& taps) {
  const auto at = [&](float point, float other) GLOWPLUG_INLINE {
    const Vector value = plus(plus(taps.parts[0], point * point, taps.parts[2]), point, taps.parts[1]);
    return hn::Mul(value, splat(1 / (2 * point * (point * point - other * other))));
  };
  return {at(kNear, kFar), at(-kNear, kFar), at(kFar, kNear), at(-kFar, kNear), taps.parts[2]};
}

HWY_INLINE Bundle<kPatchSide> patch_terms(const Bundle<kPatchSide>& pixels) {
  const auto without = [&](float point, int first) GLOWPLUG_INLINE {
    return plus(pixels.parts[first + 2], -point * point, pixels.parts[first]);
  };
  return {plus(without(kFar, 1), kNear, without(kFar, 0)), plus(without(kFar, 1), -kNear, without(kFar, 0)),
          plus(without(kNear, 1), kFar, without(kNear, 0)), plus(without(kNear, 1), -kFar, without(kNear, 0)),
          plus(without(kNear, 2), -kFar * kFar, without(kNear, 0))};
}

HWY_INLINE Bundle<kResultSide> results_of(const Bundle<kPatchSide>& terms) {
  const auto& [near, minus_near, far, minus_far, infinite] = terms.parts;
  const Vector near_sum = hn::Add(near, minus_near);
  const Vector far_sum = hn::Add(far, minus_far);
  return {hn::Add(near_sum, far_sum),
          plus(hn::Mul(hn::Sub(near, minus_near), splat(kNear)), kFar, hn::Sub(far, minus_far)),
          plus(plus(infinite, kNear * kNear, near_sum), kFar * kFar, far_sum)};
}

template <int kIn, class Read>
HWY_INLINE Bundle<kIn> read_line(const Read& read, int y) {
  Bundle<kIn> line;
  GLOWPLUG_UNROLL
  for (int x = 0; x < kIn; ++x) line.parts[x] = read(y * kIn + x);
  return line;
}

template <int kIn, int kOut, Bundle<kOut> (*kTransform)(const Bundle<kIn>&), class Read, class Write>
HWY_INLINE void transform_line(const Read& read, const Write& write) {
  const Bundle<kOut> transformed = kTransform(read_line<kIn>(read, 0));
  GLOWPLUG_UNROLL
  for (int x = 0; x < kOut; ++x) write(transformed.parts[x], 0, x);
}

// Transforms each line of a square, and then each column of the outcome.
template <bool kIsSquare, int kIn, int kOut, Bundle<kOut> (*kTransform)(const Bundle<kIn>&), class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  if constexpr (!kIsSquare) return transform_line<kIn, kOut, kTransform>(read, write);
  std::array<Bundle<kIn>, kOut> columns;
  GLOWPLUG_UNROLL
  for (int y = 0; y < kIn; ++y) {
    const Bundle<kOut> transformed = kTransform(read_line<kIn>(read, y));
    GLOWPLUG_UNROLL
    for (int x = 0; x < kOut; ++x) columns[x].parts[y] = transformed.parts[x];
  }
  GLOWPLUG_UNROLL
  for (int x = 0; x < kOut; ++x) {
    const Bundle<kOut> transformed = kTransform(columns[x]);
    GLOWPLUG_UNROLL
    for (int y = 0; y < kOut; ++y) write(transformed.parts[y], y, x);
  }
}

template <bool kIsSquare, int kIn, Bundle<kPatchSide> (*kTransform)(const Bundle<kIn>&)>
void write_terms(const Patch& source, Tile terms, int64_t channels) {
  for_each_vector(channels, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    transform<kIsSquare, kIn, kPatchSide, kTransform>(
        [&](int index) GLOWPLUG_INLINE { return load(source[index] + at, count); },
        [&](Vector term, int y, int x)
            GLOWPLUG_INLINE { store(term, terms.row<float>(y * kPatchSide + x) + at, count); });
  });
}

template <bool kIsSquare>
bool transform_results(Tile terms, Grid results, int64_t channels) {
  Vector flaws = splat(0);  // a finite number minus itself has no bits set
  for_each_vector(channels, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    transform<kIsSquare, kPatchSide, kResultSide, results_of>(
        [&](int term) GLOWPLUG_INLINE { return load(terms.row<float>(term) + at, count); },
        [&](Vector result, int y, int x) GLOWPLUG_INLINE {
          std::byte* pixel = results.data + y * results.row_stride + x * results.column_stride;
          store(result, reinterpret_cast<float*>(pixel) + at, count);
          flaws = hn::Or(flaws, hn::Sub(result, result));
        });
  });
  return hn::AllFalse(kFloats, hn::IsNaN(flaws));
}

template <bool kIsSquare>
constexpr WinogradLoops kLoops = {write_terms<kIsSquare, kResultSide, filter_terms>,
                                  write_terms<kIsSquare, kPatchSide, patch_terms>, transform_results<kIsSquare>};

WinogradLoops winograd_loops(int64_t terms) { return terms == kPatchSide ? kLoops<false> : kLoops<true>; }

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(winograd_loops);
WinogradLoops winograd_loops(int64_t terms) { return HWY_DYNAMIC_DISPATCH(winograd_loops)(terms); }

}  // namespace glowplug::cpu
#endif
