#include "cpu/loops/chain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/chain.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

template <class Registers, class Operand>
HWY_INLINE void follow(LinkOp op, Registers& tile, const Operand& operand) {
#define GLOWPLUG_LINK(name, formula)                                           \
  case LinkOp::name:                                                           \
    return tile.for_each([&](Vector& x, int row, int vector) GLOWPLUG_INLINE { \
      [[maybe_unused]] const Vector y = operand(row, vector);                  \
      x = formula;                                                             \
    });
  switch (op) {
    GLOWPLUG_LINK(kAdd, hn::Add(x, y))
    GLOWPLUG_LINK(kSub, hn::Sub(x, y))
    GLOWPLUG_LINK(kSubFrom, hn::Sub(y, x))
    GLOWPLUG_LINK(kMul, hn::Mul(x, y))
    GLOWPLUG_LINK(kDiv, hn::Div(x, y))
    GLOWPLUG_LINK(kDivInto, hn::Div(y, x))
    GLOWPLUG_LINK(kMin, minimum(x, y))
    GLOWPLUG_LINK(kMax, maximum(x, y))
    GLOWPLUG_LINK(kAtMost, at_most(x, y))
    GLOWPLUG_LINK(kAtLeast, at_least(x, y))
    GLOWPLUG_LINK(kRound, hn::Round(x))
    GLOWPLUG_LINK(kWhereNegative, hn::IfThenElse(hn::Lt(y, splat(0)), x, y))
  }
#undef GLOWPLUG_LINK
}

template <class T>
HWY_INLINE Vector load_as_floats(const T* from, int64_t count) {
  const hn::Rebind<T, Floats> tag;
  const auto values = count >= kLanes ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
  if constexpr (sizeof(T) == sizeof(float)) {
    return hn::ConvertTo(kFloats, values);
  } else {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, values));
  }
}

// A NaN becomes the lowest int32, whose last byte is 0.
HWY_INLINE void store_as_bytes(Vector values, uint8_t* to, int64_t count) {
  const hn::Rebind<uint8_t, Floats> tag;
  const auto bytes =
      hn::TruncateTo(tag, hn::BitCast(hn::RebindToUnsigned<Floats>(), hn::ConvertInRangeTo(kIntegers, values)));
  count >= kLanes ? hn::StoreU(bytes, tag, to) : hn::StoreN(bytes, tag, to, count);
}

// Choosing a link's operation takes a few cycles, which all the vectors of a register tile share.
template <int kRows, int kVectors>
HWY_INLINE void run_tile(Tile in, std::span<const Link> links, Tile out, ChainEnds ends, int64_t first_row,
                         int64_t column, int64_t count = kLanes) {
  const auto place = [&]<class T = float>(Tile whole, int row, int vector, T = {})
                         GLOWPLUG_INLINE { return whole.row<T>(first_row + row) + column + vector * kLanes; };
  RegisterTile<kRows, kVectors> tile;
  const auto load_integers = [&](auto type) GLOWPLUG_INLINE {
    tile.for_each([&](Vector& x, int row, int vector)
                      GLOWPLUG_INLINE { x = load_as_floats(place(in, row, vector, type), count); });
  };
  if (ends.in == DType::kFloat32) {
    tile.for_each([&](Vector& x, int row, int vector) GLOWPLUG_INLINE { x = load(place(in, row, vector), count); });
  } else if (ends.in == DType::kInt32) {
    load_integers(int32_t{});
  } else {
    ends.in == DType::kInt8 ? load_integers(int8_t{}) : load_integers(uint8_t{});
  }
  for (const Link& link : links) {
    const Tile operand = link.operand;
    if (link.repeated) {
      follow(link.op, tile, [&](int row, int) GLOWPLUG_INLINE { return splat(*operand.row<float>(first_row + row)); });
    } else {
      follow(link.op, tile,
             [&](int row, int vector) GLOWPLUG_INLINE { return load(place(operand, row, vector), count); });
    }
  }
  if (ends.out == DType::kFloat32) {
    tile.for_each([&](Vector& x, int row, int vector) GLOWPLUG_INLINE { store(x, place(out, row, vector), count); });
  } else {
    tile.for_each([&](Vector& x, int row, int vector)
                      GLOWPLUG_INLINE { store_as_bytes(x, place(out, row, vector, uint8_t{}), count); });
  }
}

void run_chain(Tile in, std::span<const Link> links, Tile out, int64_t rows, int64_t columns, ChainEnds ends) {
  constexpr int kWide = 8;
  constexpr int kTall = 4;
  const int64_t wide_end = columns / (kWide * kLanes) * (kWide * kLanes);
  const int64_t whole_end = columns / kLanes * kLanes;
  for (int64_t first = 0; first < rows; first += kTall) {
    const int64_t end = HWY_MIN(first + kTall, rows);
    const int64_t tall_end = end - first == kTall ? whole_end : wide_end;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t at = 0; at < wide_end; at += kWide * kLanes) run_tile<1, kWide>(in, links, out, ends, row, at);
      for (int64_t at = tall_end; at < columns; at += kLanes)
        run_tile<1, 1>(in, links, out, ends, row, at, columns - at);
    }
    for (int64_t at = wide_end; at < tall_end; at += kLanes) run_tile<kTall, 1>(in, links, out, ends, first, at);
  }
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(run_chain);
void run_chain(Tile in, std::span<const Link> links, Tile out, int64_t rows, int64_t columns, ChainEnds ends) {
  HWY_DYNAMIC_DISPATCH(run_chain)(in, links, out, rows, columns, ends);
}

}  // namespace glowplug::cpu
#endif
