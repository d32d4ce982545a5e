#include <fmt/ranges.h>

#include <atomic>
#include <future>

#include "cli/feeds.h"
#include "cli/test/test.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

namespace fs = std::filesystem;

void check_data_set(const Session& session, const fs::path& folder, const Tolerance& tolerance) {
  const Feeds expected = read_values(folder, "output", session.outputs());
  if (expected.empty()) fail(ErrorKind::kInvalidArgument, "it has no output_0.pb");
  std::vector<std::string> names;
  for (const auto& [name, value] : expected) names.push_back(name);
  const std::vector<Datum> results = session.run(read_values(folder, "input", session.inputs()), names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto problem = mismatch(results[i], expected.at(names[i]), tolerance)) {
      fail(ErrorKind::kInvalidArgument, "output '{}': {}", names[i], *problem);
    }
  }
}

void check_data_sets(const Session& session, const std::vector<fs::path>& folders, const Tolerance& tolerance,
                     const TestSettings& settings) {
  const size_t runs = folders.size() * settings.repeats;
  std::atomic<size_t> next = 0;
  const auto take_runs = [&] {
    for (size_t run = next++; run < runs; run = next++) {
      const fs::path& folder = folders[run % folders.size()];
      try {
        check_data_set(session, folder, tolerance);
      } catch (const Error& error) {
        throw error.within(folder.filename().string());
      }
    }
  };
  std::vector<std::future<void>> threads(std::min<size_t>(settings.concurrent_runs, runs));
  for (auto& thread : threads) thread = std::async(std::launch::async, take_runs);
  for (auto& thread : threads) thread.get();
}

std::string nodes_on_the_cpu(const Session& session, const fs::path& folder) {
  std::vector<std::string> nodes;
  for (const auto& [node, device, reason] : session.explain(read_values(folder, "input", session.inputs())).nodes) {
    if (device == "cpu") nodes.push_back(fmt::format("{} ({})", node.describe(), reason));
  }
  return nodes.empty() ? "" : fmt::format("on the CPU: {}", fmt::join(nodes, ", "));
}

}  // namespace

Verdict check_case(const Case& test_case, const TestSettings& settings, const Options& options) {
  try {
    const Session session = Session::from_file(test_case.model, options);
    const std::vector<fs::path> folders = find_data_sets(test_case);
    if (folders.empty()) return {.message = "it has no folder of inputs and outputs"};
    if (!options.gpu_build_only) check_data_sets(session, folders, tolerance_of(test_case, settings), settings);
    return {.passed = true, .message = session.device() == Device::kGpu ? nodes_on_the_cpu(session, folders[0]) : ""};
  } catch (const Error& error) {
    return {.spoils_process = error.kind() == ErrorKind::kDevice, .message = error.what()};
  } catch (const std::exception& error) {
    return {.message = error.what()};
  }
}

}  // namespace glowplug::cli
