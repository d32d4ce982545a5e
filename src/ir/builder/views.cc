// Views and Concat. A Broadcast is moved outside the other views where it can be, so that its users see it.
#include <algorithm>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/builder/checks.h"

namespace glowplug::ir {
namespace {

// If reshaping `broadcast` to `shape` only adds and drops axes of size 1, the shape that its operand takes.
std::optional<Shape> source_shape(const Node& broadcast, const Shape& shape) {
  const Shape& source = broadcast.operands[0]->shape;
  if (element_count(source) == 1) return Shape(shape.size(), 1);
  Shape result;
  int axis = 0;
  for (const Dim& size : shape) {
    while (axis < broadcast.rank() && broadcast.shape[axis] == 1) ++axis;
    if (size != 1 && (axis == broadcast.rank() || size != broadcast.shape[axis])) return {};
    result.push_back(size == 1 ? size : source[axis++]);
  }
  const bool used_all =
      std::all_of(broadcast.shape.begin() + axis, broadcast.shape.end(), [](const Dim& size) { return size == 1; });
  return used_all ? std::optional(result) : std::nullopt;
}

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int>& order) {
  std::vector<T> result(order.size());
  std::ranges::transform(order, result.begin(), [&](int axis) { return items[axis]; });
  return result;
}

// Checks this call alone: that a slice stays in range at other sizes is its maker's promise.
void check_slice(const Assumptions& assumptions, Value x, const Slice& how, const Shape& shape) {
  bool fits = how.starts.size() == x->rank() && how.steps.size() == x->rank() && shape.size() == x->rank();
  for (int axis = 0; fits && axis < x->rank(); ++axis) {
    const int64_t count = assumptions.example(shape[axis]);
    const int64_t first = assumptions.example(how.starts[axis]);
    const __int128 last = first + static_cast<__int128>(count - 1) * how.steps[axis];
    const int64_t extent = assumptions.example(x->shape[axis]);
    fits = count == 0 || (count > 0 && first >= 0 && first < extent && last >= 0 && last < extent);
  }
  if (!fits) fail_shapes(assumptions, "slice between", x->shape, shape, "the slice is out of range");
}

// If `x` is a Concat and the slice lies within one part, gives that part and makes the slice relative to it.
Value enclosing_part(Value x, Slice& how, const Shape& shape) {
  if (!x->is<Concat>()) return nullptr;
  const int axis = x->as<Concat>()->axis;
  if (how.steps[axis] != 1 || !how.starts[axis].is_constant() || !shape[axis].is_constant()) return nullptr;
  int64_t start = how.starts[axis].constant();
  for (Value part : x->operands) {
    if (start < 0 || !part->shape[axis].is_constant()) break;
    if (start + shape[axis].constant() <= part->shape[axis].constant()) {
      how.starts[axis] = start;
      return part;
    }
    start -= part->shape[axis].constant();
  }
  return nullptr;
}

}  // namespace

Shape Builder::common_shape(const Shape& a, const Shape& b) {
  Shape shape = a;
  if (b.size() > a.size()) shape.insert(shape.begin(), b.size() - a.size(), 1);
  for (size_t i = 1; i <= b.size(); ++i) {
    Dim& size = shape[shape.size() - i];
    const Dim& other = b[b.size() - i];
    if (other == 1) continue;
    if (size != 1 && assumptions_.equal(size, other)) {
      if (other.is_constant()) size = other;
    } else if (assumptions_.example(size) == 1 && assumptions_.equal(size, 1)) {
      size = other;
    } else if (!assumptions_.equal(other, 1)) {
      fail_shapes(assumptions_, "broadcast", a, b, "expected each pair of sizes to be equal or to include a 1");
    }
  }
  return shape;
}

Value Builder::broadcast(Value x, const Shape& shape) {
  if (x->shape == shape) return x;
  const Shape original = x->shape;
  const auto refuse = [&](const char* reason) {
    fail_shapes(assumptions_, "broadcast between", original, shape, reason);
  };
  if (x->rank() > shape.size()) refuse("the first has more axes");
  check_sizes(assumptions_, shape);
  Shape padded = original;
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  x = reshape(x, padded);
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (padded[axis] == 1 || assumptions_.equal(padded[axis], shape[axis])) continue;
    if (!assumptions_.equal(padded[axis], 1)) refuse("expected each size of the first to match or to be 1");
    x = slice_axis(x, axis, 0, 1);
  }
  x = without_broadcast(x);
  const bool repeats =
      !std::ranges::equal(x->shape, shape, [](const Dim& from, const Dim& to) { return from != 1 || to == 1; });
  return repeats ? add(Broadcast{}, {x}, x->dtype, shape) : x;
}

