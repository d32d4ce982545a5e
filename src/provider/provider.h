#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "core/assumptions.h"
#include "core/error.h"
#include "ir/schedule_rules.h"

namespace glowplug {

// One run of an engine. Tensors match the schedule's ports at these symbols, and the caller has allocated the outputs.
// Each is in host memory or in the provider's own, aligned to its element; the provider copies as it needs.
struct Call {
  std::span<const int64_t> symbols;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
};

struct KernelInfo {
  std::string summary;  // Region::summary()
  std::string tactic;
  ir::Origins origins;
};

struct KernelTiming {
  KernelInfo kernel;
  double microseconds = 0;
  double flops = 0;
  double bytes = 0;                  // the least that it must read and write
  double roofline_microseconds = 0;  // the least that the device's peak rates allow; 0 if they are not known
};

struct EngineTiming {
  double microseconds = 0;  // the median of steady runs with all data in the provider's memory, copies left out
  std::vector<KernelTiming> kernels;
};

// Thrown by an engine built with narrow_to when a finite value did not fit. The outputs are not valid.
struct Overflow {
  ir::Origins origins;
};

// Thrown by compile() when the kernels for these nodes did not build.
struct BuildFailure : Error {
  BuildFailure(const std::string& cause, ir::Origins origins)
      : Error(ErrorKind::kDevice, cause), origins(std::move(origins)) {}
  ir::Origins origins;
};

// Thrown when the device has too little memory left, or the session's limit has.
struct OutOfMemory : Error {
  explicit OutOfMemory(const std::string& message) : Error(ErrorKind::kDevice, message) {}
};

// A compiled schedule, good for all sizes that pass its assumptions. Any number of threads may use it at once.
class Engine {
 public:
  virtual ~Engine() = default;
  // Returns when the outputs are complete.
  virtual void run(const Call& call) const = 0;
  virtual EngineTiming measure(const Call& call) const = 0;
  virtual std::vector<KernelInfo> kernels() const = 0;
  // Goes over to faster kernels, if timing finds any. It takes seconds the first time; calls may go on meanwhile.
  virtual void tune(const std::stop_token& /*stop*/) const {}
  // Sets up the working memory for a call of these sizes, so that the call need not wait for it.
  virtual void prepare(std::span<const int64_t> /*symbols*/) const {}
  // Frees the working memory that no call is using.
  virtual void trim() const {}
};

// `rows` runs of `row_bytes` each, whose starts lie a pitch apart. Offsets are bytes into the tensors.
struct RowCopy {
  size_t rows = 1;
  size_t row_bytes = 0;
  size_t source_offset = 0;
  size_t source_pitch = 0;
  size_t target_offset = 0;
  size_t target_pitch = 0;
};

struct ProviderCounters {
  uint64_t kernels_compiled = 0;
  uint64_t cache_hits = 0;
  uint64_t device_bytes = 0;
};

// A back end, as one session sees it. Its engines share packed weights. It outlives them; tensors may outlive it.
class Provider {
 public:
  virtual ~Provider() = default;
  virtual std::string device_name() const = 0;
  virtual Memory memory() const = 0;
  // Why this provider cannot compute the node, if it cannot.
  virtual std::optional<std::string> refusal(const ir::Node& node) const = 0;
  virtual ir::ScheduleRules rules() const = 0;
  // May add to the assumptions, and keeps no reference to them. Thread-safe.
  virtual std::unique_ptr<Engine> compile(ir::Schedule schedule, Assumptions& assumptions) = 0;

  virtual Tensor allocate(DType dtype, Extents extents) = 0;
  // Between tensors in host memory or this provider's. Returns when the copy is complete.
  virtual void copy(const Tensor& source, const Tensor& target, const RowCopy& rows) = 0;

  // False if it has only the kernels of a compiled model.
  virtual bool builds_kernels() const { return true; }
  // Waits for the work that the application has queued on the device, which may make a call's inputs.
  virtual void await_application() {}
  // Frees the memory that is kept for later calls, other than the engines' own.
  virtual void trim() = 0;
  virtual ProviderCounters counters() const { return {}; }
};

}  // namespace glowplug
