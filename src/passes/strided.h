#pragma once

#include <optional>
#include <vector>

#include "core/assumptions.h"
#include "ir/schedule.h"

// The algebra of strided accesses.
namespace glowplug::passes {

using AxisOrder = std::vector<int>;  // outermost in memory first

AxisOrder row_major_order(int rank);
// Row-major, but with `axis` innermost.
AxisOrder order_with_innermost(int rank, int axis);
// The order that comes closest to how `strides` already walk memory.
AxisOrder order_like(const Shape& strides, const Assumptions& assumptions);

Shape dense_strides(const Shape& shape, const AxisOrder& order);
// The order in which the access visits each of a buffer's `size` elements exactly once, if it does.
std::optional<AxisOrder> dense_order(const ir::Access& access, const Shape& shape, const Dim& size);

// The strides that visit the same elements, in the same row-major sequence, under another shape, if any do.
std::optional<Shape> reshape_strides(const Shape& strides, const Shape& from, const Shape& to);
// Turns an access to a view's operand into an access to the view. Only a Reshape can fail.
std::optional<ir::Access> through_view(ir::Access access, const ir::Node& view);

Shape permuted(const Shape& values, const AxisOrder& order);

}  // namespace glowplug::passes
