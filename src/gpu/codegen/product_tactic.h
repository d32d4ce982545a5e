#pragma once

#include <string>
#include <vector>

#include "gpu/device_spec.h"

namespace glowplug::gpu {

inline constexpr int kTileRowBytes = 128;
inline constexpr int kColumnGroup = 32;
inline constexpr int kWidestTile = 256;

// How tiles are multiplied. The first three are those of kernels/product_math.cuh.
enum class ProductMath : uint8_t { kScalar, kTensor, kSplit, kWgmma };

// What the choice of a tactic depends on, at the sizes of the call being compiled.
struct ProductSizes {
  ProductMath math = ProductMath::kScalar;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t steps = 0;  // along K, one tile deep each
  bool steps_are_fixed = false;
  int element_bytes = 0;
  int sum_bytes = 0;
  bool sums_are_fp32 = false;
  int copies_in_chunk = 1;   // how many copies make 16 bytes of A
  int epilogue_work = 0;     // instructions for each element
  int row_registers = 0;     // that the epilogue's loads take for 8 columns of one row
  int column_registers = 0;  // and for 8 columns of all rows
};

struct ProductTactic {
  int rows = 0;
  int columns = 0;
  int warps_down = 1;
  int warps_across = 1;
  int teams = 1;    // wgmma: groups of warps that take tiles in turn
  int slices = 1;   // parts of K within a block
  int cluster = 1;  // parts of K across blocks
  int stages = 2;
  bool persistent = false;

  int warps() const { return warps_down * warps_across; }
  int parts() const { return slices * cluster; }
  int sum_registers(const ProductSizes& sizes) const;
  int threads(const ProductSizes& sizes) const;
  int exchange_bytes(const ProductSizes& sizes) const;
  int shared_bytes(const ProductSizes& sizes) const;
  // How many fit on an SM, by shared memory and by the registers that they need.
  int blocks_on_sm(const ProductSizes& sizes, const DeviceSpec& device) const;
  std::string describe(const ProductSizes& sizes) const;
};

// All that fit the device, the fastest by the cost model first.
std::vector<ProductTactic> rank_tactics(const ProductSizes& sizes, const DeviceSpec& device);

// The cost model: the time that the tactic adds to a chain of kernels, in clock cycles.
double estimate_cycles(const ProductTactic& tactic, const ProductSizes& sizes, const DeviceSpec& device);

}  // namespace glowplug::gpu
