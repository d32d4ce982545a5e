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

// Transforms each line of a square, and then each column of the outcome.
template <int kIn, int kOut, Bundle<kOut> (*kTransform)(const Bundle<kIn>&), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  std::array<Bundle<kIn>, kOut> columns;
  GLOWPLUG_UNROLL
  for (int y = 0; y < kIn; ++y) {
    Bundle<kIn> line;
    GLOWPLUG_UNROLL
    for (int x = 0; x < kIn; ++x) line.parts[x] = read(y * kIn + x);
    const Bundle<kOut> transformed = kTransform(line);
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

template <int kIn, Bundle<kPatchSide> (*kTransform)(const Bundle<kIn>&), class Source>
HWY_INLINE void write_terms(const Source& source, Tile terms, int64_t channels) {
  for_each_vector(channels, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    transform_square<kIn, kPatchSide, kTransform>(
        [&](int index) GLOWPLUG_INLINE { return load(source(index) + at, count); },
        [&](Vector term, int y, int x)
            GLOWPLUG_INLINE { store(term, terms.row<float>(y * kPatchSide + x) + at, count); });
  });
}

void transform_filters(Tile taps, Tile terms, int64_t channels) {
  write_terms<3, filter_terms>([&](int tap) { return taps.row<float>(tap); }, terms, channels);
}

void transform_patch(const Patch& pixels, Tile terms, int64_t channels) {
  write_terms<kPatchSide, patch_terms>([&](int pixel) { return pixels[pixel]; }, terms, channels);
}

bool transform_results(Tile terms, Tile lines, int64_t channels) {
  Vector flaws = splat(0);  // a finite number minus itself has no bits set
  for_each_vector(channels, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    transform_square<kPatchSide, kResultSide, results_of>(
        [&](int term) GLOWPLUG_INLINE { return load(terms.row<float>(term) + at, count); },
        [&](Vector result, int y, int x) GLOWPLUG_INLINE {
          store(result, lines.row<float>(y) + x * channels + at, count);
          flaws = hn::Or(flaws, hn::Sub(result, result));
        });
  });
  return hn::AllFalse(kFloats, hn::IsNaN(flaws));
}

WinogradLoops winograd_loops() { return {transform_filters, transform_patch, transform_results}; }

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(winograd_loops);
WinogradLoops winograd_loops() { return HWY_DYNAMIC_DISPATCH(winograd_loops)(); }

}  // namespace glowplug::cpu
#endif
