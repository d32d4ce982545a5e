#include "cli/timed_calls.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "session/foreign_tensors.h"

namespace glowplug::cli {
namespace {

using ModelCall = std::function<void()>;

ModelCall call_on_device(const Session& session, Feeds feeds, int device_id) {
  for (auto& [name, datum] : feeds) {
    auto* tensor = std::get_if<Tensor>(&datum);
    if (tensor == nullptr || tensor->dtype() == DType::kString) continue;
    const Tensor on_card = allocate_on_card(device_id, tensor->dtype(), tensor->extents());
    copy_with_card(device_id, on_card.data(), tensor->data(), tensor->bytes());
    *tensor = on_card;
  }
  std::vector<Destination> destinations;
  for (const PortInfo& output : session.outputs()) {
    const bool can_stay = output.type.starts_with("tensor(") && output.dtype != DType::kString;
    destinations.push_back({output.name, can_stay ? Memory::kDevice : Memory::kHost});
  }
  return [&session, feeds = std::move(feeds), destinations] { session.run_to(feeds, destinations); };
}

// Goes on until both the calls and the seconds are reached.
TimedCalls repeat(const ModelCall& call, int threads, int64_t least_calls, double least_seconds) {
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  std::atomic<int64_t> begun = 0;
  const auto take_calls = [&] {
    std::vector<double> times;
    while (begun++ < least_calls || seconds() < least_seconds) {
      const double before = seconds();
      call();
      times.push_back((seconds() - before) * 1e3);
    }
    return times;
  };
  std::vector<std::future<std::vector<double>>> others(threads - 1);
  for (auto& other : others) other = std::async(std::launch::async, take_calls);
  TimedCalls timed{take_calls()};
  for (auto& other : others) timed.milliseconds.append_range(other.get());
  timed.per_second = static_cast<double>(timed.milliseconds.size()) / seconds();
  std::ranges::sort(timed.milliseconds);
  return timed;
}

}  // namespace

TimedCalls time_calls(const Session& session, const Feeds& feeds, const BenchSettings& settings, int device_id) {
  const bool stays_on_device = settings.no_transfers && session.device() == Device::kGpu;
  const ModelCall call = stays_on_device ? call_on_device(session, feeds, device_id) : [&] { session.run(feeds); };
  session.warm_up(feeds);
  repeat(call, settings.concurrency, int64_t{settings.warmup} * settings.concurrency, settings.warmup_ms / 1e3);
  return repeat(call, settings.concurrency, settings.least_calls, settings.least_seconds);
}

}  // namespace glowplug::cli
