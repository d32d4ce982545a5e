#include "cli/commands.h"
#include "cli/text.h"
#include "core/error.h"
#include "cpu/provider.h"
#include "gpu/provider.h"

namespace glowplug::cli {
namespace {

Row cpu_row() {
  const cpu::Report report = cpu::report();
  return {"CPU", fmt::format("{}, {} cores, {}", report.processor, report.cores, report.instruction_set)};
}

void print_machine(const gpu::Report& report) {
  constexpr double kGibibyte = 1 << 30;
  std::vector<Row> rows;
  for (const gpu::Report::Card& card : report.cards) {
    rows.push_back(
        {fmt::format("GPU {}", rows.size()),
         fmt::format("{}, {}, {:.1f} GiB", card.name, card.arch, static_cast<double>(card.memory_bytes) / kGibibyte)});
  }
  if (rows.empty()) rows.push_back({"GPU", "none found"});
  rows.push_back({"Driver", report.driver_version.empty() ? "not found" : "for CUDA " + report.driver_version});
  rows.push_back({"NVRTC", report.nvrtc_version.empty() ? "not found" : report.nvrtc_version});
  rows.push_back(cpu_row());
  print_table(rows, "ll");
}

}  // namespace

void doctor(const Options& options) {
  if (options.device == Device::kCpu) {
    print_table({cpu_row()}, "ll");
    return;
  }
  const gpu::Report report = gpu::report();
  print_machine(report);
  if (report.problems.empty()) {
    fmt::print("\nModels will run on the GPU.\n");
    return;
  }
  fmt::print("\nModels will run on the CPU. To use a GPU:\n");
  for (const std::string& problem : report.problems) fmt::print("- {}\n", problem);
  if (options.device == Device::kGpu) fail(ErrorKind::kDevice, "the GPU cannot be used: {}", report.problems.front());
}

}  // namespace glowplug::cli
