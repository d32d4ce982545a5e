#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

double epsilon(const Lowering& c) { return c.node.get("epsilon", 1e-5); }

std::vector<int> trailing_axes(const Lowering& c) {
  const int rank = c.input(0).rank();
  return axis_range(normalize_axis(c.node.get<int64_t>("axis", -1), rank), rank);
}

Expr variance(const Expr& x, const Expr& mean, const std::vector<int>& axes) {
  return ((x - mean) * (x - mean)).reduce(Reduction::kMean, axes);
}

void layer_norm(Lowering& c) {
  const Expr x = c.input(0);
  const std::vector<int> axes = trailing_axes(c);
  const Expr scaled = normalize(x, axes, epsilon(c), true) * c.input(1).broadcast(x.shape());
  c.set(c.node.has_input(2) ? scaled + c.input(2).broadcast(x.shape()) : scaled);
  if (c.node.outputs.size() == 1) return;
  const DType stash = c.dtype("stash_type", DType::kFloat32);
  const Expr mean = x.widened().reduce(Reduction::kMean, axes);
  c.set(1, mean.cast(stash));
  c.set(2, (1 / sqrt(variance(x.widened(), mean, axes) + epsilon(c))).cast(stash));
}

void rms_norm(Lowering& c) {
  const Expr x = c.input(0);
  const Expr scale = c.input(1).broadcast(x.shape());
  c.set(normalize(x, trailing_axes(c), epsilon(c), false).cast(scale.dtype()) * scale);
}

// Input `index` as one value for each of x's channels.
Expr per_channel(const Lowering& c, size_t index, const Expr& x) {
  const Expr values = c.input(index, 1);
  c.expect_size(fmt::format("the size of input {}", index), values.size(0), x.size(1));
  return values.along(1, x.rank());
}

void instance_norm(Lowering& c) {
  const Expr x = c.input(0);
  require(x.rank() > 2, "the input has rank {}, expected 3 or more", x.rank());
  c.set(normalize(x, axis_range(2, x.rank()), epsilon(c), true) * per_channel(c, 1, x) + per_channel(c, 2, x));
}

void group_norm(Lowering& c) {
  const Expr x = c.input(0);
  const int64_t count = c.positive("num_groups");
  const Expr groups = x.regroup(1, 1, {count, floor_div(x.size(1), count)});
  Expr y = normalize(groups, axis_range(2, groups.rank()), epsilon(c), true);
  if (c.node.opset >= 21) y = y.reshape(x.shape());  // before that, the scale and bias are per group
  c.set((y * per_channel(c, 1, y) + per_channel(c, 2, y)).reshape(x.shape()));
}

void batch_norm(Lowering& c) {
  const Expr x = c.input(0).rank() == 1 ? c.input(0).unsqueeze(1).widened() : c.input(0).widened();
  const bool is_spatial = c.node.get<int64_t>("spatial", 1) != 0;
  const auto parameter = [&](size_t index) {
    return (is_spatial ? per_channel(c, index, x) : c.input(index)).cast(x.dtype());
  };
  Expr mean = parameter(3);
  Expr spread = parameter(4);
  if (c.node.flag("training_mode")) {
    std::vector<int> axes = axis_range(0, x.rank());
    axes.erase(axes.begin() + 1);
    mean = x.reduce(Reduction::kMean, axes);
    spread = variance(x, mean, axes);
    const double momentum = c.node.get<double>("momentum");
    c.set(1, (parameter(3) * momentum + mean * (1 - momentum)).flatten().cast(c.input(3).dtype()));
    c.set(2, (parameter(4) * momentum + spread * (1 - momentum)).flatten().cast(c.input(4).dtype()));
  }
  const Expr factor = parameter(1) / sqrt(spread + epsilon(c));
  c.set((x * factor + (parameter(2) - mean * factor)).cast(c.input(0).dtype()).reshape(c.input(0).shape()));
}

void mean_variance_norm(Lowering& c) {
  constexpr double kEpsilon = 1e-9;  // ONNX adds it to the deviation, not to the variance
  const Expr x = c.input(0).widened();
  const std::vector<int> axes = Lowering::axes(c.node.get<Extents>("axes"), x.rank());
  const Expr mean = x.reduce(Reduction::kMean, axes);
  c.set(((x - mean) / (sqrt(variance(x, mean, axes)) + kEpsilon)).cast(c.input(0).dtype()));
}

void lp_norm(Lowering& c) {
  const Expr x = c.input(0).widened();
  const int64_t p = c.node.get<int64_t>("p");
  require(p == 1 || p == 2, "p is {}, expected 1 or 2", p);
  const Expr norm = p == 1 ? abs(x).sum(c.axis(x)) : sqrt((x * x).sum(c.axis(x)));
  c.set(where(equal(norm, 0), 0, x / norm).cast(c.input(0).dtype()));
}

// A window that slides along the channels.
void local_response_norm(Lowering& c) {
  const Expr x = c.input(0).widened();
  const int64_t size = c.positive("size");
  const Shape plane{x.size(1), element_count(part_of(x.shape(), 2, x.rank()))};
  const Expr squares = (x * x).reshape(joined({x.size(0), 1}, plane));
  const ir::Window window{Reduction::kSum, {size, 1}, {{1, 1}, {1, 1}, {(size - 1) / 2, 0}}};
  const Expr sums = c.wrap(c.builder.window(squares.value(), window, plane)).reshape(x.shape());
  const Expr base = c.node.get<double>("bias") + sums * (c.node.get<double>("alpha") / static_cast<double>(size));
  c.set((x / power(base, c.node.get<double>("beta"))).cast(c.input(0).dtype()));
}

}  // namespace

void add_norms(Registry& registry) {
  registry.add("LayerNormalization", layer_norm);
  registry.add("RMSNormalization", rms_norm);
  registry.add("SimplifiedLayerNormalization", rms_norm);  // ONNX Runtime's older name for it
  registry.add("InstanceNormalization", instance_norm);
  registry.add("GroupNormalization", group_norm);
  registry.add("BatchNormalization", batch_norm);
  registry.add("MeanVarianceNormalization", mean_variance_norm);
  registry.add("LpNormalization", lp_norm);
  registry.add("LRN", local_response_norm);
}

}  // namespace glowplug::importer
