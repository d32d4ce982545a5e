#include "value.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "arrays.h"
#include "core/error.h"
#include "dlpack.h"
#include "session/foreign_tensors.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;

// The number of a card, or none for the host.
using Place = std::optional<int>;

Value allocate(DType dtype, const Extents& extents, Place place) {
  if (!place) return {Tensor(dtype, extents)};
  return {allocate_on_card(*place, dtype, extents), *place};
}

Value allocate_like_onnx(int element_type, const Extents& extents, Place place) {
  return allocate(foreign_dtype(element_type), extents, place);
}

Value at_address(int element_type, Extents extents, uintptr_t address, Place place) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has addresses only as integers.
  const auto* data = reinterpret_cast<const void*>(address);
  return {borrow_foreign(element_type, std::move(extents), data, place ? Memory::kDevice : Memory::kHost),
          place.value_or(0)};
}

Value retyped(Value value, int element_type) {
  const Tensor old = value.tensor();
  if (bits_of(foreign_dtype(element_type)) != bits_of(old.dtype()) || old.dtype() == DType::kString) {
    fail(ErrorKind::kInvalidArgument, "an array of {} cannot be read as {}", name_of(old.dtype()),
         name_of(foreign_dtype(element_type)));
  }
  value.datum = borrow_foreign(element_type, old.extents(), old.data(), old.memory(), old.owner());
  return value;
}

void assign(const Value& target, const Value& source) {
  const Tensor& to = target.tensor();
  const Tensor& from = source.tensor();
  if (!target.is_writable) fail(ErrorKind::kInvalidArgument, "the value is read-only");
  if (to.dtype() != from.dtype() || to.extents() != from.extents()) {
    fail(ErrorKind::kInvalidArgument, "got {}{}, expected {}{}", name_of(from.dtype()), to_string(from.extents()),
         name_of(to.dtype()), to_string(to.extents()));
  }
  target.await();
  source.await();
  if (target.is_on_device() || source.is_on_device()) {
    copy_with_card((target.is_on_device() ? target : source).device_id, to.data(), from.data(), from.bytes());
  } else if (to.dtype() == DType::kString) {
    std::ranges::copy(from.as<std::string>(), to.as<std::string>().begin());
  } else if (from.size() > 0) {
    std::memmove(to.data(), from.data(), from.bytes());
  }
}

Value copy_to(const Value& source, Place place) {
  Value copy = allocate(source.tensor().dtype(), source.tensor().extents(), place);
  assign(copy, source);
  return copy;
}

}  // namespace

const Tensor& Value::tensor() const {
  const auto* held = std::get_if<Tensor>(&datum);
  if (held == nullptr) fail(ErrorKind::kInvalidArgument, "the value is {}, expected a tensor", kind_of(datum));
  return *held;
}

bool Value::is_on_device() const {
  const auto* held = std::get_if<Tensor>(&datum);
  return held != nullptr && held->memory() == Memory::kDevice;
}

void Value::await() const {
  if (is_on_device()) wait_for_default_stream(device_id);
}

std::shared_ptr<const void> keep_alive(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            const nb::gil_scoped_acquire locked;
            Py_DECREF(held);
          }};
}

void bind_value(nb::module_& module) {
  using namespace nb::literals;
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<Value>(module, "Value")
      .def_static("from_array", &value_of_array)
      .def_static("from_dlpack", &from_dlpack)
      .def_static("allocate", &allocate_like_onnx, "element_type"_a, "shape"_a, "card"_a.none(), unlocked)
      .def_static("at_address", &at_address, "element_type"_a, "shape"_a, "address"_a, "card"_a.none())
      .def_ro("is_writable", &Value::is_writable)
      .def_prop_ro("kind", [](const Value& value) { return kind_of(value.datum); })
      .def_prop_ro("card", [](const Value& value) { return value.is_on_device() ? Place(value.device_id) : Place(); })
      .def_prop_ro("shape", [](const Value& value) { return value.tensor().extents(); })
      .def_prop_ro("element_type", [](const Value& value) { return static_cast<int>(value.tensor().dtype()); })
      .def_prop_ro("element_name", [](const Value& value) { return name_of(value.tensor().dtype()); })
      .def_prop_ro("address", [](const Value& value) { return reinterpret_cast<uintptr_t>(value.tensor().data()); })
      .def_prop_ro("size_in_bytes", [](const Value& value) { return value.tensor().bytes(); })
      .def("retyped", &retyped)
      .def("assign", &assign, unlocked)
      .def("copy_to", &copy_to, "card"_a.none(), unlocked)
      .def("to_python",
           [](const Value& value) { return to_python(value.is_on_device() ? copy_to(value, {}).datum : value.datum); })
      .def("to_dlpack", &to_dlpack);
  module.def("wait_for_default_stream", &wait_for_default_stream, unlocked);
}

}  // namespace glowplug::python
