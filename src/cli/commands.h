#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/feeds.h"
#include "session/options.h"

namespace glowplug::cli {

// What every command that loads a model is given.
struct ModelRequest {
  std::filesystem::path model;
  Options options;
  InputSources inputs;
};

struct RunSettings {
  std::vector<std::string> output_names;  // none: all
  std::filesystem::path output_dir;       // empty: print a summary
  std::string output_format = "npy";
};
void run(const ModelRequest& request, const RunSettings& settings);

struct BenchSettings {
  int warmup = 3;  // calls on each thread
  double warmup_ms = 0;
  // Timing goes on until both are reached.
  int least_calls = 1;
  double least_seconds = 2;
  int concurrency = 1;
  bool no_transfers = false;
  bool ignores_test_data = false;
  bool json = false;
  bool profile = false;
  std::filesystem::path trace;
};
void bench(const ModelRequest& request, const BenchSettings& settings);

void explain(const ModelRequest& request, bool json);

struct CalibrateSettings {
  std::filesystem::path data;
  std::string method = "minmax";
  double percentile = 99.99;
  std::filesystem::path table = "calibration.txt";
  std::filesystem::path qdq_model;  // empty: write none
};
void calibrate(const ModelRequest& request, const CalibrateSettings& settings);

// Whether every output is within the tolerance of fp32 on the CPU. 0 stands for the precision's usual one.
bool check(const ModelRequest& request, double tolerance);

void list_cache(const Options& options);
void clear_cache(const Options& options);

// As a Markdown table.
void list_operators();

// Throws, after its report, if `options` ask for a GPU that cannot be used.
void doctor(const Options& options);

}  // namespace glowplug::cli
