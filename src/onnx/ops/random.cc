// The host gives each run of a node a key, and a kernel hashes it with the position of each element.
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "core/hash.h"
#include "onnx/expansion.h"
#include "onnx/host_call.h"
#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

constexpr size_t kKeyInput = 1;

void next_key(HostCall& call) {
  const uint64_t run = std::atomic_ref(call.node.get<Tensor>("counter").as<uint64_t>()[0])++;
  const Tensor key(DType::kUint64, {});
  key.as<uint64_t>()[0] = hash_bytes(&run, sizeof run);
  call.outputs = {{key}};
}

// With a seed, every session gives the same series of results.
void expand_draw(Expansion& e, const Operator& draw) {
  static const Operator kNextKey{.run = next_key};
  const Tensor counter(DType::kUint64, {});
  const uint64_t seed =
      e.node.has("seed") ? std::bit_cast<uint64_t>(e.node.get<double>("seed")) : std::random_device()();
  counter.as<uint64_t>()[0] = hash_bytes(&seed, sizeof seed);
  e.node.attributes["counter"] = counter;
  const ValueIds key = e.new_values(1);
  e.add(kNextKey, {}, key);
  e.add(draw, e.inputs(kKeyInput, key), e.node.outputs);
}

// In [0, 1), by SplitMix64, with no more digits than `dtype` holds. Streams 0 and 1 are independent.
Expr uniform(const Lowering& c, const Shape& shape, DType dtype, int stream = 0) {
  const auto exact = [](uint64_t number) { return Dim(static_cast<int64_t>(number)); };
  const auto shifted = [](const Expr& x, int bits) { return apply(ElementOp::kShiftRight, x, bits); };
  const auto folded = [&](const Expr& x, int bits) { return apply(ElementOp::kXor, x, shifted(x, bits)); };
  Expr z =
      c.input(kKeyInput) + (c.iota(element_count(shape)) * 2 + stream).cast(DType::kUint64) * exact(0x9e3779b97f4a7c15);
  z = folded(z, 30) * exact(0xbf58476d1ce4e5b9);
  z = folded(folded(z, 27) * exact(0x94d049bb133111eb), 31);
  const int digits = dtype == DType::kFloat64 ? 53 : dtype == DType::kFloat32 ? 24 : dtype == DType::kFloat16 ? 11 : 8;
  return (shifted(z, 64 - digits).cast(c.scalar(dtype, 0).widened().dtype()) * std::ldexp(1, -digits)).reshape(shape);
}

Shape drawn_shape(const Lowering& c) {
  return c.node.has_input(0) ? c.input(0).shape() : to_shape(c.node.get<Extents>("shape"));
}

DType drawn_type(const Lowering& c) {
  const DType dtype = c.dtype("dtype", c.node.has_input(0) ? c.input(0).dtype() : DType::kFloat32);
  require(is_float(dtype), "it cannot draw {}, only floats", name_of(dtype));
  return dtype;
}

void draw_uniform(Lowering& c) {
  const double low = c.node.get<double>("low");
  c.set((uniform(c, drawn_shape(c), drawn_type(c)) * (c.node.get<double>("high") - low) + low).cast(drawn_type(c)));
}

// By Box and Muller's transform.
void draw_normal(Lowering& c) {
  const DType wide = c.scalar(drawn_type(c), 0).widened().dtype();
  const Expr radius = sqrt(-2 * ln(1 - uniform(c, drawn_shape(c), wide, 0)));
  const Expr standard = radius * cos(uniform(c, drawn_shape(c), wide, 1) * (2 * std::numbers::pi));
  c.set((standard * c.node.get<double>("scale") + c.node.get<double>("mean")).cast(drawn_type(c)));
}

void draw_bernoulli(Lowering& c) {
  const Expr chances = c.input(0).widened();
  c.set((uniform(c, chances.shape(), chances.dtype()) < chances).cast(c.dtype("dtype", c.input(0).dtype())));
}

// Counts the classes whose running total the draw reaches.
void draw_classes(Lowering& c) {
  const Expr totals = c.input(0, 2).widened().softmax(1).scan(ir::Combine::kSum, 1).unsqueeze(1);
  const Expr draws = uniform(c, {totals.size(0), c.positive("sample_size"), 1}, totals.dtype());
  const Expr is_passed = totals <= draws * totals.slice(2, totals.size(2) - 1, 1);
  c.set(minimum(is_passed.cast(c.dtype("dtype", DType::kInt32)).sum(2).squeeze(2), totals.size(2) - 1));
}

template <void (*kDraw)(Lowering&)>
void drawing(Expansion& e) {
  static const Operator kOperator{kDraw};
  expand_draw(e, kOperator);
}

}  // namespace

void add_random(Registry& registry) {
  for (const char* name : {"RandomUniform", "RandomUniformLike"}) registry.add_expanded(name, drawing<draw_uniform>);
  for (const char* name : {"RandomNormal", "RandomNormalLike"}) registry.add_expanded(name, drawing<draw_normal>);
  registry.add_expanded("Bernoulli", drawing<draw_bernoulli>);
  registry.add_expanded("Multinomial", drawing<draw_classes>);
}

}  // namespace glowplug::importer
