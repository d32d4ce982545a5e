#include "cpu/constants.h"

#include <cstring>
#include <ranges>
#include <unordered_map>

#include "core/mapped_pages.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/map.h"
#include "ir/interpreter/compute.h"

namespace glowplug::cpu {
namespace {

using StepKind = ir::Step::Kind;

// Operands repeat along the axes on which their size is 1.
Tensor apply(ir::ElementOp op, const std::vector<Tensor>& operands, DType type, const Extents& extents) {
  std::vector<Tensor> tensors(std::from_range, operands | std::views::transform(aligned_to_element));
  tensors.emplace_back(type, extents);
  std::vector<ir::Step> steps;
  std::vector<std::byte*> buffers;
  for (const Tensor& tensor : tensors) {
    Shape strides = row_major_strides(to_shape(tensor.extents()));
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.extents()[axis] == 1) strides[axis] = 0;
    }
    steps.push_back({.dtype = tensor.dtype(), .access = {static_cast<int>(buffers.size()), 0, strides}});
    buffers.push_back(static_cast<std::byte*>(tensor.data()));
  }
  const int arity = static_cast<int>(operands.size());
  steps.back().kind = StepKind::kStore;
  steps.back().arguments = {arity};
  steps.insert(steps.end() - 1, {.kind = StepKind::kApply, .dtype = type, .arguments = axis_range(0, arity), .op = op});
  run_once([&](Planner& planner) { return std::make_unique<MapTask>(steps, extents, planner); }, {}, buffers, nullptr);
  return tensors.back();
}

// In fp32, as for the sums of quantised weights, or the projections of learned positions.
Tensor multiply(ir::Value product, const std::vector<Tensor>& operands) {
  const Tensor result(DType::kFloat32, evaluate(product->shape, {}));
  ir::Schedule schedule;
  ir::Region region{.anchor = product, .domain = product->shape};
  const std::vector tensors = {aligned_to_element(operands[0]), aligned_to_element(operands[1]), result};
  std::vector<std::byte*> buffers;
  for (const Tensor& tensor : tensors) {
    const Shape shape = to_shape(tensor.extents());
    region.operands.push_back({{static_cast<int>(buffers.size()), 0, row_major_strides(shape)}, shape});
    schedule.buffers.push_back({.size = tensor.size()});
    buffers.push_back(static_cast<std::byte*>(tensor.data()));
  }
  region.steps = {{.kind = StepKind::kAnchor},
                  {.kind = StepKind::kStore, .arguments = {0}, .access = region.operands.back().access}};
  region.operands.pop_back();
  WeightStore unused;
  run_once(compile_product({schedule, region, {}, unused}).plan, {}, buffers, nullptr);
  return result;
}

Tensor compute(ir::Value value, const std::vector<Tensor>& operands) {
  if (const auto* map = value->as<ir::Map>()) return apply(map->op, operands, value->dtype, evaluate(value->shape, {}));
  const bool is_plain_product =
      value->is<ir::Product>() && value->dtype == DType::kFloat32 && operands[0].dtype() == DType::kFloat32;
  return is_plain_product ? multiply(value, operands) : ir::interpreter::compute(*value, operands, {});
}

class Recipe {
 public:
  Tensor data(ir::Value value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const auto* map = value->as<ir::Map>();
    std::vector<Tensor> operands;
    for (const ir::Value operand : value->operands) {
      operands.push_back(data(map != nullptr ? ir::without_broadcast(operand) : operand));
    }
    const Tensor result = compute(value, operands);
    std::ranges::for_each(operands, release_mapped_pages);
    return known_[value] = result;
  }

 private:
  std::unordered_map<ir::Value, Tensor> known_;
};

}  // namespace

Tensor constant_data(ir::Value constant, DType type) {
  Tensor data = Recipe().data(constant);
  if (data.dtype() == type) return data;
  Tensor cast = apply(ir::ElementOp::kCast, {data}, type, data.extents());
  release_mapped_pages(data);
  return cast;
}

Tensor aligned_to_element(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString || reinterpret_cast<uintptr_t>(tensor.data()) % bytes_of(tensor.dtype()) == 0) {
    return tensor;
  }
  Tensor copy(tensor.dtype(), tensor.extents());
  std::memcpy(copy.data(), tensor.data(), tensor.bytes());
  release_mapped_pages(tensor);
  return copy;
}

}  // namespace glowplug::cpu
