#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gpu/weight_coding.h"
#include "ir/schedule.h"

namespace glowplug::gpu {

// How to make a kernel's weights from a constant.
struct WeightRecipe {
  enum class Form : uint8_t {
    kAsStored,
    kMatrix,       // [depth][column]
    kTiles,        // what packed_tile() in kernels/product_tile.cuh reads
    kDirectTiles,  // the same, with the order along K that kernels/product_direct.cuh needs
    kSplitTiles,   // kTiles of fp32 as two terms: the nearest tf32, and what that leaves
  };
  // Positions from `stored` up to `size` hold zeros.
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t stored = size;
  };
  using Axes = std::vector<Axis>;  // outermost first

  Form form = Form::kAsStored;
  ir::Value constant = nullptr;
  DType dtype = DType::kFloat32;
  int64_t offset = 0;
  Axes batch;
  Axes columns;
  Axes depth;
  bool rounds_to_tf32 = false;
  std::optional<WeightCoding> coding;  // of tiles that hold codes in place of elements
};

// A matrix in a buffer, measured in 16-bit units, which a kernel copies in boxes of one swizzled tile row by
// `box_rows`.
struct MappedMatrix {
  int buffer = -1;
  Dim offset;
  Dim rows;
  Dim pitch;
  Dim columns;
  int box_rows = 0;
};

// One way to run a region, for all sizes. Its parameters are the tensor map if it has one, a Reporter, the pointers,
// the sizes and the numbers.
struct Kernel {
  std::string source;
  std::string tactic;
  std::vector<std::variant<int, WeightRecipe>> pointers;  // an int is a buffer of the schedule
  std::vector<Dim> sizes;
  std::vector<float> numbers;
  std::optional<MappedMatrix> mapped;
  Dim blocks;  // 0 when there is nothing to write
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;
};

inline constexpr const char* kKernelName = "region";

}  // namespace glowplug::gpu
