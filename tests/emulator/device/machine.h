// What an emulated kernel asks of the emulator. Every kernel compiles this file, so it includes nothing.
#pragma once

namespace glowplug::emulator {

struct Index3 {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

// With kInt8, the sums are int32s in the place of floats.
enum class Operands : unsigned char { kHalf, kBfloat, kTf32, kInt8, kE4m3, kE5m2 };

// What a tensor map holds. Elements have two bytes, and a box is 64 of them wide.
struct MappedMatrix {
  const char* data;
  unsigned long columns;
  unsigned long rows;
  unsigned long pitch_bytes;
  unsigned box_rows;
};

// The methods act for the thread that is running. Each follows the PTX instruction that it is named after.
class Machine {
 public:
  Index3 thread_index;
  Index3 block_index;
  Index3 block_size;
  Index3 grid_size;
  char* shared = nullptr;

  virtual unsigned shared_address(const void* pointer) = 0;
  virtual void wait_for_previous_kernel() = 0;
  virtual unsigned long long globaltimer() = 0;
  virtual float from_half(unsigned short bits) = 0;
  virtual unsigned short to_half(float value) = 0;

  virtual void bar_sync(int barrier, int threads) = 0;  // 0 threads stands for all that are left
  virtual void cluster_arrive() = 0;
  virtual void cluster_wait() = 0;

  virtual void sync_warp() = 0;
  virtual unsigned shuffle(unsigned bits, int lane) = 0;
  virtual void ldmatrix_x4(unsigned* words, unsigned row_address, bool transposed) = 0;
  virtual void mma_m16n8(Operands operands, float* sums, const unsigned* a, unsigned b0, unsigned b1) = 0;

  virtual void wgmma(Operands operands, float* sums, int columns, unsigned a, unsigned b, bool accumulate) = 0;
  virtual void wgmma(Operands operands, float* sums, int columns, const unsigned* a, unsigned b, bool accumulate) = 0;
  virtual void wgmma_transposed(Operands operands, float* sums, const unsigned* a, unsigned b) = 0;
  virtual void wgmma_commit() = 0;
  virtual void wgmma_wait(int pending) = 0;

  virtual void cp_async(unsigned target, const void* source, int bytes, bool valid) = 0;
  virtual void cp_async_commit() = 0;
  virtual void cp_async_wait(int pending) = 0;
  virtual void cp_async_arrive(unsigned barrier) = 0;
  virtual void cp_async_bulk(unsigned target, const void* source, unsigned bytes, unsigned barrier) = 0;
  virtual void cp_async_bulk_tensor(unsigned target, const void* map, int column, int row, unsigned barrier) = 0;
  virtual void st_async(unsigned target, const void* source, unsigned bytes, unsigned barrier) = 0;
  virtual unsigned mapa(unsigned address, unsigned rank) = 0;

  virtual void mbarrier_init(unsigned barrier, int arrivals) = 0;
  virtual void mbarrier_arrive(unsigned barrier, unsigned expected_bytes) = 0;
  virtual void mbarrier_wait(unsigned barrier, unsigned parity) = 0;

 protected:
  ~Machine() = default;
};

// What a compiled module exports for its kernel, under the kernel's name followed by "_entry".
struct Entry {
  void (*run)(Machine* machine, void* const* arguments);
  const unsigned long* argument_sizes;  // ends with 0
};

}  // namespace glowplug::emulator
