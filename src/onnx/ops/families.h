#pragma once

#include "onnx/registry.h"

// One function for each file of operators.
namespace glowplug::importer {

void add_activations(Registry& registry);
void add_attention(Registry& registry);
void add_casts(Registry& registry);
void add_compaction(Registry& registry);
void add_control_flow(Registry& registry);
void add_convolutions(Registry& registry);
void add_dropout(Registry& registry);
void add_einsum(Registry& registry);
void add_elementwise(Registry& registry);
void add_generators(Registry& registry);
void add_indexing(Registry& registry);
void add_linear_attention(Registry& registry);
void add_losses(Registry& registry);
void add_microsoft_attention(Registry& registry);
void add_microsoft_block_weights(Registry& registry);
void add_microsoft_norms(Registry& registry);
void add_microsoft_quantized(Registry& registry);
void add_ml_features(Registry& registry);
void add_ml_linear(Registry& registry);
void add_ml_trees(Registry& registry);
void add_movement(Registry& registry);
void add_ngrams(Registry& registry);
void add_norms(Registry& registry);
void add_pools(Registry& registry);
void add_products(Registry& registry);
void add_quantization(Registry& registry);
void add_random(Registry& registry);
void add_recurrent(Registry& registry);
void add_reductions(Registry& registry);
void add_regions(Registry& registry);
void add_resize(Registry& registry);
void add_sampling(Registry& registry);
void add_sequences(Registry& registry);
void add_shapes(Registry& registry);
void add_signals(Registry& registry);
void add_sorting(Registry& registry);
void add_strings(Registry& registry);
void add_suppression(Registry& registry);

}  // namespace glowplug::importer
