#include "onnx/registry.h"

#include "onnx/ops/families.h"

namespace glowplug::importer {

const Operator* Registry::find(const std::string& name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

const Registry& registry() {
  static const Registry all = [] {
    Registry registry;
    for (const char* resolved_by_loader : {"Constant", "Identity"}) registry.add(resolved_by_loader, nullptr);
    for (const auto add_family : {add_activations,
                                  add_attention,
                                  add_casts,
                                  add_compaction,
                                  add_control_flow,
                                  add_convolutions,
                                  add_dropout,
                                  add_einsum,
                                  add_elementwise,
                                  add_generators,
                                  add_indexing,
                                  add_linear_attention,
                                  add_losses,
                                  add_microsoft_attention,
                                  add_microsoft_block_weights,
                                  add_microsoft_norms,
                                  add_microsoft_quantized,
                                  add_ml_features,
                                  add_ml_linear,
                                  add_ml_trees,
                                  add_movement,
                                  add_ngrams,
                                  add_norms,
                                  add_pools,
                                  add_products,
                                  add_quantization,
                                  add_random,
                                  add_recurrent,
                                  add_reductions,
                                  add_regions,
                                  add_resize,
                                  add_sampling,
                                  add_sequences,
                                  add_shapes,
                                  add_signals,
                                  add_sorting,
                                  add_strings,
                                  add_suppression}) {
      add_family(registry);
    }
    return registry;
  }();
  return all;
}

}  // namespace glowplug::importer
