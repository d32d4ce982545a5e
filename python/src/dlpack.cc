#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "core/log.h"
#include "session/foreign_tensors.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;
using Foreign = nb::ndarray<nb::ro>;

// With the type's width, its DLDataTypeCode names it.
struct DlpackCode {
  DType dtype;
  uint8_t code;
};
constexpr auto kDlpackCodes = std::to_array<DlpackCode>({{DType::kInt8, 0},
                                                         {DType::kInt16, 0},
                                                         {DType::kInt32, 0},
                                                         {DType::kInt64, 0},
                                                         {DType::kUint8, 1},
                                                         {DType::kUint16, 1},
                                                         {DType::kUint32, 1},
                                                         {DType::kUint64, 1},
                                                         {DType::kFloat16, 2},
                                                         {DType::kFloat32, 2},
                                                         {DType::kFloat64, 2},
                                                         {DType::kBfloat16, 4},
                                                         {DType::kBool, 6},
                                                         {DType::kFloat8E4M3FN, 10},
                                                         {DType::kFloat8E4M3FNUZ, 11},
                                                         {DType::kFloat8E5M2, 12},
                                                         {DType::kFloat8E5M2FNUZ, 13},
                                                         {DType::kFloat8E8M0, 14}});

DType dtype_of(nb::dlpack::dtype type) {
  for (const auto [dtype, code] : kDlpackCodes) {
    if (code == type.code && bits_of(dtype) == type.bits && type.lanes == 1) return dtype;
  }
  fail(ErrorKind::kInvalidArgument, "DLPack's type {} of {} bits is not supported", type.code, type.bits);
}

Memory memory_of(const Foreign& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Memory::kHost;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Memory::kDevice;
    default:
      fail(ErrorKind::kInvalidArgument, "DLPack's device type {} is neither the CPU nor CUDA", array.device_type());
  }
}

bool is_dense(const Foreign& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= array.shape_ptr()[axis]) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return array.size() == 0;
  }
  return true;
}

// A dense copy in host memory. What is on a card comes over with its gaps.
Tensor gathered(const Foreign& array, DType dtype, const Extents& extents) {
  const auto width = static_cast<int64_t>(bytes_of(dtype));
  const auto* first = static_cast<const char*>(array.data());
  std::vector<char> staged;
  if (memory_of(array) == Memory::kDevice) {
    int64_t low = 0;
    int64_t high = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis)
      (array.stride(axis) < 0 ? low : high) += (extents[axis] - 1) * array.stride(axis);
    staged.resize((high - low) * width);
    wait_for_default_stream(array.device_id());
    copy_with_card(array.device_id(), staged.data(), first + low * width, staged.size());
    first = staged.data() - low * width;
  }
  Tensor dense(dtype, extents);
  Extents index(extents.size());
  for (int64_t i = 0, offset = 0, size = dense.size(); i < size; ++i) {
    std::memcpy(static_cast<char*>(dense.data()) + i * width, first + offset * width, width);
    for (size_t axis = extents.size(); axis-- > 0;) {
      offset += array.stride(axis);
      if (++index[axis] < extents[axis]) break;
      offset -= std::exchange(index[axis], 0) * array.stride(axis);
    }
  }
  return dense;
}

// The consumer's kernels may still read the memory, which a later run would reuse at once.
void release_export(void* held) noexcept {
  const std::unique_ptr<Value> value(static_cast<Value*>(held));
  try {
    value->await();
  } catch (const Error& error) {
    log(LogLevel::kInfo, error.what());  // the driver shuts down before Python's last objects go
  }
}

template <class Array>
nb::object export_as(const Value& value, uint8_t code) {
  const Tensor& tensor = value.tensor();
  const std::vector<size_t> shape(tensor.extents().begin(), tensor.extents().end());
  return nb::cast(Array(tensor.data(), shape.size(), shape.data(), nb::capsule(new Value(value), release_export),
                        nullptr, {code, static_cast<uint8_t>(bits_of(tensor.dtype())), 1},
                        value.is_on_device() ? nb::device::cuda::value : nb::device::cpu::value,
                        value.is_on_device() ? value.device_id : 0));
}

}  // namespace

Value from_dlpack(nb::handle capsule) {
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  Foreign array = is_writable ? Foreign(writable) : Foreign();
  if (!is_writable && !nb::try_cast(capsule, array, false)) {
    fail(ErrorKind::kInvalidArgument, "expected an unused DLPack capsule, got {}", nb::inst_name(capsule).c_str());
  }
  const DType dtype = dtype_of(array.dtype());
  const Memory memory = memory_of(array);
  const Extents extents(array.shape_ptr(), array.shape_ptr() + array.ndim());
  if (array.size() > 0 && (!is_dense(array) || reinterpret_cast<uintptr_t>(array.data()) % bytes_of(dtype) != 0)) {
    return {gathered(array, dtype, extents), 0, false};
  }
  return {Tensor(dtype, extents, const_cast<void*>(array.data()), std::make_shared<Foreign>(array), memory),
          array.device_id(), is_writable};
}

nb::object to_dlpack(const Value& value) {
  const auto* known = std::ranges::find(kDlpackCodes, value.tensor().dtype(), &DlpackCode::dtype);
  if (known == kDlpackCodes.end())
    fail(ErrorKind::kUnsupported, "DLPack cannot pass {}", name_of(value.tensor().dtype()));
  value.await();
  return value.is_writable ? export_as<nb::ndarray<nb::array_api>>(value, known->code)
                           : export_as<nb::ndarray<nb::array_api, nb::ro>>(value, known->code);
}

}  // namespace glowplug::python
