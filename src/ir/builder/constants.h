#pragma once

#include <optional>
#include <vector>

#include "core/assumptions.h"
#include "ir/graph.h"

// How the builder tells constants apart, and what it works out ahead of a run.
namespace glowplug::ir {

// A constant with at most this many elements is copied, folded, and known by its contents.
constexpr int64_t kSmallConstant = 1024;

Tensor copy_if_small(Tensor tensor);
uint64_t fingerprint_of(const Tensor& tensor);
bool hold_same_data(const Tensor& a, const Tensor& b);

// The data of a node that is not yet in a graph, if it is small and cheap to compute.
std::optional<Tensor> fold_constant(const Node& node);
// The elements of such a node, if it is arithmetic on shapes.
std::optional<std::vector<Dim>> fold_symbolic(const Node& node, Assumptions& assumptions);

}  // namespace glowplug::ir
