#pragma once

#include "support/graph_cases.h"

namespace glowplug::testing {

using Cases = std::vector<GraphCase>;
using Values = std::vector<ir::Value>;
using enum ir::ElementOp;
using enum DType;

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// One call, with no symbols.
inline std::vector<Extents> fixed() { return {Extents()}; }

inline std::string typed(const std::string& name, DType type) { return name + "_" + std::string(name_of(type)); }

void add_elementwise_cases(Cases& cases);
void add_movement_cases(Cases& cases);
void add_row_cases(Cases& cases);
void add_product_cases(Cases& cases);
void add_sliding_cases(Cases& cases);
void add_attention_cases(Cases& cases);

}  // namespace glowplug::testing
