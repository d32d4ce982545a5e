#include "cpu/task.h"

#include <chrono>

#include "core/tensor.h"

namespace glowplug::cpu {

void run_timed(const Task& task, const Context& context, std::span<double> microseconds, size_t region) {
  using Clock = std::chrono::steady_clock;
  if (microseconds.empty()) return task.run(context);
  const Clock::time_point start = Clock::now();
  task.run(context);
  microseconds[region] += std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

void run_once(const PlanTask& plan, std::span<const int64_t> symbols, std::vector<std::byte*> buffers,
              ThreadPool* pool) {
  const int threads = pool != nullptr ? pool->threads() : 1;
  Planner planner(symbols, threads, static_cast<int>(buffers.size()));
  const std::unique_ptr<Task> task = plan(planner);
  const Tensor scratch(DType::kUint8, {planner.shared_bytes() + threads * planner.worker_bytes()});
  buffers.push_back(static_cast<std::byte*>(scratch.data()));
  task->run({buffers.data(), buffers.back() + planner.shared_bytes(), planner.worker_bytes(), pool});
}

}  // namespace glowplug::cpu
