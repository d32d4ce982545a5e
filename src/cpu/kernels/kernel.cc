#include "cpu/kernels/kernel.h"

namespace glowplug::cpu {

Kernel compile_region(const KernelSource& source) {
  const ir::Value anchor = source.region.anchor;
  if (anchor == nullptr || anchor->is<ir::Scatter>()) return compile_map(source);
  if (anchor->is<ir::Scan>()) return compile_scan(source);
  if (anchor->is<ir::Sort>()) return compile_sort(source);
  if (anchor->stands_alone()) return compile_lone(source);
  if (anchor->is<ir::Product>()) return compile_product(source);
  if (anchor->is<ir::Convolution>()) return compile_convolution(source);
  if (anchor->is<ir::Window>()) return compile_pooling(source);
  if (anchor->is<ir::Attention>()) return compile_attention(source);
  const auto* reduce = anchor->as<ir::Reduce>();
  const bool folds =
      reduce != nullptr && reduce->reduction != ir::Reduction::kArgMin && reduce->reduction != ir::Reduction::kArgMax;
  return folds ? compile_reduction(source) : compile_rows(source);
}

}  // namespace glowplug::cpu
