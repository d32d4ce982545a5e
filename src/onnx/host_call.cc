#include "onnx/host_call.h"

namespace glowplug::importer {

const Tensor& as_tensor(const Datum& datum) {
  require(std::holds_alternative<Tensor>(datum), "expected a tensor, got {}", kind_of(datum));
  return std::get<Tensor>(datum);
}

const Tensor& HostCall::tensor(size_t index) const { return as_tensor(inputs.at(index).datum); }

Sequence& HostCall::sequence(size_t index) {
  Datum& datum = inputs.at(index).datum;
  require(std::holds_alternative<Sequence>(datum), "expected a sequence, got {}", kind_of(datum));
  return std::get<Sequence>(datum);
}

int64_t HostCall::integer(const Datum& scalar) {
  const Tensor& tensor = as_tensor(scalar);
  if (tensor.size() != 1 || !(is_integer(tensor.dtype()) || tensor.dtype() == DType::kBool)) {
    fail(ErrorKind::kInvalidArgument, "expected one integer or bool, got {}{}", name_of(tensor.dtype()),
         to_string(tensor.extents()));
  }
  return to_host(tensor).integer_at(0);
}

Tensor HostCall::row(const Tensor& tensor, int axis, int64_t index) {
  Extents extents = tensor.extents();
  extents.erase(extents.begin() + axis);
  return slice(tensor, axis, index, 1).viewed_as(std::move(extents));
}

Tensor HostCall::stack(std::span<const Tensor> parts, int64_t axis) {
  Sequence rows;
  for (const Tensor& part : parts) {
    Extents extents = part.extents();
    extents.insert(extents.begin() + normalize_axis(axis, part.rank() + 1), 1);
    rows.push_back(part.viewed_as(std::move(extents)));
  }
  return concat(rows, normalize_axis(axis, rows.front().rank()));
}

}  // namespace glowplug::importer
