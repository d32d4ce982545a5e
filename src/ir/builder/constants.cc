#include "ir/builder/constants.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <ranges>
#include <string>

#include "core/hash.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir {
namespace {

// Numbers the owners of large tensors, as an address alone may later hold other data. The weak pointers keep each
// owner's identity from being reused while it is listed.
class OwnerNumbers {
 public:
  uint64_t number_of(const std::shared_ptr<const void>& owner) {
    const std::scoped_lock lock(mutex_);
    if (owner.use_count() == 0) return ++last_;  // nothing says how long this data stays, so it is never shared
    if (numbers_.size() >= sweep_at_) {
      std::erase_if(numbers_, [](const auto& entry) { return entry.first.expired(); });
      sweep_at_ = 2 * numbers_.size() + 1;
    }
    return numbers_.try_emplace(owner, ++last_).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::weak_ptr<const void>, uint64_t, std::owner_less<>> numbers_;
  uint64_t last_ = 0;
  size_t sweep_at_ = 0;
};

bool is_small(const Tensor& tensor) { return tensor.size() <= kSmallConstant && tensor.dtype() != DType::kString; }

bool is_small(const Shape& shape) {
  return is_static(shape) &&
         std::ranges::all_of(shape, [](const Dim& size) { return size.constant() <= kSmallConstant; }) &&
         element_count(shape).constant() <= kSmallConstant;
}

std::optional<std::vector<Dim>> elements_of(const Tensor& tensor) {
  std::vector<Dim> elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t element = tensor.integer_at(i);
    if (element < 0 && tensor.dtype() == DType::kUint64) return {};
    elements.emplace_back(element);
  }
  return elements;
}

std::vector<Dim> repeat(const std::vector<Dim>& source, const Node& broadcast) {
  const Tensor numbers(DType::kInt64, evaluate(broadcast.operands[0]->shape, {}));
  for (int64_t i = 0; i < numbers.size(); ++i) numbers.set_integer(i, i);
  Node moved{Broadcast{}, {}, DType::kInt64, broadcast.shape};
  const Tensor positions = interpreter::compute(moved, {&numbers, 1}, {});
  std::vector<Dim> elements;
  for (const int64_t position : positions.as<int64_t>()) elements.push_back(source[position]);
  return elements;
}

}  // namespace

Tensor copy_if_small(Tensor tensor) {
  if (!is_small(tensor)) return tensor;
  Tensor copy(tensor.dtype(), tensor.extents());
  if (copy.bytes() > 0) std::memcpy(copy.data(), tensor.data(), copy.bytes());
  return copy;
}

uint64_t fingerprint_of(const Tensor& tensor) {
  static OwnerNumbers owners;
  const uint64_t layout =
      hash_bytes(tensor.extents().data(), tensor.rank() * sizeof(int64_t), static_cast<uint64_t>(tensor.dtype()));
  if (is_small(tensor)) return hash_bytes(tensor.data(), tensor.bytes(), layout);
  return hash_combine(hash_combine(layout, owners.number_of(tensor.owner())),
                      reinterpret_cast<uintptr_t>(tensor.data()));
}

bool hold_same_data(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.extents() != b.extents()) return false;
  return a.data() == b.data() || (is_small(a) && std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

std::optional<Tensor> fold_constant(const Node& node) {
  if (is_static(node.shape) && std::ranges::contains(node.shape, Dim(0)))
    return Tensor(node.dtype, evaluate(node.shape, {}));
  // A Broadcast stays a view, so that its users can see what repeats.
  if (!node.is_constant || node.is<Broadcast>() || !is_small(node.shape)) return {};
  const auto is_cheap = [&](Value operand) {
    const bool is_only_sampled = node.is<Slice, Gather>() && operand->is<Constant>();
    return is_only_sampled || (without_broadcast(operand)->is<Constant>() && is_small(operand->shape));
  };
  if (!std::ranges::all_of(node.operands, is_cheap)) return {};
  std::vector<Tensor> operands(std::from_range, node.operands | std::views::transform(evaluate_constant));
  return interpreter::compute(node, operands, {});
}

std::optional<std::vector<Dim>> known_elements(Value value) {
  if (const auto* symbolic = value->as<Symbolic>()) return symbolic->elements;
  const bool is_whole = is_integer(value->dtype) || value->dtype == DType::kBool;
  if (!is_whole || !is_static(value->shape)) return {};
  if (element_count(value->shape) == 0) return std::vector<Dim>();
  if (!is_small(value->shape)) return {};
  if (const auto* constant = value->as<Constant>()) return elements_of(constant->tensor);
  if (!value->is<Broadcast>()) return {};
  const auto source = known_elements(value->operands[0]);
  return source ? std::optional(repeat(*source, *value)) : std::nullopt;
}

std::optional<Tensor> uniform_constant(Value value) {
  while (value->is_view()) value = value->operands[0];
  const auto* constant = value->as<Constant>();
  return constant != nullptr && constant->tensor.size() == 1 ? std::optional(constant->tensor) : std::nullopt;
}

}  // namespace glowplug::ir
