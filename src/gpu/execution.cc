#include "gpu/execution.h"

#include <algorithm>
#include <utility>

#include "ir/interpreter.h"

namespace glowplug::gpu {
namespace {

constexpr size_t kPlansKept = 64;

}  // namespace

Execution::Execution(const Card& card, std::shared_ptr<const Program> program)
    : card_(card),
      program_(std::move(program)),
      stream_(card.make_stream()),
      status_(card.allocate_mapped(sizeof(Status))),
      plans_(std::make_shared<PlanCache<Plan>>(kPlansKept)) {}

void Execution::run(const Call& call) {
  const Card::Scope scope(card_);
  const std::shared_ptr<PlanCache<Plan>> plans = plans_;  // making a plan may replace the cache
  const std::shared_ptr<Plan> plan =
      plans->get_or_create(call.symbols, [&] { return make_plan(*program_, call.symbols); });
  const ArenaLayout& layout = plan->layout();
  CUstream stream = stream_.get();
  status() = {};
  if (program_->serial)
    check(driver().cuMemsetD8Async(address_of(arena_.get()), 0xff, arena_bytes_, stream), "filling the arena");
  for (size_t port = 0; port < call.inputs.size(); ++port) {
    copy_async(arena_.get() + layout.inputs[port], call.inputs[port].data(), call.inputs[port].bytes(), stream);
  }
  plan->launch(card_, stream);
  for (size_t port = 0; port < call.outputs.size(); ++port) {
    copy_async(call.outputs[port].data(), arena_.get() + layout.outputs[port], call.outputs[port].bytes(), stream);
  }
  wait();
  raise_failure(call.symbols);
}

void Execution::reserve(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) return;
  // Plans hold addresses, so they go with the arena. The slack keeps slowly growing sizes from doing this each call.
  const size_t wanted = arena_ ? bytes + bytes / 4 : bytes;
  plans_ = arena_ ? std::make_shared<PlanCache<Plan>>(kPlansKept) : plans_;
  arena_.reset();
  arena_ = card_.allocate(wanted);
  arena_bytes_ = wanted;
  check(driver().cuMemsetD8Async(address_of(arena_.get()), 0, wanted, stream_.get()), "clearing the arena");
}

Plan Execution::make_plan(const Program& program, std::span<const int64_t> symbols, uint64_t* start_times) {
  ArenaLayout layout = ArenaLayout::of(program, symbols);
  reserve(layout.bytes);
  return {program, symbols, std::move(layout), arena_.get(), {&status(), start_times}};
}

void Execution::wait() const { check(driver().cuStreamSynchronize(stream_.get()), "running kernels"); }

void Execution::raise_failure(std::span<const int64_t> symbols) {
  const Status& reported = status();
  const std::vector<ir::Region>& regions = program_->schedule->regions;
  // An overflow comes first, as it can be what made an index bad.
  if (reported.overflow_kernel != 0) throw Overflow{regions[reported.overflow_kernel - 1].origins};
  if (reported.bad_index_kernel == 0) return;
  const ir::Step& step = regions[reported.bad_index_kernel - 1].steps[reported.lookup / kLookupsInStep];
  ir::fail_index_out_of_range(*step.node, reported.index,
                              step.lookups[reported.lookup % kLookupsInStep].extent.evaluate(symbols));
}

double Execution::time(const Program& program, std::span<const int64_t> symbols, double budget_microseconds) {
  constexpr int kReplays = 10;
  constexpr size_t kFewestSamples = 3;
  constexpr size_t kMostSamples = 101;
  const Card::Scope scope(card_);
  Plan plan = make_plan(program, symbols);
  plan.capture(card_, stream_.get());
  const Owned<CUevent> start = card_.make_event();
  const Owned<CUevent> end = card_.make_event();
  std::vector<double> samples;
  for (double spent = 0;
       samples.size() < kFewestSamples || (spent < budget_microseconds && samples.size() < kMostSamples);) {
    plan.launch(card_, stream_.get());
    check(driver().cuEventRecord(start.get(), stream_.get()), "timing");
    for (int i = 0; i < kReplays; ++i) plan.launch(card_, stream_.get());
    check(driver().cuEventRecord(end.get(), stream_.get()), "timing");
    wait();
    float milliseconds = 0;
    check(driver().event_elapsed_time(&milliseconds, start.get(), end.get()), "timing");
    spent += milliseconds * 1e3;
    samples.push_back(milliseconds * 1e3 / kReplays);
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::vector<double> Execution::time_kernels(std::span<const int64_t> symbols, double total_microseconds) {
  constexpr int kRuns = 20;
  const Card::Scope scope(card_);
  std::vector<uint64_t> starts(program_->kernels.size());
  const size_t bytes = starts.size() * sizeof(uint64_t);
  const Owned<char*> on_device = card_.allocate(bytes);
  card_.copy(on_device.get(), starts.data(), bytes);
  Plan plan = make_plan(*program_, symbols, reinterpret_cast<uint64_t*>(on_device.get()));
  plan.capture(card_, stream_.get());

  std::vector<double> times(starts.size());
  for (int run = 0; run < kRuns; ++run) {
    plan.launch(card_, stream_.get());
    plan.launch(card_, stream_.get());
    copy_async(starts.data(), on_device.get(), bytes, stream_.get());
    wait();
    double left = total_microseconds;
    std::optional<size_t> previous;
    for (size_t i = 0; i < starts.size(); ++i) {
      if (starts[i] == 0) continue;  // it had nothing to do
      if (previous) {
        const double step = static_cast<double>(starts[i] - starts[*previous]) / 1e3;
        times[*previous] += step / kRuns;
        left -= step;
      }
      previous = i;
    }
    if (previous) times[*previous] += std::max(left, 0.0) / kRuns;
  }
  return times;
}

}  // namespace glowplug::gpu
