// A few filters for each channel are too few for a product. On repeated channels they are a depthwise convolution.
#include "passes/rewrites/rules.h"

namespace glowplug::passes {

ir::Value repeat_channels(Rewriter& rewriter, ir::Value node) {
  constexpr int64_t kMostRepeats = 4;
  const auto* convolution = node->as<ir::Convolution>();
  if (convolution == nullptr || convolution->groups == 1) return nullptr;
  const Shape& filters = node->operands[1]->shape;
  if (filters[1] != 1 || !filters[0].is_constant()) return nullptr;
  const int64_t repeats = filters[0].constant() / convolution->groups;
  if (repeats < 2 || repeats > kMostRepeats) return nullptr;

  ir::Builder& builder = rewriter.builder();
  ir::Value x = rewriter[node->operands[0]];
  Shape shape = x->shape;
  shape.insert(shape.begin() + 2, 1);
  x = builder.reshape(x, shape);
  shape[2] = repeats;
  x = builder.broadcast(x, shape);
  shape.erase(shape.begin() + 2);
  shape[1] = filters[0];
  return builder.convolution(builder.reshape(x, shape), rewriter[node->operands[1]],
                             {convolution->sliding, filters[0].constant()},
                             {node->shape.begin() + 2, node->shape.end()}, node->dtype);
}

}  // namespace glowplug::passes
