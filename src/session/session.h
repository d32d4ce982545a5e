#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/datum.h"
#include "onnx/metadata.h"
#include "provider/provider.h"
#include "session/options.h"

namespace glowplug {

// An input or output as the model declares it.
struct PortInfo {
  using Axis = std::variant<std::monostate, int64_t, std::string>;  // unknown, fixed or named
  std::string name;
  std::string type;                        // as ONNX Runtime spells it: "tensor(float)", "seq(tensor(int64))"
  std::optional<DType> dtype;              // of a tensor, or of a container's tensors
  std::optional<std::vector<Axis>> shape;  // none if the rank is unknown
};

using Feeds = std::map<std::string, Datum>;

// Called before each segment and each turn of a loop. What it throws ends the call, and leaves the session usable.
using Checkpoint = std::function<void()>;

// Where a call leaves one output. Only a tensor can go to the device or into a buffer.
struct Destination {
  std::string name;
  Memory memory = Memory::kHost;
  // Gives the caller's own buffer, in that memory, for a result of this type and shape. It may be one of the feeds.
  std::function<Tensor(DType, const Extents&)> buffer;
  // A call that fails may spoil the buffer, which saves a copy on the GPU. `buffer` is then asked more than once.
  bool may_spoil = false;
};

// What one call ran, in order. A segment that ran many times, as in a loop, is listed once.
struct Explanation {
  struct Placement {
    ir::Origin node;
    std::string device;  // "gpu", "cpu", "host" (control flow, sequences) or "folded" (needs no kernel)
    std::string reason;
  };
  struct Segment {
    std::string device;
    std::vector<std::string> assumptions;
    std::vector<KernelInfo> kernels;
  };
  std::vector<Placement> nodes;
  std::vector<Segment> segments;
};

// What a session has done so far.
struct Counters {
  uint64_t compiles = 0;         // of segments, while a call or the load waited
  uint64_t specializations = 0;  // of segments, in the background
  uint64_t kernels_compiled = 0;
  uint64_t cache_hits = 0;    // kernels that were read from disk
  uint64_t fallbacks = 0;     // nodes on the CPU, in a session on the GPU
  uint64_t widenings = 0;     // times that a segment was redone in fp32
  uint64_t device_bytes = 0;  // held now
};

// A loaded model. Every method may be called from many threads at once, and an Error leaves the session usable.
class Session {
 public:
  // An .onnx file, or ONNX's text syntax. Any `outputs`, which name values of the main graph, replace its own.
  static Session from_file(const std::filesystem::path& path, const Options& options,
                           std::vector<std::string> outputs = {});
  static Session from_bytes(std::string bytes, const Options& options);
  // Only writes the compiled model that the context_* options describe, and gives its path.
  static std::filesystem::path compile(const std::filesystem::path& path, const Options& options);
  // Gives that model, and writes only its side file.
  static std::string compile_bytes(std::string bytes, const Options& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::vector<PortInfo>& inputs() const;  // those that a call must give
  const std::vector<PortInfo>& outputs() const;
  const std::vector<PortInfo>& overridable_initializers() const;
  const Metadata& metadata() const;
  Device device() const;  // never kAuto
  std::string device_name() const;

  // Gives the named outputs, or all if none is named, in host memory that shares nothing with the feeds or the model.
  std::vector<Datum> run(const Feeds& feeds, const std::vector<std::string>& output_names = {},
                         const Checkpoint& checkpoint = {}) const;
  std::vector<Datum> run_to(const Feeds& feeds, std::span<const Destination> destinations,
                            const Checkpoint& checkpoint = {}) const;
  // These run the model too: its path may depend on the data.
  Explanation explain(const Feeds& feeds) const;
  std::vector<EngineTiming> profile(const Feeds& feeds) const;  // one for each segment that ran

  // Builds, and tunes if asked to, for calls of just this size, and runs the model until it is at full speed.
  void warm_up(const Feeds& feeds) const;
  // Frees the working memory that no call is using. Kernels and weights stay.
  void trim() const;
  Counters counters() const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// Sorted. Those of other domains than ONNX's own are named like "com.microsoft.Gelu".
std::vector<std::string> supported_operators();

// A serialised value of a port's kind, as in ONNX's test data: a TensorProto, a SequenceProto or an OptionalProto.
Datum read_datum_proto(const std::filesystem::path& path, const PortInfo& port);
// A serialised TensorProto, as in ONNX's test data. The name is empty if the file has none.
std::pair<std::string, Tensor> read_tensor_proto(const std::filesystem::path& path);
void write_tensor_proto(const std::filesystem::path& path, const std::string& name, const Tensor& tensor);

}  // namespace glowplug
