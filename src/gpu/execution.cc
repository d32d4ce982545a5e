#include "gpu/execution.h"

#include <algorithm>
#include <utility>

#include "ir/interpreter.h"

namespace glowplug::gpu {
namespace {

constexpr size_t kPlansKept = 64;

bool wants_more(size_t samples, double spent, double budget) {
  constexpr size_t kFewestSamples = 3;
  constexpr size_t kMostSamples = 101;
  return samples < kFewestSamples || (spent < budget && samples < kMostSamples);
}

}  // namespace

Execution::Execution(const Card& card, std::shared_ptr<const Program> program)
    : card_(card),
      program_(std::move(program)),
      stream_(card.make_stream()),
      status_(card.allocate_mapped(sizeof(Status))),
      plans_(kPlansKept) {}

void Execution::prepare(std::span<const int64_t> symbols) {
  const Card::Scope scope(card_);
  plan_for(symbols);
  wait();
}

void Execution::run(const Call& call) {
  const Card::Scope scope(card_);
  Plan& plan = plan_for(call.symbols);
  const ArenaLayout& layout = plan.layout();
  CUstream stream = stream_.get();
  status() = {};
  if (program_->serial)
    check(driver().cuMemsetD8Async(address_of(arena_.get()), 0xff, arena_bytes_, stream), "filling the arena");
  for (size_t port = 0; port < call.inputs.size(); ++port) {
    copy_async(arena_.get() + layout.inputs[port], call.inputs[port].data(), call.inputs[port].bytes(), stream);
  }
  plan.launch(card_, stream);
  for (size_t port = 0; port < call.outputs.size(); ++port) {
    copy_async(call.outputs[port].data(), arena_.get() + layout.outputs[port], call.outputs[port].bytes(), stream);
  }
  wait();
  raise_failure(call.symbols);
}

// Plans hold addresses. Those of an earlier arena are replaced as they come up: freeing all would stall one call.
Plan& Execution::plan_for(std::span<const int64_t> symbols) {
  std::optional<Plan>& plan = *plans_.get_or_create(symbols, [] { return std::optional<Plan>(); });
  if (plan && plan->arena() == arena_.get() && plan->layout().bytes <= arena_bytes_) return *plan;
  return plan.emplace(make_plan(*program_, symbols));
}

void Execution::reserve(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) return;
  // The slack keeps slowly growing sizes from doing this in each call.
  const size_t wanted = arena_ ? bytes + bytes / 4 : bytes;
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

// One replay more comes first, so that the card is busy while the timed ones are queued.
double Execution::time_replays(Plan& plan, int replays) const {
  const Owned<CUevent> start = card_.make_event();
  const Owned<CUevent> end = card_.make_event();
  plan.launch(card_, stream_.get());
  check(driver().cuEventRecord(start.get(), stream_.get()), "timing");
  for (int i = 0; i < replays; ++i) plan.launch(card_, stream_.get());
  check(driver().cuEventRecord(end.get(), stream_.get()), "timing");
  wait();
  float milliseconds = 0;
  check(driver().event_elapsed_time(&milliseconds, start.get(), end.get()), "timing");
  return milliseconds * 1e3;
}

double Execution::time(const Program& program, std::span<const int64_t> symbols, double budget_microseconds) {
  constexpr int kReplays = 10;
  const Card::Scope scope(card_);
  Plan plan = make_plan(program, symbols);
  plan.capture(card_, stream_.get());
  std::vector<double> samples;
  for (double spent = 0; wants_more(samples.size(), spent, budget_microseconds);) {
    spent += samples.emplace_back(time_replays(plan, kReplays));
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2] / kReplays;
}

std::vector<double> Execution::time_kernels(const Program& program, std::span<const int64_t> symbols,
                                            double budget_microseconds) {
  const Card::Scope scope(card_);
  std::vector<uint64_t> starts(program.kernels.size());
  const size_t bytes = starts.size() * sizeof(uint64_t);
  const Owned<char*> on_device = card_.allocate(bytes);
  card_.copy(on_device.get(), starts.data(), bytes);
  Plan plan = make_plan(program, symbols, reinterpret_cast<uint64_t*>(on_device.get()));
  plan.capture(card_, stream_.get());
  time_replays(plan, 1);  // loads the kernels

  std::vector<double> times(starts.size());
  size_t runs = 0;
  for (double spent = 0; wants_more(runs, spent, budget_microseconds); ++runs) {
    double left = time_replays(plan, 1);
    spent += left;
    card_.copy(starts.data(), on_device.get(), bytes);
    std::optional<size_t> previous;
    for (size_t i = 0; i < starts.size(); ++i) {
      if (starts[i] == 0) continue;  // it had nothing to do
      if (previous) {
        const double step = static_cast<double>(static_cast<int64_t>(starts[i] - starts[*previous])) / 1e3;
        times[*previous] += step;
        left -= step;
      }
      previous = i;
    }
    if (previous) times[*previous] += left;
  }
  for (double& time : times) time /= static_cast<double>(runs);
  return times;
}

}  // namespace glowplug::gpu
