#include "provider/region_cost.h"

#include <algorithm>
#include <map>

namespace glowplug {
namespace {

using Symbols = std::span<const int64_t>;
using Kind = ir::Step::Kind;

double anchor_flops_per_index(const ir::Region& region, Symbols symbols) {
  const ir::Node& anchor = *region.anchor;
  const auto extents = [&](int operand) { return evaluate(region.operands[operand].shape, symbols); };
  if (anchor.is<ir::Product>()) return 2.0 * static_cast<double>(extents(0).back());
  if (anchor.is<ir::Convolution>()) {
    const Extents weights = extents(1);
    return 2.0 * static_cast<double>(element_count(Extents(weights.begin() + 1, weights.end())));
  }
  if (const auto* window = anchor.as<ir::Window>()) return static_cast<double>(element_count(window->kernel));
  if (anchor.is<ir::Attention>()) {
    const Extents keys = extents(1);
    const int64_t value_size = extents(2).back();
    return 2.0 * static_cast<double>(keys[2] * (keys[3] + value_size)) / static_cast<double>(value_size);
  }
  return anchor.is<ir::Softmax, ir::Normalize>() ? 4 : 1;
}

// Repeats along an axis of stride 0 cost nothing.
double elements_reached(const ir::Access& access, const Extents& extents, Symbols symbols) {
  double count = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (access.strides[axis].evaluate(symbols) != 0) count *= static_cast<double>(extents[axis]);
  }
  return count;
}

}  // namespace

RegionCost region_cost(const ir::Schedule& schedule, const ir::Region& region, Symbols symbols) {
  const Extents domain = evaluate(region.domain, symbols);
  const auto indices = static_cast<double>(element_count(domain));
  if (indices == 0) return {};

  std::map<int, double> elements;  // by buffer
  for (const ir::Operand& operand : region.operands) {
    elements[operand.access.buffer] += elements_reached(operand.access, evaluate(operand.shape, symbols), symbols);
  }
  double flops_per_index = region.anchor != nullptr ? anchor_flops_per_index(region, symbols) : 0;
  for (const ir::Step& step : region.steps) {
    if (step.kind == Kind::kApply) ++flops_per_index;
    if (step.kind != Kind::kLoad && step.kind != Kind::kStore) continue;
    elements[step.access.buffer] += step.lookups.empty() ? elements_reached(step.access, domain, symbols) : indices;
  }

  RegionCost cost{.flops = flops_per_index * indices};
  for (const auto& [id, count] : elements) {
    const ir::Buffer& buffer = schedule.buffers[id];
    cost.bytes += std::min(count, static_cast<double>(buffer.size.evaluate(symbols))) * bits_of(buffer.dtype) / 8;
  }
  return cost;
}

}  // namespace glowplug
