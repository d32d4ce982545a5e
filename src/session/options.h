#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/precision.h"

namespace glowplug {

// Where no GPU works, kAuto takes the CPU, kPreferGpu takes it with a warning, and kGpu fails with the cause.
enum class Device { kAuto, kGpu, kCpu, kPreferGpu };

// Every field is set by a row of option_table().
struct Options {
  Device device = Device::kAuto;
  Precision precision = Precision::kFp32;
  bool int8 = false;  // for products and convolutions with weights; `precision` then applies to the rest
  bool is_precision_chosen = false;
  std::string calibration_table;
  bool table_is_in_cache_dir = false;
  int device_id = 0;
  int threads = 0;
  std::vector<std::string> op_types_to_exclude;  // from the GPU
  std::vector<std::string> fp32_nodes;
  bool optimize = true;  // false: no simplification and no fusion
  std::string gpu_arch;
  bool gpu_build_only = false;
  std::optional<bool> gpu_tune;
  bool gpu_serial = false;
  bool gpu_nvrtc = true;

  std::vector<std::string> nodes_to_exclude;
  Device excluded_device = Device::kCpu;
  int min_subgraph_size = 1;
  bool dump_subgraphs = false;
  bool strict = false;

  bool cache = true;
  std::string cache_dir;
  uint64_t cache_max_bytes = uint64_t{1} << 30;

  uint64_t gpu_mem_limit = 0;
  uint64_t user_compute_stream = 0;
  bool deterministic = false;
  std::string profile_min_shapes;
  std::string profile_opt_shapes;
  std::string profile_max_shapes;

  bool context_enable = false;
  std::string context_file;
  std::vector<std::string> context_archs;
  bool context_embed = false;
  bool context_strip_weights = false;
  std::string original_model_folder;

  // Takes the keys of option_table(), and the names of ONNX Runtime's provider options. Throws for an unknown key
  // (naming the nearest) or a bad value (naming what is allowed).
  void set(std::string_view key, std::string_view value);
  // Takes an option from a variable of the environment, if that is set.
  void set_from_variable(std::string_view key, const std::string& variable);
  // With GLOWPLUG_PRECISION, unless a precision has been chosen.
  Options with_environment() const;
};

struct OptionSpec {
  std::string_view key;
  std::string_view values;  // "auto|gpu|cpu"
  std::string_view default_value;
  std::string_view help;
  void (*apply)(Options& options, std::string_view value);
};

// The one list that the command line, the APIs and the docs are made from.
std::span<const OptionSpec> option_table();

}  // namespace glowplug
