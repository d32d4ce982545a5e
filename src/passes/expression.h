#pragma once

#include <optional>
#include <span>

#include "ir/schedule.h"

namespace glowplug::passes {

// How to compute a value at each of its indices: a region over its shape that stores nothing yet.
struct Expression {
  ir::Region region;
  int result = 0;

  static Expression load(const ir::Node& value, ir::Access access);
  static Expression literal(const ir::Node& value, Tensor element);
  // Of a Symbolic, Iota, Map or Gather node, given the expressions of its operands.
  static Expression of(const ir::Node& node, std::span<const Expression> operands);

  // Where the value already is, if the expression only reads it.
  const ir::Access* location() const;
  // Whether it can be the data of a Gather, which then looks up each of its loads.
  bool can_be_gathered() const;
  bool is_cheap() const;
  std::optional<Expression> through(const ir::Node& view) const;
  // With zeros after the last element of `axis`, up to `size`. The expression must be a location.
  Expression padded(const ir::Node& value, int axis, int64_t size) const;
  // Grows along `axis` to cover `next` too, if both are locations and that one starts where this one ends.
  bool extend(const Expression& next, int axis);
  // Copies the steps into `target`, and gives the position of the result.
  int splice_into(ir::Region& target) const;
};

// Makes `step`, which accesses a tensor of `shape`, address it by `coordinates` from `domain`.
void address_by(ir::Step& step, const Shape& shape, std::span<const ir::Coordinate> coordinates,
                std::span<const int> indices, const Shape& domain);

}  // namespace glowplug::passes
