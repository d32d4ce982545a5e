// Shared memory, and the asynchronous instructions that fill and read it.
#include <cstring>

#include "emulator/cluster.h"
#include "emulator/guarded_memory.h"

namespace glowplug::emulator {
namespace {

// As on sm_90, an address holds its block's rank, and the first kilobyte is the system's.
constexpr unsigned kBlockWindow = 1U << 24;
constexpr unsigned kReserved = 1024;
constexpr int64_t kLargestCount = (1 << 20) - 1;
constexpr unsigned kTileRowBytes = 128;

bool is_aligned(const void* pointer, size_t alignment) { return reinterpret_cast<uintptr_t>(pointer) % alignment == 0; }

}  // namespace

unsigned Cluster::shared_address(const void* pointer) {
  return thread_->rank * kBlockWindow + kReserved + (static_cast<const char*>(pointer) - shared);
}

unsigned Cluster::mapa(unsigned address, unsigned rank) { return rank * kBlockWindow + address % kBlockWindow; }

char* Cluster::shared_bytes(unsigned address, unsigned bytes, unsigned alignment) {
  const unsigned rank = address / kBlockWindow;
  const int64_t offset = int64_t{address % kBlockWindow} - kReserved;
  if (rank >= blocks_.size() || offset < 0 || offset + bytes > launch_.shared_bytes || offset % alignment != 0) {
    fault("bad access to " + std::to_string(bytes) + " bytes at " + std::to_string(offset) +
          " in the shared memory of block " + std::to_string(rank) + ", which has " +
          std::to_string(launch_.shared_bytes));
  }
  if (blocks_[rank].alive == 0) fault("access to the shared memory of a block that has ended");
  return blocks_[rank].shared + offset;
}

void Cluster::land(Pipeline<Copy>& copies, size_t end) {
  for (; copies.done < end; ++copies.done) {
    const auto [target, source, bytes] = copies.items[copies.done];
    if (source != nullptr) {
      std::memcpy(target, source, bytes);
    } else {
      std::memset(target, 0, bytes);
    }
  }
}

void Cluster::cp_async(unsigned target, const void* source, int bytes, bool valid) {
  if (valid && !is_aligned(source, bytes)) fault("the source of a cp.async is misaligned");
  if (valid) static_cast<void>(*static_cast<const volatile char*>(source));  // faults here if it ever would
  char* place = shared_bytes(target, bytes, bytes);
  std::memset(place, kPoison, bytes);
  thread_->copies.items.push_back({place, valid ? source : nullptr, bytes});
}

void Cluster::cp_async_arrive(unsigned barrier) {
  transfers_.emplace_back([this, barrier, &copies = thread_->copies, end = thread_->copies.items.size()] {
    land(copies, end);
    settle(barrier, 1, 0);
  });
}

void Cluster::cp_async_bulk(unsigned target, const void* source, unsigned bytes, unsigned barrier) {
  if (!is_aligned(source, 16) || bytes % 16 != 0) fault("the source or size of a bulk copy is not a multiple of 16");
  std::memset(shared_bytes(target, bytes, 16), kPoison, bytes);
  transfers_.emplace_back([=, this] { st_async(target, source, bytes, barrier); });
}

void Cluster::cp_async_bulk_tensor(unsigned target, const void* map, int column, int row, unsigned barrier) {
  if (!is_aligned(map, 64)) fault("a tensor map is misaligned");
  MappedMatrix matrix{};
  std::memcpy(&matrix, map, sizeof matrix);
  const unsigned bytes = matrix.box_rows * kTileRowBytes;
  std::memset(shared_bytes(target, bytes, 1024), kPoison, bytes);
  transfers_.emplace_back([=, this] {
    std::vector<char> box(bytes);
    for (size_t at = 0; at < bytes; at += 2) {
      const size_t x = column + at % kTileRowBytes / 2;
      const size_t y = row + at / kTileRowBytes;
      if (x >= matrix.columns || y >= matrix.rows) continue;
      std::memcpy(&box[at ^ (at >> 3 & 0x70)], matrix.data + y * matrix.pitch_bytes + x * 2, 2);
    }
    st_async(target, box.data(), bytes, barrier);
  });
}

void Cluster::st_async(unsigned target, const void* source, unsigned bytes, unsigned barrier) {
  if (target / kBlockWindow != barrier / kBlockWindow) fault("a transfer's barrier is not in the block that it writes");
  std::memcpy(shared_bytes(target, bytes, 16), source, bytes);
  settle(barrier, 0, bytes);
}

void Cluster::mbarrier_init(unsigned barrier, int arrivals) {
  if (arrivals < 1 || arrivals > kLargestCount)
    fault("an mbarrier cannot count " + std::to_string(arrivals) + " arrivals");
  std::memset(shared_bytes(barrier, 8, 8), 0, 8);
  mbarriers_[barrier] = {arrivals, arrivals};
}

Cluster::Mbarrier& Cluster::mbarrier(unsigned address) {
  constexpr uint64_t kUntouched = 0;
  const auto found = mbarriers_.find(address);
  if (found == mbarriers_.end()) fault("an mbarrier is used before it is initialised");
  if (std::memcmp(shared_bytes(address, 8, 8), &kUntouched, 8) != 0) fault("an mbarrier has been overwritten");
  return found->second;
}

void Cluster::settle(unsigned barrier, int arrivals, int64_t bytes) {
  Mbarrier& state = mbarrier(barrier);
  state.missing -= arrivals;
  state.bytes_missing -= bytes;
  if (state.missing < 0 || std::abs(state.bytes_missing) > kLargestCount) fault("an mbarrier's count is out of range");
  if (state.missing > 0 || state.bytes_missing != 0) return;
  state.missing = state.arrivals;
  state.phase ^= 1;
  fibers_.wake(state.waiting);
}

void Cluster::mbarrier_wait(unsigned barrier, unsigned parity) {
  for (Mbarrier& state = mbarrier(barrier); state.phase == parity;) wait(state.waiting, "an mbarrier");
}

// With a base offset of 0 in its descriptor, a tile starts in the first row of the swizzle's eight.
unsigned Cluster::swizzled_tile(unsigned address, unsigned rows) {
  if (address % 1024 > kTileRowBytes - 32 || address % 16 != 0) fault("a wgmma operand does not start a swizzled tile");
  return static_cast<unsigned>(shared_bytes(address - address % 1024, rows * kTileRowBytes, 1024) - shared) +
         address % 1024;
}

void Cluster::wgmma(Operands operands, float* sums, int columns, unsigned a, unsigned b, bool accumulate) {
  thread_->products.items.push_back(
      {operands, sums, columns, swizzled_tile(a, 64), swizzled_tile(b, columns), accumulate});
}

void Cluster::wgmma(Operands operands, float* sums, int columns, const unsigned* a, unsigned b, bool accumulate) {
  std::array<RowBits, 2> rows{};
  join_warp(gather_rows, {{a[0], a[1], a[2], a[3]}, nullptr, &rows});
  thread_->products.items.push_back({operands, sums, columns, 0, swizzled_tile(b, columns), accumulate, rows});
}

void Cluster::wgmma_transposed(Operands operands, float* sums, const unsigned* a, unsigned b) {
  std::array<RowBits, 2> rows{};
  join_warp(gather_rows, {{a[0], a[1], a[2], a[3]}, nullptr, &rows});
  thread_->products.items.push_back({operands, sums, 64, 0, swizzled_tile(b, 16), true, rows, true});
}

void Cluster::wgmma_wait(int pending) {
  auto& products = thread_->products;
  for (const size_t end = products.end_leaving(pending); products.done < end; ++products.done) {
    products.items[products.done].run(shared, thread_->number);
  }
  sync_warp();
}

}  // namespace glowplug::emulator
