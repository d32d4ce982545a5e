#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/datum.h"
#include "onnx/model.h"

namespace glowplug::importer {

// What a size is likely to be in later calls too. A wrong hint costs a compile, never a wrong result.
struct SizeHint {
  std::optional<int64_t> fixed;
  uint64_t identity = 0;  // sizes that share one, other than 0, are equal
};
using SizeHints = std::shared_ptr<const std::vector<SizeHint>>;  // null if there are none

// A value during a call.
struct Live {
  Datum datum;
  SizeHints shape;
};

// One run of an operator on the host. Tensors stay in whatever memory they are in, and are never written to.
class HostCall {
 public:
  explicit HostCall(const Node& node) : node(node) {}
  virtual ~HostCall() = default;

  const Node& node;
  std::vector<Live> inputs;  // the operator may move from these
  std::vector<Live> outputs;

  // These throw if the input is of another kind.
  const Tensor& tensor(size_t index) const;
  Sequence& sequence(size_t index);
  int64_t integer(const Datum& scalar);

  virtual Tensor to_host(const Tensor& tensor) = 0;
  virtual Tensor slice(const Tensor& tensor, int axis, int64_t start, int64_t size) = 0;
  virtual Tensor concat(std::span<const Tensor> parts, int axis) = 0;
  virtual std::vector<Live> run(const Graph& graph, std::vector<Live> arguments) = 0;
  // Whether the call is only there to compile what later ones need.
  virtual bool only_prepares() const = 0;

  // As slice and concat, but taking away or adding the axis.
  Tensor row(const Tensor& tensor, int axis, int64_t index);
  Tensor stack(std::span<const Tensor> parts, int64_t axis);
};

const Tensor& as_tensor(const Datum& datum);

}  // namespace glowplug::importer
