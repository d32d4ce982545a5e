#include <cmath>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"
#include "onnx/ops/sampling.h"

namespace glowplug::importer {
namespace {

// One axis that changes. Coordinates are computed in fp32, as in ONNX Runtime, so that ties fall the same way.
struct Stretch {
  int axis;
  int position;  // among the axes that the inputs describe
  Dim from;
  Dim to;
  Expr scale;
  Dim factor = 0;  // the scale, if it is known to be whole
};

Expr real(const Lowering& c, const Dim& size) { return c.integer(size).cast(DType::kFloat32); }

bool is_legacy(const Lowering& c) { return c.node.opset < 11; }

std::string_view coordinate_mode(const Lowering& c) {
  if (is_legacy(c)) return "asymmetric";
  return c.node.choice("coordinate_transformation_mode",
                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                        "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

bool crops(const Lowering& c) { return coordinate_mode(c) == "tf_crop_and_resize"; }

std::optional<double> known(const Expr& scalar) {
  const auto uniform = ir::uniform_constant(scalar.value());
  return uniform ? std::optional(uniform->float_at(0)) : std::nullopt;
}

Dim read_size(Lowering& c, int axis, const Expr& size) {
  return c.read(fmt::format("size {}", axis), floor(size).cast(DType::kInt64))[0];
}

std::vector<Stretch> from_scales(Lowering& c, const std::vector<int>& axes, const Expr& scales) {
  c.expect_size("the number of scales", scales.size(0), std::ssize(axes));
  std::vector<Stretch> stretches;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Dim from = c.input(0).size(axes[i]);
    const Expr scale = scales.at(0, i);
    if (!crops(c) && c.assume.equal(c.read(fmt::format("keeps {}", i), equal(scale, 1))[0], 1)) continue;
    // With a scale such as 2 or 0.25 nothing is rounded, so the size stays an expression of the input's.
    constexpr int64_t kSteps = 16;
    const double steps = known(scale).value_or(0) * kSteps;
    const bool is_exact = steps >= 1 && steps <= 1024 && steps == std::floor(steps);
    const Dim whole_steps = is_exact ? static_cast<int64_t>(steps) : 0;
    const Dim to = is_exact ? floor_div(from * whole_steps, kSteps) : read_size(c, i, real(c, from) * scale);
    stretches.push_back({axes[i], i, from, to, scale, whole_steps.exact_div(kSteps).value_or(0)});
  }
  return stretches;
}

std::vector<Stretch> from_sizes(Lowering& c, const std::vector<int>& axes) {
  const Shape sizes = c.shape(3);
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  const std::string_view policy = c.node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<Stretch> stretches;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const Dim from = c.input(0).size(axes[i]);
    if (policy == "stretch" && !crops(c) && c.assume.equal(from, sizes[i])) continue;
    stretches.push_back(
        {axes[i], i, from, sizes[i], real(c, sizes[i]) / real(c, from), sizes[i].exact_div(from).value_or(0)});
  }
  if (policy == "stretch" || stretches.empty()) return stretches;
  Expr scale = stretches[0].scale;
  for (const Stretch& s : stretches) scale = policy == "not_larger" ? minimum(scale, s.scale) : maximum(scale, s.scale);
  for (Stretch& s : stretches) s = {s.axis, s.position, s.from, read_size(c, s.position, scale * s.from + 0.5), scale};
  return stretches;
}

std::vector<Stretch> find_stretches(Lowering& c) {
  const int rank = c.input(0).rank();
  const std::vector<int> axes =
      c.node.has("axes") ? Lowering::axes(c.node.get<Extents>("axes"), rank) : axis_range(0, rank);
  if (c.node.has_input(3) && !c.assume.equal(c.input(3).count(), 0)) return from_sizes(c, axes);
  if (c.node.opset >= 9) return from_scales(c, axes, c.input(is_legacy(c) ? 1 : 2, 1));
  const std::vector<double> given =
      c.node.opset >= 7 ? c.node.get<std::vector<double>>("scales")
                        : std::vector{1.0, 1.0, c.node.get<double>("height_scale"), c.node.get<double>("width_scale")};
  const Tensor scales(DType::kFloat32, {std::ssize(given)});
  for (int64_t i = 0; i < scales.size(); ++i) scales.set_float(i, given[i]);
  return from_scales(c, axes, c.constant(scales));
}

// Where in the input each output lies.
Expr source_coordinates(const Lowering& c, const Stretch& s) {
  const std::string_view mode = coordinate_mode(c);
  const Expr x = c.iota(s.to).cast(DType::kFloat32);
  const Expr centred = (x + 0.5) / s.scale - 0.5;
  const Expr is_single = equal(c.integer(s.to), 1);
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return where(is_single, 0, centred);
  if (mode == "half_pixel_symmetric") return real(c, s.from) / 2 * (1 - s.to / (s.scale * s.from)) + centred;
  if (mode == "asymmetric") return x / s.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / s.scale;
  if (mode == "align_corners") return x * (s.from - 1) / max(s.to - 1, 1);
  const Expr roi =
      c.input(1, 1).cast(DType::kFloat32).regroup(0, 1, {2, floor_div(c.input(1).size(0), 2)}).at(1, s.position);
  const Expr start = roi.at(0, 0);
  const Expr end = roi.at(0, 1);
  return where(is_single, (start + end) * 0.5 * (s.from - 1),
               start * (s.from - 1) + x * (end - start) * (s.from - 1) / max(s.to - 1, 1));
}

Expr sample(const Expr& x, const Stretch& s, const Expr& whole_coordinates) {
  return x.take(s.axis, clamp(whole_coordinates.cast(DType::kInt64), 0, s.from - 1));
}

std::string_view rounding_mode(const Lowering& c) {
  return is_legacy(c) ? "floor"
                      : c.node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

// Takes the stretches that only repeat each element, and does them all in one broadcast.
Expr repeat_elements(const Lowering& c, const Expr& x, std::vector<Stretch>& stretches) {
  const std::string_view mode = coordinate_mode(c);
  const std::string_view rounding = rounding_mode(c);
  const bool repeats = rounding == "floor" ? mode == "asymmetric" : rounding != "ceil" && mode.ends_with("half_pixel");
  Shape single;
  for (const Dim& size : x.shape()) single.insert(single.end(), {size, 1});
  Shape repeated = single;
  Shape result = x.shape();
  const size_t taken = std::erase_if(stretches, [&](const Stretch& s) {
    if (!repeats || !s.factor.is_constant() || s.factor == 0) return false;
    repeated[2 * s.axis + 1] = s.factor;
    result[s.axis] = s.to;
    return true;
  });
  return taken == 0 ? x : x.reshape(single).broadcast(repeated).reshape(result);
}

Expr nearest(const Lowering& c, const Expr& x, const Stretch& s) {
  const std::string_view rounding = rounding_mode(c);
  const Expr at = source_coordinates(c, s);
  if (is_legacy(c)) return sample(x, s, where(s.scale < 1, ceil(at), floor(at)));
  if (rounding == "round_prefer_floor") return sample(x, s, ceil(at - 0.5));
  if (rounding == "round_prefer_ceil") return sample(x, s, floor(at + 0.5));
  return sample(x, s, rounding == "floor" ? floor(at) : ceil(at));
}

Expr filter(const Lowering& c, const Expr& distance, bool is_cubic) {
  return is_cubic ? cubic_weight(distance, c.node.get<double>("cubic_coeff_a")) : maximum(1 - abs(distance), 0);
}

// A weighted sum of the neighbours. With antialias the filter widens as the axis shrinks.
Expr interpolate(Lowering& c, const Expr& x, const Stretch& s, bool is_cubic) {
  const bool widens = c.node.flag("antialias");
  const Expr narrowing = widens ? minimum(s.scale, 1) : s.scale.like(1);
  const Dim radius =
      c.read(fmt::format("radius {}", s.position), ceil((is_cubic ? 2 : 1) / narrowing).cast(DType::kInt64))[0];
  const Expr at = source_coordinates(c, s).unsqueeze(1);
  const Expr taps = floor(at) + (c.iota(2 * radius) - (radius - 1)).cast(DType::kFloat32);
  Expr weights = filter(c, (taps - at) * narrowing, is_cubic);
  if (c.node.flag("exclude_outside")) weights = where((taps >= 0) & (taps < s.from), weights, 0);
  if (c.node.flag("exclude_outside") || widens) weights = weights / weights.sum(1);
  weights = weights.cast(x.dtype());
  constexpr int64_t kLongestUnrolled = 6;
  if (!radius.is_constant() || radius.constant() > kLongestUnrolled)
    return (sample(x, s, taps) * weights.along(s.axis, x.rank() + 1)).sum(s.axis + 1).squeeze(s.axis + 1);

  const auto term = [&](int64_t tap) {
    return sample(x, s, taps.at(1, tap)) * weights.at(1, tap).along(s.axis, x.rank());
  };
  Expr sum = term(0);
  for (int64_t tap = 1; tap < 2 * radius.constant(); ++tap) sum = sum + term(tap);
  return sum;
}

void resize(Lowering& c) {
  const std::string_view mode = c.node.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  std::vector<Stretch> stretches = find_stretches(c);
  const DType dtype = c.input(0).dtype();
  const bool rounds = mode != "nearest" && !is_float(dtype);
  Expr x = mode == "nearest" ? c.input(0) : c.input(0).widened();
  if (rounds) x = x.cast(bits_of(dtype) <= 16 ? DType::kFloat32 : DType::kFloat64);

  for (const Stretch& s : stretches) c.expect_not_negative("the size of the output", s.to);
  if (mode == "nearest") x = repeat_elements(c, x, stretches);
  // Picking along an inner axis costs the most for each element, so it comes while there are the fewest.
  std::ranges::sort(stretches, {}, [&](const Stretch& s) {
    const bool grows = c.assume.example(s.to) > c.assume.example(s.from);
    return std::pair(grows, grows ? -s.axis : s.axis);
  });
  for (const Stretch& s : stretches) {
    x = mode == "nearest" ? nearest(c, x, s) : interpolate(c, x, s, mode == "cubic");
  }
  for (const Stretch& s : crops(c) ? stretches : std::vector<Stretch>{}) {
    const Expr at = source_coordinates(c, s).along(s.axis, x.rank());
    x = where((at < 0) | (at > s.from - 1), c.node.get<double>("extrapolation_value"), x);
  }
  c.set(rounds ? saturate(round(x), dtype) : x.cast(dtype));
}

}  // namespace

void add_resize(Registry& registry) {
  registry.add("Resize", resize);
  registry.add("Upsample", resize);
}

}  // namespace glowplug::importer
