#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug {

// kAuto takes the GPU if one works, and otherwise the CPU. kGpu fails, with the cause, if none does.
enum class Device { kAuto, kGpu, kCpu };
enum class Precision { kFp32, kFp16 };

// Every field has a row in option_table().
struct Options {
  Device device = Device::kAuto;
  Precision precision = Precision::kFp32;
  int device_id = 0;
  int threads = 0;
  std::vector<std::string> op_types_to_exclude;  // from the GPU
  bool optimize = true;                          // false: no simplification and no fusion
  std::string gpu_arch;
  bool gpu_build_only = false;
  bool gpu_tune = false;
  bool gpu_serial = false;

  // Throws for an unknown key (naming the nearest) or a bad value (naming what is allowed).
  void set(std::string_view key, std::string_view value);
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
