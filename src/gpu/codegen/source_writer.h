#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "core/assumptions.h"
#include "core/precision.h"
#include "gpu/device_spec.h"
#include "gpu/kernel.h"
#include "gpu/rounds.h"

namespace glowplug::gpu {

// A region, and what its kernel is built for.
struct Job {
  const ir::Schedule& schedule;
  const ir::Region& region;
  const DeviceSpec& device;
  const Assumptions& assumptions;
  bool wide_offsets = false;
  Round round;
  Precision precision = Precision::kFp32;

  bool allows_tf32() const { return precision == Precision::kTf32; }
  bool narrows() const { return precision == Precision::kFp16 || precision == Precision::kBf16; }
  const ir::Buffer& buffer(const ir::Access& access) const { return schedule.buffers[access.buffer]; }
  int64_t example(const Dim& dim) const { return assumptions.example(dim); }
};

// The name of a type in kernels; empty if kernels do not have it.
std::string_view cuda_type(DType dtype);
// The type that registers hold such values in.
DType computed_type(DType dtype);
// An expression for exactly this value, in computed_type(dtype).
std::string float_literal(DType dtype, double value);

// Collects the members of the struct K that configures a skeleton, and the parameters that they use. Nothing from the
// model but numbers reaches the text.
class SourceWriter {
 public:
  explicit SourceWriter(const Job& job) : job_(job) {}
  const Job& job() const { return job_; }

  // Expressions, in functions that have the parameters as `p`.
  std::string size(const Dim& dim, std::string_view type = "Index");
  std::string number(float value);
  std::string pointer(const ir::Access& access);
  std::string pointer(WeightRecipe recipe, std::string_view type);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  void constant(std::string_view name, int value);
  void flag(std::string_view name, bool value);
  // A function `name(p)`.
  void size_function(std::string_view name, const Dim& dim, std::string_view type = "Position");

  // Completes `launch` with the source, in which the kernel is the statement `call`, and its parameters.
  Kernel finish(std::string_view skeleton, std::string_view call, Kernel launch, int blocks_on_sm = 1) &&;

 private:
  const Job& job_;
  std::string text_;
  std::vector<std::variant<int, WeightRecipe>> pointers_;
  std::vector<int> pointer_buffers_;  // beside pointers_; -1 for packed weights
  std::vector<Dim> sizes_;
  std::vector<float> numbers_;
};

}  // namespace glowplug::gpu
