// Prints the fp32 GFLOP/s of vector multiply-adds, and the GB/s of reading memory, on the given number of threads.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace {

using Vector [[gnu::vector_size(__BIGGEST_ALIGNMENT__)]] = float;

constexpr size_t kSums = 12;  // enough to hide an instruction's latency
constexpr size_t kSteps = 4'000'000;
constexpr size_t kBytes = size_t{1} << 30;
constexpr size_t kStreams = 4;  // several keep more lines under way than one does

void multiply() {
  Vector sums[kSums]{};
  Vector factor{};
  asm volatile("" : "+v"(factor));
  for (size_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll kSums
    for (Vector& place : sums) {
      Vector sum = place * factor + factor;
      asm volatile("" : "+v"(sum));
      place = sum;
    }
  }
}

void read(const Vector* first, size_t count) {
  Vector sums[kStreams]{};
  for (size_t at = 0; at < count / kStreams; ++at) {
    for (size_t stream = 0; stream < kStreams; ++stream) sums[stream] += first[stream * (count / kStreams) + at];
  }
  for (const Vector sum : sums) asm volatile("" : : "v"(sum));
}

template <class Work>
double best_seconds(int threads, const Work& work) {
  std::array<double, 100> times{};  // a shared machine has slow spells, which would understate the peak
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> team;
    for (int thread = 0; thread < threads; ++thread) team.emplace_back(work, thread);
    team.clear();
    time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  return std::ranges::min(times);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const int threads = std::stoi(arguments[1]);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, kBytes, MADV_HUGEPAGE);
  std::memset(memory, 0, kBytes);
  const size_t share = kBytes / sizeof(Vector) / threads;
  const double flops = 2.0 * threads * kSteps * kSums * sizeof(Vector) / sizeof(float);
  std::printf("%f %f\n", flops / best_seconds(threads, [](int) { multiply(); }) / 1e9,
              kBytes / 1e9 / best_seconds(threads, [&](int thread) {
                read(static_cast<const Vector*>(memory) + thread * share, share);
              }));
}
