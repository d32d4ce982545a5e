#include "cpu/loops/chain.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/chain.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector to_whole(Vector x) {
  return hn::ConvertTo(kFloats, hn::ConvertInRangeTo(kIntegers, hn::IfThenElseZero(hn::Eq(x, x), x)));
}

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
    GLOWPLUG_LINK(kToWhole, to_whole(x))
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

// What follows each layer of a quantised model: scale, add the bias, quantise, and perhaps dequantise. In one straight
// loop, the rest runs beside the division.
struct Requantising {
  const Link* scale = nullptr;
  const Link* bias = nullptr;
  float step = 1;
  float zero = -0.F;
  float low = 0;
  float high = 0;
  float last_zero = 0;
  float last_step = 1;

  // False if the links do anything else.
  bool take(std::span<const Link> links, ChainEnds ends) {
    const auto next = [&](LinkOp op) {
      return links.empty() || links[0].op != op ? nullptr : std::exchange(links, links.subspan(1)).data();
    };
    const auto number = [&](LinkOp op, float& value) {
      const Link* link = !links.empty() && links[0].repeated && links[0].operand.pitch == 0 ? next(op) : nullptr;
      if (link != nullptr) value = *link->operand.row<float>(0);
      return link != nullptr;
    };
    scale = next(LinkOp::kMul);
    bias = next(LinkOp::kAdd);
    number(LinkOp::kDiv, step);
    if (next(LinkOp::kRound) == nullptr) return false;
    number(LinkOp::kAdd, zero);
    if (!number(LinkOp::kAtLeast, low) || !number(LinkOp::kAtMost, high)) return false;
    if (ends.out == DType::kFloat32) {
      if (next(LinkOp::kToWhole) == nullptr) return false;
      number(LinkOp::kSub, last_zero);
      number(LinkOp::kMul, last_step);
    }
    return links.empty() && bits_of(ends.in) == 32;
  }
};

template <bool kToBytes>
void requantise(const Requantising how, Tile in, bool from_integers, Tile out, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto row_of = [&](const Link* link) { return link != nullptr ? link->operand.row<float>(row) : nullptr; };
    const auto repeats = [](const Link* link) { return link != nullptr && link->repeated; };
    const auto run = [&, scale = row_of(how.scale), bias = row_of(how.bias), one_scale = repeats(how.scale),
                      one_bias = repeats(how.bias)](auto at) GLOWPLUG_INLINE {
      auto x = at.read(in.row<float>(row));
      if (from_integers)
        x = each([](Vector v) GLOWPLUG_INLINE { return hn::ConvertTo(kFloats, hn::BitCast(kIntegers, v)); }, x);
      if (scale != nullptr) x = one_scale ? mul(x, *scale) : mul(x, at.read(scale));
      if (bias != nullptr) x = one_bias ? add(x, *bias) : add(x, at.read(bias));
      if (how.step != 1) x = div(x, how.step);
      x = each([](Vector v) GLOWPLUG_INLINE { return hn::Round(v); }, x);
      x = at_most(at_least(add(x, how.zero), how.low), how.high);
      if constexpr (kToBytes) {
        uint8_t* bytes = out.row<uint8_t>(row) + at.start;
        for (const Vector& part : x.parts) store_as_bytes(part, bytes + (&part - x.parts) * kLanes, at.lanes);
      } else {
        at.write(mul(sub(each([](Vector v) GLOWPLUG_INLINE { return to_whole(v); }, x), how.last_zero), how.last_step),
                 out.row<float>(row));
      }
    };
    for_each_stretch(0, columns, run);
  }
}

void run_chain(Tile in, std::span<const Link> links, Tile out, int64_t rows, int64_t columns, ChainEnds ends) {
  if (Requantising how; links.size() >= 4 && how.take(links, ends)) {
    const auto loop = ends.out == DType::kFloat32 ? requantise<false> : requantise<true>;
    return loop(how, in, ends.in == DType::kInt32, out, rows, columns);
  }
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
