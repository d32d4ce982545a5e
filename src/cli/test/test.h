#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/datum.h"
#include "session/options.h"

// `glowplug test`: checks models against stored outputs, in onnx_test_runner's layout.
namespace glowplug::cli {

struct TestSettings {
  std::vector<std::filesystem::path> roots;
  std::vector<std::string> names;  // none: all
  std::optional<double> rtol;
  std::optional<double> atol;
  bool is_cuda = false;  // which has a wider default rtol
  int workers = 1;
  int concurrent_runs = 1;
  int repeats = 1;
  double timeout_seconds = 600;
  std::filesystem::path known_failures;
  std::filesystem::path json;
  std::filesystem::path junit;
};

// Whether no case failed.
bool test(const TestSettings& settings, const Options& options);

struct Case {
  std::string name;
  std::filesystem::path model;
};
std::vector<Case> find_cases(const TestSettings& settings);
std::vector<std::filesystem::path> find_data_sets(const Case& test_case);
// One name on each line, where '#' starts a comment.
std::vector<std::string> read_case_names(const std::filesystem::path& path);

struct Tolerance {
  double relative;
  double absolute;
  bool clamps = false;  // results to 0..255
};
// The case's own, or else that of the settings.
Tolerance tolerance_of(const Case& test_case, const TestSettings& settings);
// How they differ, if they do.
std::optional<std::string> mismatch(const Datum& got, const Datum& expected, const Tolerance& tolerance);

struct Verdict {
  bool passed = false;
  bool spoils_process = false;  // a CUDA error is sticky
  std::string message;
};
Verdict check_case(const Case& test_case, const TestSettings& settings, const Options& options);

// Calls `work` for each number below `count` in worker processes, and `done` in this one. A worker that crashes or
// takes too long is replaced, and its verdict is a failure.
void run_in_workers(size_t count, int workers, double timeout_seconds, const std::function<Verdict(size_t)>& work,
                    const std::function<void(size_t, Verdict, double seconds)>& done);

struct Outcome {
  enum class Status { kPassed, kFailed, kSkipped };
  std::string name;
  Status status = Status::kFailed;
  std::string message;
  double seconds = 0;
};
int64_t count_with(const std::vector<Outcome>& outcomes, Outcome::Status status);
std::string json_report(const std::vector<Outcome>& outcomes);
std::string junit_report(const std::vector<Outcome>& outcomes);

}  // namespace glowplug::cli
