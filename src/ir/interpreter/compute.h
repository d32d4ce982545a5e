#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace glowplug::ir::interpreter {

// Any node but an Input, on the data of its operands.
Tensor compute(const Node& node, std::span<const Tensor> operands, std::span<const int64_t> symbols);

// One node's data, with room for its result.
struct Work {
  const Node& node;
  std::span<const Tensor> operands;
  std::span<const int64_t> symbols;
  Tensor result;
};

// Whether the node's operands may come with size 1 on the axes along which they repeat.
bool repeats_operands(const Node& node);
void run(const Map& map, const Work& work);

void run(const Transpose& transpose, const Work& work);
void run(const Slice& slice, const Work& work);
void run(const Broadcast& broadcast, const Work& work);
void run(const Concat& concat, const Work& work);
void run(const Gather& gather, const Work& work);
void run(const Scatter& scatter, const Work& work);

void run(const Reduce& reduce, const Work& work);
void run(const Scan& scan, const Work& work);
void run(const Softmax& softmax, const Work& work);
void run(const Normalize& normalize, const Work& work);
void run(const Product& product, const Work& work);
void run(const Convolution& convolution, const Work& work);
void run(const Window& window, const Work& work);
void run(const Attention& attention, const Work& work);

void run(const Sort& sort, const Work& work);
void run(const Suppress& suppress, const Work& work);
void run(const CastText& cast, const Work& work);

}  // namespace glowplug::ir::interpreter
