#pragma once

#include <string>
#include <vector>

#include "gpu/device_spec.h"

namespace glowplug::gpu {

inline constexpr int kTileRowBytes = 128;
inline constexpr int kChunkBytes = 16;
inline constexpr int kColumnGroup = 32;
inline constexpr int kWidestTile = 256;

// How tiles are multiplied. The first three are those of kernels/product_math.cuh.
enum class ProductMath : uint8_t { kScalar, kTensor, kSplit, kWgmma };

// How the left operand reaches the tensor cores.
enum class ProductFeed : uint8_t {
  kCopied,  // through shared memory, by each thread's own copies
  kMapped,  // through shared memory, by a tensor map
  kDirect,  // straight into registers: kernels/product_direct.cuh
};

// What the choice of a tactic depends on, at the sizes of the call being compiled.
struct ProductSizes {
  ProductMath math = ProductMath::kScalar;  // the best that a single warp can do
  bool can_wgmma = false;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t steps = 0;  // along K, one tile deep each
  bool steps_are_fixed = false;
  bool can_map = false;
  bool can_feed_directly = false;
  bool slides = false;  // taps can fall outside the input
  int element_bytes = 0;
  int column_bytes = kTileRowBytes;  // of B in one step; fewer if it is coded
  bool has_coarse_sums = false;      // the tensor cores keep too few bits for more than one step
  int sum_bytes = 0;
  int copies_in_chunk = 1;   // how many copies make 16 bytes of A
  int epilogue_work = 0;     // instructions for each element
  int row_registers = 0;     // that the epilogue's loads take for 8 columns of one row
  int column_registers = 0;  // and for 8 columns of all rows
  int moment_registers = 0;  // and for one row's moments
};

struct ProductTactic {
  int rows = 0;
  int columns = 0;
  int warps_down = 1;
  int warps_across = 1;
  int teams = 1;    // groups of warps that take tiles in turn
  int slices = 1;   // parts of K within a block
  int cluster = 1;  // parts of K across blocks
  int stages = 2;
  int peers_down = 1;    // blocks that share their tiles of B
  int peers_across = 1;  // and of A
  bool persistent = false;
  ProductMath math = ProductMath::kScalar;
  ProductFeed feed = ProductFeed::kCopied;

  bool operator==(const ProductTactic&) const = default;
  int warps() const { return warps_down * warps_across; }
  int parts() const { return slices * cluster; }
  int peers() const { return peers_down * peers_across; }
  bool is_direct() const { return feed == ProductFeed::kDirect; }
  bool has_loader_warps() const { return math == ProductMath::kWgmma && !is_direct(); }
  int weight_terms(const ProductSizes& sizes) const {
    return math == ProductMath::kWgmma && sizes.math == ProductMath::kSplit ? 2 : 1;
  }
  int sum_registers(const ProductSizes& sizes) const;
  // All that a multiplying thread needs, apart from the epilogue's early loads.
  int registers(const ProductSizes& sizes) const;
  // Whether the loaders give up registers to the warps that hold the sums.
  bool moves_registers(const ProductSizes& sizes) const { return persistent && sum_registers(sizes) > 64; }
  int threads(const ProductSizes& sizes) const;
  int exchange_bytes(const ProductSizes& sizes) const;
  int shared_bytes(const ProductSizes& sizes) const;
  // How many fit on an SM, by shared memory and by the registers that they need.
  int blocks_on_sm(const ProductSizes& sizes, const DeviceSpec& device) const;
  std::string describe() const;
};

// All that fit the device, the most promising first.
std::vector<ProductTactic> rank_tactics(const ProductSizes& sizes, const DeviceSpec& device);

// The cost model: the time that the tactic adds to a chain of kernels, in clock cycles.
double estimate_cycles(const ProductTactic& tactic, const ProductSizes& sizes, const DeviceSpec& device);

}  // namespace glowplug::gpu
