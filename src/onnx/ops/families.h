#pragma once

#include "onnx/registry.h"

// One function for each file of operators.
namespace glowplug::importer {

void add_activations(Registry& registry);
void add_attention(Registry& registry);
void add_compaction(Registry& registry);
void add_control_flow(Registry& registry);
void add_convolutions(Registry& registry);
void add_elementwise(Registry& registry);
void add_generators(Registry& registry);
void add_indexing(Registry& registry);
void add_movement(Registry& registry);
void add_norms(Registry& registry);
void add_pools(Registry& registry);
void add_products(Registry& registry);
void add_reductions(Registry& registry);
void add_resize(Registry& registry);
void add_sequences(Registry& registry);
void add_shapes(Registry& registry);

}  // namespace glowplug::importer
