// Threads, and the instructions that make them wait for each other.
#include "emulator/cluster.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>

#include "emulator/crash_report.h"
#include "emulator/guarded_memory.h"

namespace glowplug::emulator {

void Cluster::run(Launch launch) {
  const CrashHandler handler(on_signal);
  std::vector<void*> arguments;
  for (std::vector<char>& argument : launch.arguments) arguments.push_back(argument.data());
  std::vector<char*> shared(launch.cluster);
  std::ranges::generate(shared, [&] { return allocate_guarded(launch.shared_bytes, 1024); });
  // Threads start from either end in turn, so that no kernel can lean on their order.
  static bool backwards = false;
  for (Index3 first; first.z < launch.grid.z; ++first.z) {
    for (first.y = 0; first.y < launch.grid.y; ++first.y) {
      for (first.x = 0; first.x < launch.grid.x; first.x += launch.cluster) {
        backwards = !backwards;
        Cluster(launch, first, shared).run_threads(arguments.data(), backwards);
      }
    }
  }
  for (char* memory : shared) free_guarded(memory, launch.shared_bytes);
}

Cluster::Cluster(const Launch& launch, Index3 first_block, const std::vector<char*>& shared)
    : launch_(launch),
      first_block_(first_block.x),
      blocks_(launch.cluster),
      previous_is_running_(launch.overlaps_previous && first_block.x == 0) {
  if (previous_is_running_) launch.open_activations(false);
  block_index = first_block;
  block_size = launch.block;
  grid_size = launch.grid;
  const unsigned count = block_size.x * block_size.y * block_size.z;
  threads_.reserve(blocks_.size() * count);
  for (int rank = 0; rank < std::ssize(blocks_); ++rank) {
    Block& block = blocks_[rank];
    block.shared = static_cast<char*>(std::memset(shared[rank], kPoison, launch.shared_bytes));
    block.warps.resize((count + kWarpSize - 1) / kWarpSize);
    for (unsigned i = 0; i < count; ++i, ++block.alive, ++alive_) {
      threads_.push_back(
          {{i % block_size.x, i / block_size.x % block_size.y, i / block_size.x / block_size.y}, rank, block.alive});
      ++block.warps[i / kWarpSize].alive;
    }
  }
}

void Cluster::run_threads(void* const* arguments, bool backwards) {
  const auto body = [&](int /*thread*/) {
    launch_.entry->run(this, arguments);
    end_thread();
  };
  fibers_.run(alive_, backwards, body, [&](int thread) { resume(thread); }, [&] { let_one_thing_happen(); });
  if (!transfers_.empty()) fault("the block ended with a transfer to its shared memory under way");
}

void Cluster::resume(int thread) {
  running_ = this;
  thread_ = &threads_[thread];
  thread_index = thread_->index;
  block_index.x = first_block_ + thread_->rank;
  shared = block().shared;
}

// Barriers count only the threads that have not ended.
void Cluster::end_thread() {
  if (thread_->products.done != thread_->products.items.size()) fault("the thread ended with a wgmma under way");
  warp().lanes[thread_->number % kWarpSize] = {};
  if (--warp().alive > 0 && warp().alive == std::ssize(warp().waiting)) run_warp_instruction();
  Barrier& whole = block().barriers[0];
  if (--block().alive == std::ssize(whole.waiting) && whole.threads == 0) fibers_.wake(whole.waiting);
  if (block().alive == 0 && launch_.overlaps_previous && !block().waited_for_previous) {
    fault("the block never waited for the previous kernel, so the next one could overtake that");
  }
  --alive_;
  if (thread_->cluster_phase > cluster_phase_) --cluster_arrivals_;
  advance_cluster();
}

void Cluster::wait_for_previous_kernel() {
  if (previous_is_running_) wait(waiting_for_previous_, "the previous kernel");
  block().waited_for_previous = true;
}

// When every thread waits: a transfer lands, or else the previous kernel ends.
void Cluster::let_one_thing_happen() {
  if (transfers_.empty() && !waiting_for_previous_.empty()) {
    previous_is_running_ = false;
    launch_.open_activations(true);
    return fibers_.wake(waiting_for_previous_);
  }
  if (transfers_.empty()) {
    std::string waits;
    const char* last = nullptr;
    for (const Thread& thread : threads_) {
      if (thread.waits_for != nullptr && (thread.waits_for != last || thread.number % kWarpSize == 0)) {
        waits += "\n  block " + std::to_string(thread.rank) + " of the cluster, from thread " +
                 std::to_string(thread.number) + ": " + thread.waits_for;
      }
      last = thread.waits_for;
    }
    fault("deadlock" + waits);
  }
  transfers_.front()();
  transfers_.pop_front();
}

void Cluster::wait(Fibers::WaitList& list, const char* what) {
  thread_->waits_for = what;
  fibers_.wait(list);
  thread_->waits_for = nullptr;
}

void Cluster::on_signal(int signal) {
  if (signal == SIGSEGV && running_->previous_is_running_)
    running_->fault("access to something other than weights before the wait for the previous kernel");
  if (signal == SIGFPE) running_->fault("integer division by zero");
  running_->fault(signal == SIGSEGV ? "access outside every allocation"
                                    : "misaligned access, or an index outside its array");
}

void Cluster::fault(const std::string& problem) const {
  crash(launch_.module,
        "block " + std::to_string(block_index.x) + ", thread " + std::to_string(thread_->number) + ": " + problem);
}

void Cluster::bar_sync(int barrier, int threads) {
  if (barrier < 0 || barrier >= std::ssize(block().barriers) || threads % kWarpSize != 0) {
    fault("bar.sync needs a barrier below 16, and whole warps");
  }
  Barrier& meeting = block().barriers[barrier];
  if (!meeting.waiting.empty() && meeting.threads != threads) fault("threads disagree on the size of a barrier");
  meeting.threads = threads;
  if (std::ssize(meeting.waiting) + 1 < (threads == 0 ? block().alive : threads))
    return wait(meeting.waiting, "bar.sync");
  fibers_.wake(meeting.waiting);
}

void Cluster::advance_cluster() {
  if (cluster_arrivals_ < alive_) return;
  cluster_arrivals_ = 0;
  ++cluster_phase_;
  fibers_.wake(waiting_for_cluster_);
}

void Cluster::cluster_arrive() {
  sync_warp();
  if (thread_->cluster_phase > cluster_phase_) fault("the thread arrived twice at the cluster's barrier");
  thread_->cluster_phase = cluster_phase_ + 1;
  ++cluster_arrivals_;
  advance_cluster();
}

void Cluster::cluster_wait() {
  if (thread_->cluster_phase == 0) fault("the thread waits at the cluster's barrier, but has not arrived");
  if (thread_->cluster_phase > cluster_phase_) wait(waiting_for_cluster_, "barrier.cluster.wait");
}

// The last thread to arrive does the work of all.
void Cluster::join_warp(WarpInstruction instruction, const Lane& lane) {
  Warp& own = warp();
  if (!own.waiting.empty() && own.instruction != instruction)
    fault("the threads of a warp are at different instructions");
  own.instruction = instruction;
  own.lanes[thread_->number % kWarpSize] = lane;
  if (std::ssize(own.waiting) + 1 < own.alive) return wait(own.waiting, "the rest of its warp");
  run_warp_instruction();
}

void Cluster::run_warp_instruction() {
  Warp& own = warp();
  if (own.alive < kWarpSize && own.instruction != shuffle_lanes) fault("an aligned instruction needs a whole warp");
  if (own.instruction != nullptr) own.instruction(own.lanes);
  fibers_.wake(own.waiting);
}

void Cluster::sync_warp() { join_warp(nullptr, {}); }

unsigned Cluster::shuffle(unsigned bits, int lane) {
  join_warp(shuffle_lanes, {{bits, static_cast<unsigned>(lane)}, nullptr, &bits});
  return bits;
}

void Cluster::ldmatrix_x4(unsigned* words, unsigned row_address, bool transposed) {
  join_warp(emulator::ldmatrix_x4(transposed), {{}, shared_bytes(row_address, 16, 16), words});
}

void Cluster::mma_m16n8(Operands operands, float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  join_warp(emulator::mma_m16n8(operands), {{a[0], a[1], a[2], a[3], b0, b1}, nullptr, sums});
}

unsigned long long Cluster::globaltimer() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace glowplug::emulator
