#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "core/tensor.h"
#include "ir/element_op.h"

// The primitives. Each has one result, whose type and shape are on its Node.
namespace glowplug::ir {

struct Input {
  int port;
};

struct Constant {
  Tensor tensor;
};

// A small integer or bool tensor whose elements, in row-major order, are expressions of the symbols.
struct Symbolic {
  std::vector<Dim> elements;
};

// 0, 1, 2, ... as an int64 vector.
struct Iota {};

// Operands have the result's shape.
struct Map {
  ElementOp op;
};

// Reshape, Transpose, Slice and Broadcast are the views: they become strides, and move no data.
struct Reshape {};

struct Transpose {
  std::vector<int> order;  // result axis i is operand axis order[i]
};

struct Slice {
  Shape starts;  // result[i] = operand[starts + steps * i] on every axis, always in range
  Extents steps;
};

// Keeps the rank, and repeats along the axes where the operand's size is the constant 1.
struct Broadcast {};

struct Concat {
  int axis;
};

// Where one coordinate of an indexed tensor comes from.
struct Coordinate {
  enum class Source : uint8_t { kAxis, kIndices };
  Source source;
  int which;  // an axis of the indices' shape, or one of the index tensors, counted from 0
};

// (data, indices...) -> result[i] = data[coordinates at i]. Every index tensor is int32 or int64, with the result's
// shape. A negative index counts from the end; one that is still out of range fails the call.
struct Gather {
  std::vector<Coordinate> coordinates;  // one for each axis of data
};

enum class Combine : uint8_t { kReplace, kSum, kProduct, kMin, kMax };

// (data, updates, indices...) -> a copy of data with updates[i] combined into it at the coordinates for i.
// Index tensors have the shape of updates, and follow Gather's rules.
struct Scatter {
  std::vector<Coordinate> coordinates;
  Combine combine;
};

// kMin and kMax are `all` and `any` on bool, and keep NaNs. Over no elements the result is the identity (NaN for a
// float mean). kArgMin and kArgMax take one axis, give int64, pick the first of equals, and count a NaN as the extreme.
enum class Reduction : uint8_t { kSum, kMean, kProduct, kMin, kMax, kArgMin, kArgMax };

// Reduced axes stay, with size 1. Here and below, floats narrower than fp32 accumulate in fp32.
struct Reduce {
  Reduction reduction;
  std::vector<int> axes;  // ascending, never empty
};

// An inclusive running sum or product.
struct Scan {
  Combine combine;
  int axis;
};

struct Softmax {
  int axis;
  bool log;
};

// (x - mean) / sqrt(variance + epsilon) over `axes`; if not centred, x / sqrt(mean(x^2) + epsilon).
struct Normalize {
  std::vector<int> axes;  // ascending, never empty
  double epsilon;
  bool centred;
};

// [..., M, K] x [..., K, N] -> [..., M, N], with equal ranks and batch sizes. Both operands have one type; sums are
// kept in the result's type, or in fp32 if that is wider.
struct Product {};

// How a window slides along each spatial axis. Its first position starts at -pads[i]; the result's shape says how
// many positions there are. Taps outside the input are left out.
struct Sliding {
  Extents strides;
  Extents dilations;
  Shape pads;
};

// [N, C, spatial...] x [M, C / groups, kernel...] -> [N, M, spatial...]. Types are as for Product.
struct Convolution {
  Sliding sliding;
  int64_t groups;
};

// [N, C, spatial...] -> [N, C, spatial...] by kSum, kMax or kMean (over the taps inside the input).
struct Window {
  Reduction reduction;
  Extents kernel;
  Sliding sliding;
};

// (q [B,H,M,D], k [B,G,N,D], v [B,G,N,E], bias [B,H,M,N] if has_bias) -> softmax(scale * q k^T + bias) v, [B,H,M,E].
// Head h uses key head h / (H / G).
struct Attention {
  // Wider heads outgrow a fused kernel's registers, and their products are large enough to run well alone.
  static constexpr int64_t kWidestHead = 256;
  double scale;
  bool has_bias;
  std::optional<Dim> causal_offset;  // query m sees only keys n <= m + offset
  bool zero_nan_weights;             // a row whose softmax is NaN, as when every score is -inf, has weights of 0
  std::optional<double> fill;        // where the bias has this value, it replaces the score
};

// keys [B, N, W] -> int64 [B, K]: the positions of the first K <= N keys in order. A key is W elements, compared as the
// letters of a word are. Equal keys keep their order, and a NaN is larger than any number.
struct Sort {
  bool descending;
};

// (boxes [B, N, 4] as two low and two high coordinates, scores [B, C, N], threshold []), all fp32 -> int64 [B, C, K]:
// the first K boxes, by falling score, whose intersection over union with no earlier one of them exceeds the threshold,
// and then -1. A box whose score is NaN is left out.
struct Suppress {};

// Numbers to strings, or strings to numbers.
struct CastText {};

using Primitive =
    std::variant<Input, Constant, Symbolic, Iota, Map, Reshape, Transpose, Slice, Broadcast, Concat, Gather, Scatter,
                 Reduce, Scan, Softmax, Normalize, Product, Convolution, Window, Attention, Sort, Suppress, CastText>;

std::string_view name_of(const Primitive& primitive);  // "product"; a Map gives its operation's name

}  // namespace glowplug::ir