Value Builder::reshape(Value x, Shape shape) {
  if (x->shape == shape) return x;
  check_sizes(assumptions_, shape);
  if (!assumptions_.equal(element_count(x->shape), element_count(shape))) {
    fail_shapes(assumptions_, "reshape between", x->shape, shape, "expected the same number of elements");
  }
  if (x->is<Reshape>()) return reshape(x->operands[0], std::move(shape));
  if (x->is<Broadcast>()) {
    if (auto source = source_shape(*x, shape)) return broadcast(reshape(x->operands[0], std::move(*source)), shape);
  }
  return add(Reshape{}, {x}, x->dtype, std::move(shape));
}

Value Builder::transpose(Value x, std::vector<int> order) {
  std::vector<int> identity = axis_range(0, x->rank());
  if (order == identity) return x;
  if (!std::ranges::is_permutation(order, identity)) {
    fail(ErrorKind::kInvalidModel, "expected an order of all {} axes, got {}", x->rank(),
         glowplug::to_string(Extents(order.begin(), order.end())));
  }
  if (const auto* inner = x->as<Transpose>()) return transpose(x->operands[0], permuted(inner->order, order));
  Shape shape = permuted(x->shape, order);
  if (x->is<Broadcast>()) return broadcast(transpose(x->operands[0], std::move(order)), shape);
  return add(Transpose{std::move(order)}, {x}, x->dtype, std::move(shape));
}

Value Builder::slice(Value x, Shape starts, Extents steps, Shape shape) {
  Slice how{std::move(starts), std::move(steps)};
  check_slice(assumptions_, x, how, shape);
  if (Value part = enclosing_part(x, how, shape)) return slice(part, how.starts, how.steps, std::move(shape));
  const auto* inner = x->as<Slice>();
  Value source = inner != nullptr ? x->operands[0] : without_broadcast(x);
  Shape kept = shape;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (x->is<Broadcast>() && source->shape[axis] == 1) {
      how.starts[axis] = 0;
      kept[axis] = 1;
    } else if (inner != nullptr) {
      how.starts[axis] = inner->starts[axis] + how.starts[axis] * inner->steps[axis];
      how.steps[axis] = (Dim(how.steps[axis]) * inner->steps[axis]).constant();
    }
    if (kept[axis] == 1) how.steps[axis] = 1;
  }
  const bool is_whole =
      kept == source->shape && how.starts == Shape(x->rank(), 0) && how.steps == Extents(x->rank(), 1);
  return broadcast(is_whole ? source : add(std::move(how), {source}, x->dtype, std::move(kept)), shape);
}

Value Builder::slice_axis(Value x, int axis, Dim start, Dim size, int64_t step) {
  check_axis(x, axis);
  Shape starts(x->rank(), 0);
  Extents steps(x->rank(), 1);
  Shape shape = x->shape;
  starts[axis] = std::move(start);
  steps[axis] = step;
  shape[axis] = std::move(size);
  return slice(x, std::move(starts), std::move(steps), std::move(shape));
}

Value Builder::concat(std::vector<Value> parts, int axis) {
  if (parts.empty()) fail(ErrorKind::kInvalidModel, "expected at least one tensor to concatenate");
  Value first = parts[0];
  check_axis(first, axis);
  Shape shape = first->shape;
  for (Value part : std::span(parts).subspan(1)) {
    check_same_type("concat", first, part);
    bool fits = part->rank() == first->rank();
    for (int i = 0; fits && i < first->rank(); ++i) {
      fits = i == axis || assumptions_.equal(first->shape[i], part->shape[i]);
      if (i != axis && part->shape[i].is_constant()) shape[i] = part->shape[i];
    }
    if (!fits) {
      fail_shapes(assumptions_, "concatenate", first->shape, part->shape, fmt::format("only axis {} may differ", axis));
    }
    shape[axis] = shape[axis] + part->shape[axis];
  }
  std::erase_if(parts, [&](Value part) { return part->shape[axis] == 0; });
  if (parts.size() <= 1) return parts.empty() ? first : parts[0];
  return add(Concat{axis}, std::move(parts), first->dtype, std::move(shape));
}

}  // namespace glowplug::ir
