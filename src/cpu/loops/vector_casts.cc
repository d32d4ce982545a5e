#include "cpu/loops/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/vector_casts.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// `convert` writes one whole vector or declines it. The scalar loop does those, and the end of each row.
template <class From, class To, class Convert>
HWY_INLINE void cast_rows(DType from, DType to, Tile in, Tile out, int64_t rows, int64_t columns,
                          const Convert& convert) {
  for (int64_t row = 0; row < rows; ++row) {
    const From* x = in.row<From>(row);
    To* y = out.row<To>(row);
    for (int64_t at = 0; at < columns; at += kLanes) {
      if (HWY_LIKELY(at + kLanes <= columns && convert(x + at, y + at))) continue;
      const Tile rest = in.from(row, at * sizeof(From));
      scalar_cast_loop(from, to)(&rest, out.from(row, at * sizeof(To)), 1, HWY_MIN(kLanes, columns - at));
    }
  }
}

template <class To, DType kTo>
void to_integers(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  cast_rows<float, To>(DType::kFloat32, kTo, *operands, out, rows, columns, [](const float* x, To* y) GLOWPLUG_INLINE {
    const Vector value = load(x);
    if (!hn::AllTrue(kFloats, hn::Lt(hn::Abs(value), splat(0x1p31F)))) return false;
    const auto whole = hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::ConvertInRangeTo(kIntegers, value));
    const hn::Rebind<To, Floats> narrow;
    if constexpr (sizeof(To) == sizeof(float)) {
      hn::StoreU(whole, narrow, y);
    } else {
      hn::StoreU(hn::TruncateTo(narrow, whole), narrow, y);
    }
    return true;
  });
}

template <class From, DType kFrom>
void from_bytes(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  cast_rows<From, int32_t>(
      kFrom, DType::kInt32, *operands, out, rows, columns, [](const From* x, int32_t* y) GLOWPLUG_INLINE {
        hn::StoreU(hn::PromoteTo(kIntegers, hn::LoadU(hn::Rebind<From, Floats>(), x)), kIntegers, y);
        return true;
      });
}

template <class To, DType kTo>
void narrow_integers(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  cast_rows<uint32_t, To>(DType::kInt32, kTo, *operands, out, rows, columns,
                          [](const uint32_t* x, To* y) GLOWPLUG_INLINE {
                            const hn::Rebind<To, Floats> narrow;
                            hn::StoreU(hn::TruncateTo(narrow, hn::LoadU(hn::RebindToUnsigned<Floats>(), x)), narrow, y);
                            return true;
                          });
}

void integers_to_floats(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  cast_rows<int32_t, float>(DType::kInt32, DType::kFloat32, *operands, out, rows, columns,
                            [](const int32_t* x, float* y) GLOWPLUG_INLINE {
                              store(hn::ConvertTo(kFloats, hn::LoadU(kIntegers, x)), y);
                              return true;
                            });
}

void to_bf16(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  using Half = hwy::bfloat16_t;
  const hn::Rebind<Half, Floats> halves;
  cast_rows<float, Half>(DType::kFloat32, DType::kBfloat16, *operands, out, rows, columns,
                         [&](const float* x, Half* y) GLOWPLUG_INLINE {
                           hn::StoreU(hn::DemoteTo(halves, load(x)), halves, y);
                           return true;
                         });
}

void from_bf16(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  using Half = hwy::bfloat16_t;
  const hn::Rebind<Half, Floats> halves;
  cast_rows<Half, float>(DType::kBfloat16, DType::kFloat32, *operands, out, rows, columns,
                         [&](const Half* x, float* y) GLOWPLUG_INLINE {
                           store(hn::PromoteTo(kFloats, hn::LoadU(halves, x)), y);
                           return true;
                         });
}

// Without the processor's own conversions, Highway's do not keep infinities and NaNs.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
void to_halves(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  using Half = hwy::float16_t;
  const hn::Rebind<Half, Floats> halves;
  cast_rows<float, Half>(DType::kFloat32, DType::kFloat16, *operands, out, rows, columns,
                         [&](const float* x, Half* y) GLOWPLUG_INLINE {
                           hn::StoreU(hn::DemoteTo(halves, load(x)), halves, y);
                           return true;
                         });
}

void from_halves(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  using Half = hwy::float16_t;
  const hn::Rebind<Half, Floats> halves;
  cast_rows<Half, float>(DType::kFloat16, DType::kFloat32, *operands, out, rows, columns,
                         [&](const Half* x, float* y) GLOWPLUG_INLINE {
                           store(hn::PromoteTo(kFloats, hn::LoadU(halves, x)), y);
                           return true;
                         });
}
#else
constexpr ElementLoop to_halves = nullptr;
constexpr ElementLoop from_halves = nullptr;
#endif

ElementLoop vector_cast_loop(DType from, DType to) {
  using enum DType;
  if (from == kFloat16) return from_halves;
  if (from == kBfloat16) return from_bf16;
  if (from == kInt8) return from_bytes<int8_t, kInt8>;
  if (from == kUint8) return from_bytes<uint8_t, kUint8>;
  if (from == kInt32 && (to == kInt8 || to == kUint8)) return narrow_integers<uint8_t, kUint8>;
  if (from == kInt32 && (to == kInt16 || to == kUint16)) return narrow_integers<uint16_t, kUint16>;
  if (from == kInt32 && to == kFloat32) return integers_to_floats;
  if (from != kFloat32) return nullptr;
  switch (to) {
    case kFloat16: return to_halves;
    case kBfloat16: return to_bf16;
    case kInt8:
    case kUint8: return to_integers<uint8_t, kUint8>;
    case kInt16:
    case kUint16: return to_integers<uint16_t, kUint16>;
    case kInt32:
    case kUint32: return to_integers<uint32_t, kUint32>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(vector_cast_loop);
ElementLoop cast_loop(DType from, DType to) {
  const ElementLoop vectorised = HWY_DYNAMIC_DISPATCH(vector_cast_loop)(from, to);
  return vectorised != nullptr ? vectorised : scalar_cast_loop(from, to);
}

}  // namespace glowplug::cpu
#endif
