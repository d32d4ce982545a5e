#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <numeric>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/text.h"
#include "cli/timed_calls.h"

namespace glowplug::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Percentile {
  const char* name;
  double fraction;
};
constexpr std::array<Percentile, 7> kPercentiles{
    {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p95", 0.95}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1}}};

struct Measurements {
  double load_ms = 0;
  double first_call_ms = 0;
  std::vector<double> calls_ms;  // sorted
  double calls_per_second = 0;
  double host_mib = 0;
  double device_mib = 0;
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

// getrusage would count the program that started this one too.
double peak_host_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

// As onnxruntime_perf_test does, this takes the model's test data if nothing else is asked for.
Feeds choose_feeds(const Session& session, const ModelRequest& request, const BenchSettings& settings) {
  const InputSources& asked = request.inputs;
  const std::filesystem::path folder = request.model.parent_path() / "test_data_set_0";
  const bool takes_test_data = !settings.ignores_test_data && asked.assignments.empty() && asked.files.empty() &&
                               asked.shapes.empty() && asked.axis_sizes.empty() && is_directory(folder);
  return takes_test_data ? read_values(folder, "input", session.inputs()) : complete_feeds(session.inputs(), asked);
}

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }
double billions_per_second(double amount, const KernelTiming& timing) {
  return ratio(amount, timing.microseconds) / 1e3;
}

double roofline_share(const KernelTiming& timing) { return ratio(timing.roofline_microseconds, timing.microseconds); }

Json kernel_json(const KernelTiming& timing, double total_microseconds) {
  Json json = to_json(timing.kernel);
  json["microseconds"] = timing.microseconds;
  json["share"] = ratio(timing.microseconds, total_microseconds);
  json["gflop_per_s"] = billions_per_second(timing.flops, timing);
  json["gb_per_s"] = billions_per_second(timing.bytes, timing);
  if (timing.roofline_microseconds > 0) json["roofline_share"] = roofline_share(timing);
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
  report["calls_per_second"] = measured.calls_per_second;
  report["host_mib"] = measured.host_mib;
  report["device_mib"] = measured.device_mib;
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
  rows.push_back({"throughput", fmt::format("{:.1f} calls/s", measured.calls_per_second)});
  rows.push_back(
      {"memory", fmt::format("{:.1f} MiB on the host, {:.1f} MiB on the GPU", measured.host_mib, measured.device_mib)});
  rows.push_back({"engine", fmt::format("{:.4f} ms in {} kernels, with the data on the device", measured.engine_ms,
                                        measured.kernels.size())});
  print_table(rows, "ll");
}

void print_kernels(const Measurements& measured) {
  const double total = measured.kernels_microseconds();
  std::vector<Row> rows{{"#", "us", "share", "GFLOP/s", "GB/s", "roofline", "kernel", "tactic", "nodes"}};
  for (const KernelTiming& timing : measured.kernels) {
    rows.push_back({fmt::to_string(rows.size()), fmt::format("{:.2f}", timing.microseconds),
                    fmt::format("{:.1f}%", 100 * ratio(timing.microseconds, total)),
                    fmt::format("{:.0f}", billions_per_second(timing.flops, timing)),
                    fmt::format("{:.0f}", billions_per_second(timing.bytes, timing)),
                    timing.roofline_microseconds > 0 ? fmt::format("{:.0f}%", 100 * roofline_share(timing)) : "-",
                    timing.kernel.summary, timing.kernel.tactic, describe(timing.kernel.origins)});
  }
  rows.push_back({"all", fmt::format("{:.2f}", total)});
  fmt::print("\n");
  print_table(rows, "rrrrrrlll");
}

}  // namespace

void bench(const ModelRequest& request, const BenchSettings& settings) {
  Measurements measured;
  const Clock::time_point start = Clock::now();
  const Session session = Session::from_file(request.model, request.options);
  measured.load_ms = milliseconds_since(start);

  const Feeds feeds = choose_feeds(session, request, settings);
  const Clock::time_point first_call = Clock::now();
  session.run(feeds);
  measured.first_call_ms = milliseconds_since(first_call);
  TimedCalls timed = time_calls(session, feeds, settings, request.options.device_id);
  measured.calls_ms = std::move(timed.milliseconds);
  measured.calls_per_second = timed.per_second;
  measured.host_mib = peak_host_mib();
  measured.device_mib = static_cast<double>(session.counters().device_bytes) / (1 << 20);
  for (const EngineTiming& engine : session.profile(feeds)) {
    measured.engine_ms += engine.microseconds / 1e3;
    measured.kernels.append_range(engine.kernels);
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
