#include "session/port_checks.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace glowplug::session {
namespace {

using importer::Port;
using importer::Type;

std::string to_text(const std::vector<Type::Axis>& shape) {
  std::vector<std::string> sizes;
  for (const Type::Axis& axis : shape) {
    const auto* size = std::get_if<int64_t>(&axis);
    const auto* name = std::get_if<std::string>(&axis);
    sizes.push_back(size != nullptr ? std::to_string(*size) : name != nullptr ? *name : "?");
  }
  return fmt::format("[{}]", fmt::join(sizes, ","));
}

void check_dtype(const Port& input, const Tensor& tensor) {
  if (input.type.dtype && tensor.dtype() != input.type.dtype) {
    fail(ErrorKind::kInvalidArgument, "input '{}' has type {}, expected {}", input.name, name_of(tensor.dtype()),
         name_of(*input.type.dtype));
  }
}

void check_shape(const Port& input, const Extents& extents) {
  if (!input.type.shape) return;
  const std::vector<Type::Axis>& declared = *input.type.shape;
  if (extents.size() != declared.size()) {
    fail(ErrorKind::kInvalidArgument, "input '{}' has rank {} (shape {}), expected rank {} (shape {})", input.name,
         extents.size(), to_string(extents), declared.size(), to_text(declared));
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const auto* fixed = std::get_if<int64_t>(&declared[axis]);
    if (fixed != nullptr && *fixed != extents[axis]) {
      fail(ErrorKind::kInvalidArgument, "input '{}' has size {} on axis {} (shape {}), expected {} (shape {})",
           input.name, extents[axis], axis, to_string(extents), *fixed, to_text(declared));
    }
  }
}

}  // namespace

void check_feed(const Port& input, const Datum& feed) {
  const Type& type = input.type;
  const auto* tensor = std::get_if<Tensor>(&feed);
  const auto* sequence = std::get_if<Sequence>(&feed);
  const auto allows = [&](Type::Kind kind) { return type.kind == kind || type.kind == Type::Kind::kUnknown; };
  if (tensor != nullptr && allows(Type::Kind::kTensor)) {
    check_dtype(input, *tensor);
    check_shape(input, tensor->extents());
  } else if (sequence != nullptr && allows(Type::Kind::kSequence)) {
    for (const Tensor& element : *sequence) check_dtype(input, element);
  } else if (const auto* map = std::get_if<Maps>(&feed); map != nullptr && allows(Type::Kind::kMaps)) {
    check_dtype(input, map->values);
  } else if (!std::holds_alternative<std::monostate>(feed) || !type.is_optional) {
    fail(ErrorKind::kInvalidArgument, "input '{}' is {}, expected {}", input.name, kind_of(feed), type.text);
  }
}

void check_result(const Port& output, const Datum& result) {
  const auto* tensor = std::get_if<Tensor>(&result);
  if (tensor != nullptr && output.type.dtype && tensor->dtype() != output.type.dtype) {
    fail(ErrorKind::kInvalidModel, "output '{}' is declared as {}, but the model computes {}", output.name,
         output.type.text, name_of(tensor->dtype()));
  }
}

void check_destination(const Port& output, Memory memory, bool has_buffer) {
  const bool is_tensor = output.type.kind == Type::Kind::kTensor || output.type.kind == Type::Kind::kUnknown;
  const bool is_on_device = memory == Memory::kDevice;
  if ((!is_tensor && (is_on_device || has_buffer)) || (is_on_device && output.type.dtype == DType::kString)) {
    fail(ErrorKind::kInvalidArgument, "output '{}' is {}, which cannot go {}", output.name, output.type.text,
         is_on_device ? "to the GPU" : "into a buffer");
  }
}

void check_buffer(const Port& output, const Tensor& result, const Tensor& buffer) {
  if (buffer.dtype() != result.dtype() || buffer.extents() != result.extents()) {
    fail(ErrorKind::kInvalidArgument, "output '{}' is {}{}, but its buffer is {}{}", output.name,
         name_of(result.dtype()), to_string(result.extents()), name_of(buffer.dtype()), to_string(buffer.extents()));
  }
}

size_t find_port(const std::vector<Port>& ports, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return found - ports.begin();
  constexpr size_t kMostNamed = 20;
  std::vector<std::string_view> names;
  for (const Port& port : ports) names.push_back(port.name);
  if (names.size() > kMostNamed) {
    names.resize(kMostNamed);
    names.emplace_back("...");
  }
  fail(ErrorKind::kInvalidArgument, "the model has no {} '{}'; its {}s are: {}", role, name, role,
       fmt::join(names, ", "));
}

}  // namespace glowplug::session
