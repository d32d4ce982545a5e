#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <numeric>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Percentile {
  const char* name;
  double fraction;
};
constexpr std::array<Percentile, 6> kPercentiles{
    {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p95", 0.95}, {"p99", 0.99}, {"max", 1}}};

struct Measurements {
  double load_ms = 0;
  double first_call_ms = 0;
  std::vector<double> calls_ms;  // sorted
  double engine_ms = 0;
  std::vector<KernelTiming> kernels;

  double mean_ms() const {
    return std::reduce(calls_ms.begin(), calls_ms.end()) / static_cast<double>(calls_ms.size());
  }
  // By nearest rank, so it is the time of a real call.
  double percentile_ms(double fraction) const {
    const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(calls_ms.size())));
    return calls_ms[std::max<size_t>(rank, 1) - 1];
  }
  double kernels_microseconds() const {
    return std::transform_reduce(kernels.begin(), kernels.end(), 0.0, std::plus(),
                                 [](const KernelTiming& timing) { return timing.microseconds; });
  }
};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double time_call(const Session& session, const Feeds& feeds) {
  const Clock::time_point start = Clock::now();
  session.run(feeds);
  return milliseconds_since(start);
}

std::vector<double> time_steady_calls(const Session& session, const Feeds& feeds, const BenchSettings& settings) {
  for (int i = 0; i < settings.warmup; ++i) session.run(feeds);
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  do {
    times.push_back(time_call(session, feeds));
  } while (settings.runs > 0 ? times.size() < settings.runs : milliseconds_since(start) < settings.seconds * 1e3);
  std::ranges::sort(times);
  return times;
}

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }
double billions_per_second(double amount, const KernelTiming& timing) {
  return ratio(amount, timing.microseconds) / 1e3;
}

Json kernel_json(const KernelTiming& timing, double total_microseconds) {
  Json json = to_json(timing.kernel);
  json["microseconds"] = timing.microseconds;
  json["share"] = ratio(timing.microseconds, total_microseconds);
  json["gflop_per_s"] = billions_per_second(timing.flops, timing);
  json["gb_per_s"] = billions_per_second(timing.bytes, timing);
  return json;
}

// Engines report durations and not starts, so the kernels are laid end to end.
void write_trace(const std::filesystem::path& path, const Measurements& measured) {
  Json events = Json::array();
  const double total = measured.kernels_microseconds();
  double start = 0;
  for (const KernelTiming& timing : measured.kernels) {
    events.push_back({{"name", timing.kernel.summary},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", start},
                      {"dur", timing.microseconds},
                      {"args", kernel_json(timing, total)}});
    start += timing.microseconds;
  }
  write_file(path, {to_text({{"traceEvents", events}, {"displayTimeUnit", "ns"}})});
}

void print_json(Json report, const Measurements& measured, bool with_kernels) {
  report["load_ms"] = measured.load_ms;
  report["first_call_ms"] = measured.first_call_ms;
  report["calls"] = measured.calls_ms.size();
  report["latency_ms"]["mean"] = measured.mean_ms();
  for (const auto& [name, fraction] : kPercentiles) report["latency_ms"][name] = measured.percentile_ms(fraction);
  report["engine_ms"] = measured.engine_ms;
  if (with_kernels) {
    const double total = measured.kernels_microseconds();
    report["kernels"] = Json::array();
    for (const KernelTiming& timing : measured.kernels) report["kernels"].push_back(kernel_json(timing, total));
  }
  fmt::print("{}", to_text(report));
}

void print_summary(std::vector<Row> rows, const Measurements& measured) {
  std::string latency = fmt::format("mean {:.3f}", measured.mean_ms());
  for (const auto& [name, fraction] : kPercentiles) {
    latency += fmt::format("  {} {:.3f}", name, measured.percentile_ms(fraction));
  }
  rows.push_back({"load", fmt::format("{:.1f} ms", measured.load_ms)});
  rows.push_back({"first call", fmt::format("{:.1f} ms", measured.first_call_ms)});
  rows.push_back({"latency", fmt::format("{} ms, over {} calls", latency, measured.calls_ms.size())});
  rows.push_back({"engine", fmt::format("{:.4f} ms in {} kernels, with the data on the device", measured.engine_ms,
                                        measured.kernels.size())});
  print_table(rows, "ll");
}

void print_kernels(const Measurements& measured) {
  const double total = measured.kernels_microseconds();
  std::vector<Row> rows{{"#", "us", "share", "GFLOP/s", "GB/s", "kernel", "tactic", "nodes"}};
  for (const KernelTiming& timing : measured.kernels) {
    rows.push_back({fmt::to_string(rows.size()), fmt::format("{:.2f}", timing.microseconds),
                    fmt::format("{:.1f}%", 100 * ratio(timing.microseconds, total)),
                    fmt::format("{:.0f}", billions_per_second(timing.flops, timing)),
                    fmt::format("{:.0f}", billions_per_second(timing.bytes, timing)), timing.kernel.summary,
                    timing.kernel.tactic, describe(timing.kernel.origins)});
  }
  rows.push_back({"all", fmt::format("{:.2f}", total)});
  fmt::print("\n");
  print_table(rows, "rrrrrlll");
}

}  // namespace

void bench(const ModelRequest& request, const BenchSettings& settings) {
  Measurements measured;
  const Clock::time_point start = Clock::now();
  const Session session = Session::from_file(request.model, request.options);
  measured.load_ms = milliseconds_since(start);

  const Feeds feeds = complete_feeds(session.inputs(), request.inputs);
  measured.first_call_ms = time_call(session, feeds);
  measured.calls_ms = time_steady_calls(session, feeds, settings);
  for (const EngineTiming& engine : session.profile(feeds)) {
    measured.engine_ms += engine.microseconds / 1e3;
    measured.kernels.insert(measured.kernels.end(), engine.kernels.begin(), engine.kernels.end());
  }

  if (settings.json) {
    print_json(call_json(session, feeds), measured, settings.profile);
  } else {
    print_summary(call_rows(session, feeds), measured);
    if (settings.profile) print_kernels(measured);
  }
  if (!settings.trace.empty()) write_trace(settings.trace, measured);
}

}  // namespace glowplug::cli
