#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "emulator/fibers.h"
#include "emulator/tensor_cores.h"

namespace glowplug::emulator {

struct Launch {
  std::string module;  // the path of its shared object
  const Entry* entry = nullptr;
  Index3 grid;
  Index3 block;
  unsigned cluster = 1;  // blocks, along x
  unsigned shared_bytes = 0;
  bool overlaps_previous = false;
  void (*open_activations)(bool open) = nullptr;
  std::vector<std::vector<char>> arguments;
};

// Runs a launch's clusters one after another, and aborts on what would fault, hang or be undefined on a card.
// Whatever is asynchronous ends as late as it may, and its target is poisoned until then.
class Cluster final : Machine {
 public:
  static void run(Launch launch);

 private:
  // Work that a thread has issued, in committed groups.
  template <class Item>
  struct Pipeline {
    std::vector<Item> items;
    std::vector<size_t> group_ends;
    size_t done = 0;

    void commit() { group_ends.push_back(items.size()); }
    size_t end_leaving(size_t groups) const {
      return group_ends.size() > groups ? group_ends[group_ends.size() - 1 - groups] : 0;
    }
  };
  struct Copy {
    char* target;
    const void* source;  // null for zeros
    int bytes;
  };
  struct Thread {
    Index3 index;
    int rank = 0;  // of its block
    int number = 0;
    int cluster_phase = 0;
    const char* waits_for = nullptr;
    Pipeline<Copy> copies;
    Pipeline<WarpgroupProduct> products;
  };
  struct Warp {
    int alive = 0;
    WarpInstruction instruction = nullptr;
    Lanes lanes;
    Fibers::WaitList waiting;
  };
  struct Barrier {
    int threads = 0;
    Fibers::WaitList waiting;
  };
  struct Mbarrier {
    int arrivals = 0;
    int missing = 0;
    int64_t bytes_missing = 0;
    unsigned phase = 0;
    Fibers::WaitList waiting;
  };
  struct Block {
    char* shared = nullptr;
    int alive = 0;
    bool waited_for_previous = false;
    std::vector<Warp> warps;
    std::array<Barrier, 16> barriers;
  };

  Cluster(const Launch& launch, Index3 first_block, const std::vector<char*>& shared);
  void run_threads(void* const* arguments, bool backwards);
  void resume(int thread);
  void end_thread();
  void let_one_thing_happen();
  void wait(Fibers::WaitList& list, const char* what);
  static void on_signal(int signal);
  [[noreturn]] void fault(const std::string& problem) const;
  Block& block() { return blocks_[thread_->rank]; }
  Warp& warp() { return block().warps[thread_->number / kWarpSize]; }
  void join_warp(WarpInstruction instruction, const Lane& lane);
  void run_warp_instruction();
  void advance_cluster();
  char* shared_bytes(unsigned address, unsigned bytes, unsigned alignment);
  unsigned swizzled_tile(unsigned address, unsigned rows);
  Mbarrier& mbarrier(unsigned address);
  void settle(unsigned barrier, int arrivals, int64_t bytes);
  static void land(Pipeline<Copy>& copies, size_t end);

  unsigned shared_address(const void* pointer) override;
  void wait_for_previous_kernel() override;
  unsigned long long globaltimer() override;
  float from_half(unsigned short bits) override { return half_to_float(bits); }
  unsigned short to_half(float value) override { return float_to_half(value); }
  void bar_sync(int barrier, int threads) override;
  void cluster_arrive() override;
  void cluster_wait() override;
  void sync_warp() override;
  unsigned shuffle(unsigned bits, int lane) override;
  void ldmatrix_x4(unsigned* words, unsigned row_address, bool transposed) override;
  void mma_m16n8(Operands operands, float* sums, const unsigned* a, unsigned b0, unsigned b1) override;
  void wgmma(Operands operands, float* sums, int columns, unsigned a, unsigned b, bool accumulate) override;
  void wgmma(Operands operands, float* sums, int columns, const unsigned* a, unsigned b, bool accumulate) override;
  void wgmma_transposed(Operands operands, float* sums, const unsigned* a, unsigned b) override;
  void wgmma_commit() override { thread_->products.commit(); }
  void wgmma_wait(int pending) override;
  void cp_async(unsigned target, const void* source, int bytes, bool valid) override;
  void cp_async_commit() override { thread_->copies.commit(); }
  void cp_async_wait(int pending) override { land(thread_->copies, thread_->copies.end_leaving(pending)); }
  void cp_async_arrive(unsigned barrier) override;
  void cp_async_bulk(unsigned target, const void* source, unsigned bytes, unsigned barrier) override;
  void cp_async_bulk_tensor(unsigned target, const void* map, int column, int row, unsigned barrier) override;
  void st_async(unsigned target, const void* source, unsigned bytes, unsigned barrier) override;
  unsigned mapa(unsigned address, unsigned rank) override;
  void mbarrier_init(unsigned barrier, int arrivals) override;
  void mbarrier_arrive(unsigned barrier, unsigned expected_bytes) override {
    settle(barrier, 1, -int64_t{expected_bytes});
  }
  void mbarrier_wait(unsigned barrier, unsigned parity) override;

  static inline Fibers fibers_;  // keeps its stacks from launch to launch
  static inline const Cluster* running_ = nullptr;
  const Launch& launch_;
  unsigned first_block_;
  std::vector<Block> blocks_;
  std::vector<Thread> threads_;
  Thread* thread_ = nullptr;
  std::map<unsigned, Mbarrier> mbarriers_;
  std::deque<std::function<void()>> transfers_;
  int cluster_phase_ = 0;
  int cluster_arrivals_ = 0;
  int alive_ = 0;
  Fibers::WaitList waiting_for_cluster_;
  bool previous_is_running_;
  Fibers::WaitList waiting_for_previous_;
};

}  // namespace glowplug::emulator
