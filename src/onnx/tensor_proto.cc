#include "onnx/tensor_proto.h"

#include <onnx/onnx-data.pb.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "onnx/limits.h"
#include "onnx/model.h"
#include "onnx/weight_store.h"

namespace glowplug::importer {
namespace {

Extents checked_extents(const google::protobuf::RepeatedField<int64_t>& dims) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  check_rank(dims.size());
  Extents extents(dims.begin(), dims.end());
  int64_t count = 1;
  for (const int64_t size : extents) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMostElements) {
      fail(ErrorKind::kInvalidModel, "its shape {} is not possible", to_string(extents));
    }
  }
  return extents;
}

void check_size(DType dtype, const Extents& extents, size_t bytes) {
  const size_t expected = bytes_of(dtype, element_count(extents));
  if (bytes != expected) {
    fail(ErrorKind::kInvalidModel, "{}{} needs {} bytes of data, got {}", name_of(dtype), to_string(extents), expected,
         bytes);
  }
}

Tensor copy_of(DType dtype, Extents extents, std::string_view bytes) {
  check_size(dtype, extents, bytes.size());
  Tensor tensor(dtype, std::move(extents));
  std::ranges::copy(bytes, static_cast<char*>(tensor.data()));
  if (dtype == DType::kBool) {
    for (uint8_t& byte : tensor.as<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

// Each entry holds one element in its low bytes, or one byte of packed elements.
template <class T>
Tensor from_entries(DType dtype, const Extents& extents, const google::protobuf::RepeatedField<T>& entries) {
  const size_t width = bytes_of(dtype);
  std::string bytes(width * entries.size(), '\0');
  for (int i = 0; i < entries.size(); ++i) std::memcpy(&bytes[i * width], &entries[i], width);
  return copy_of(dtype, extents, bytes);
}

Tensor from_strings(Extents extents, const onnx::TensorProto& proto) {
  if (proto.string_data_size() != element_count(extents)) {
    fail(ErrorKind::kInvalidModel, "its shape is {}, but it has {} strings", to_string(extents),
         proto.string_data_size());
  }
  Tensor tensor(DType::kString, std::move(extents));
  std::ranges::copy(proto.string_data(), tensor.as<std::string>().begin());
  return tensor;
}

Tensor from_store(DType dtype, Extents extents, const onnx::TensorProto& proto, WeightStore& store) {
  WeightStore::Entries entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  const auto [bytes, file] = store.find(entries, bytes_of(dtype, element_count(extents)));
  if (dtype == DType::kBool) return copy_of(dtype, std::move(extents), bytes);
  check_size(dtype, extents, bytes.size());
  return {dtype, std::move(extents), const_cast<char*>(bytes.data()), file};
}

// Indices are either positions in the flattened tensor, or rows of coordinates.
int64_t sparse_position(const Tensor& indices, int64_t entry, const Extents& extents) {
  const Extents space = indices.rank() == 1 ? Extents{element_count(extents)} : extents;
  int64_t position = 0;
  for (size_t axis = 0; axis < space.size(); ++axis) {
    const int64_t index = indices.integer_at(entry * std::ssize(space) + static_cast<int64_t>(axis));
    if (index < 0 || index >= space[axis]) fail(ErrorKind::kInvalidModel, "the sparse index {} is out of range", index);
    position = position * space[axis] + index;
  }
  return position;
}

Sequence to_sequence(const onnx::SequenceProto& proto, WeightStore& store) {
  Sequence sequence;
  for (const auto& tensor : proto.tensor_values()) sequence.push_back(to_tensor(tensor, store));
  return sequence;
}

template <class Proto, class Convert>
auto read_file(const std::filesystem::path& path, const Convert& convert) {
  const FileBytes file(path);
  try {
    Proto proto;
    if (!proto.ParseFromString(file.view())) {
      fail(ErrorKind::kInvalidArgument, "truncated, or not an {}", proto.GetTypeName());
    }
    WeightStore store(nullptr, {}, path);
    return convert(proto, store);
  } catch (const Error& error) {
    throw Error(ErrorKind::kInvalidArgument, error.what()).within(path.string());
  }
}

}  // namespace

Tensor to_tensor(const onnx::TensorProto& proto, WeightStore& store) {
  const DType dtype = dtype_from_onnx(proto.data_type());
  Extents extents = checked_extents(proto.dims());
  if (dtype == DType::kString) return from_strings(std::move(extents), proto);
  if (proto.has_raw_data()) return copy_of(dtype, std::move(extents), proto.raw_data());
  if (proto.external_data_size() > 0) return from_store(dtype, std::move(extents), proto, store);
  switch (dtype) {
    case DType::kFloat32: return from_entries(dtype, extents, proto.float_data());
    case DType::kFloat64: return from_entries(dtype, extents, proto.double_data());
    case DType::kInt64: return from_entries(dtype, extents, proto.int64_data());
    case DType::kUint32:
    case DType::kUint64: return from_entries(dtype, extents, proto.uint64_data());
    default: return from_entries(dtype, extents, proto.int32_data());
  }
}

Tensor to_tensor(const onnx::SparseTensorProto& proto, WeightStore& store) {
  const Tensor values = to_tensor(proto.values(), store);
  const Tensor indices = to_tensor(proto.indices(), store);
  if (values.dtype() == DType::kString || bits_of(values.dtype()) < 8) {
    fail(ErrorKind::kUnsupported, "sparse tensors of {} are not supported", name_of(values.dtype()));
  }
  Tensor dense(values.dtype(), checked_extents(proto.dims()));
  if (indices.dtype() != DType::kInt64 ||
      (indices.extents() != Extents{values.size()} && indices.extents() != Extents{values.size(), dense.rank()})) {
    fail(ErrorKind::kInvalidModel, "sparse indices {}{} do not suit {} values", name_of(indices.dtype()),
         to_string(indices.extents()), values.size());
  }
  auto* target = static_cast<char*>(dense.data());
  const size_t width = bytes_of(dense.dtype());
  std::fill_n(target, dense.bytes(), 0);
  for (int64_t i = 0; i < values.size(); ++i) {
    std::memcpy(target + width * sparse_position(indices, i, dense.extents()),
                static_cast<const char*>(values.data()) + width * i, width);
  }
  return dense;
}

std::pair<std::string, Tensor> read_tensor_file(const std::filesystem::path& path) {
  return read_file<onnx::TensorProto>(
      path, [](const auto& proto, WeightStore& store) { return std::pair(proto.name(), to_tensor(proto, store)); });
}

Sequence read_sequence_file(const std::filesystem::path& path) {
  return read_file<onnx::SequenceProto>(path, to_sequence);
}

Datum read_optional_file(const std::filesystem::path& path) {
  return read_file<onnx::OptionalProto>(path, [](const auto& proto, WeightStore& store) -> Datum {
    if (proto.has_tensor_value()) return to_tensor(proto.tensor_value(), store);
    if (proto.has_sequence_value()) return to_sequence(proto.sequence_value(), store);
    return {};
  });
}

void from_tensor(const std::string& name, const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const int64_t size : tensor.extents()) proto.add_dims(size);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.as<std::string>()) proto.add_string_data(text);
  } else {
    proto.set_raw_data(std::string_view(static_cast<const char*>(tensor.data()), tensor.bytes()));
  }
}

void write_tensor_file(const std::filesystem::path& path, const std::string& name, const Tensor& tensor) {
  onnx::TensorProto proto;
  from_tensor(name, tensor, proto);
  std::ofstream file(path, std::ios::binary);
  if (!proto.SerializeToOstream(&file) || !file.flush()) {
    fail(ErrorKind::kInvalidArgument, "cannot write '{}': {}", path.string(), std::generic_category().message(errno));
  }
}

}  // namespace glowplug::importer
