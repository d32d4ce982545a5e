#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "session/foreign_tensors.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;

struct TypePair {
  int numpy;
  DType dtype;
};
// NumPy has two 64-bit integers of each sign. Outputs get the first.
constexpr std::array<TypePair, 15> kTypes{{{NPY_FLOAT32, DType::kFloat32},
                                           {NPY_INT64, DType::kInt64},
                                           {NPY_FLOAT16, DType::kFloat16},
                                           {NPY_FLOAT64, DType::kFloat64},
                                           {NPY_BOOL, DType::kBool},
                                           {NPY_INT8, DType::kInt8},
                                           {NPY_INT16, DType::kInt16},
                                           {NPY_INT32, DType::kInt32},
                                           {NPY_UINT8, DType::kUint8},
                                           {NPY_UINT16, DType::kUint16},
                                           {NPY_UINT32, DType::kUint32},
                                           {NPY_UINT64, DType::kUint64},
                                           {NPY_LONGLONG, DType::kInt64},
                                           {NPY_ULONGLONG, DType::kUint64},
                                           {NPY_OBJECT, DType::kString}}};

// The package ml_dtypes adds these, with a whole byte for each element of the narrowest.
struct ExtraType {
  const char* name;
  DType dtype;
};
constexpr std::array<ExtraType, 11> kExtraTypes{{{"bfloat16", DType::kBfloat16},
                                                 {"float8_e4m3fn", DType::kFloat8E4M3FN},
                                                 {"float8_e4m3fnuz", DType::kFloat8E4M3FNUZ},
                                                 {"float8_e5m2", DType::kFloat8E5M2},
                                                 {"float8_e5m2fnuz", DType::kFloat8E5M2FNUZ},
                                                 {"float8_e8m0fnu", DType::kFloat8E8M0},
                                                 {"float4_e2m1fn", DType::kFloat4E2M1},
                                                 {"int4", DType::kInt4},
                                                 {"uint4", DType::kUint4},
                                                 {"int2", DType::kInt2},
                                                 {"uint2", DType::kUint2}}};

// The same bits as another type. Elements narrower than a byte are packed or unpacked on the way.
Tensor repacked(const Tensor& source, DType from, DType to) {
  const Tensor bits(from, source.extents(), source.data(), nullptr);
  const Tensor result(to, source.extents());
  for (int64_t i = 0, size = bits.size(); i < size; ++i) result.set_integer(i, bits.integer_at(i));
  return result;
}

DType unsigned_like(DType narrow) { return bits_of(narrow) == 4 ? DType::kUint4 : DType::kUint2; }

int numpy_type(DType dtype) {
  if (const auto* pair = std::ranges::find(kTypes, dtype, &TypePair::dtype); pair != kTypes.end()) return pair->numpy;
  const char* name = std::ranges::find(kExtraTypes, dtype, &ExtraType::dtype)->name;
  try {
    return nb::cast<int>(
        nb::module_::import_("numpy").attr("dtype")(nb::module_::import_("ml_dtypes").attr(name)).attr("num"));
  } catch (const nb::python_error& error) {
    fail(ErrorKind::kUnsupported, "tensor({}) needs the package ml_dtypes: {}", name_of(dtype),
         nb::str(error.value()).c_str());
  }
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// The value itself if it is a dense, aligned array in the machine's byte order, and otherwise such a copy.
nb::object dense_array(nb::handle value, PyArray_Descr* type = nullptr) {
  if (type == nullptr && PyArray_CheckExact(value.ptr()) && PyArray_ISCARRAY_RO(as_array(value)))
    return nb::borrow(value);
  return checked(PyArray_CheckFromAny(value.ptr(), type, 0, 0, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED, nullptr));
}

bool is_list(nb::handle value) { return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value); }

// An OrtValue, or another library's tensor.
bool is_foreign(nb::handle value) { return !PyArray_Check(value.ptr()) && nb::hasattr(value, "__dlpack__"); }

// Python's own numbers have no width, so they take the model's, unless that would drop fractions.
bool takes_declared_type(nb::handle value, PyArrayObject* natural, DType declared) {
  if (!is_list(value) && !PyLong_CheckExact(value.ptr()) && !PyFloat_CheckExact(value.ptr())) return false;
  if (PyArray_SIZE(natural) == 0) return true;
  if (PyArray_ISFLOAT(natural)) return is_float(declared);
  return PyArray_ISINTEGER(natural) && (is_float(declared) || is_integer(declared));
}

Tensor copy_strings(nb::handle array, Extents extents) {
  Tensor tensor(DType::kString, std::move(extents));
  std::string* target = tensor.as<std::string>().data();
  for (const nb::handle item : array.attr("ravel")().attr("tolist")()) {
    if (nb::isinstance<nb::bytes>(item)) {
      const auto bytes = nb::borrow<nb::bytes>(item);
      target->assign(bytes.c_str(), bytes.size());
    } else if (!nb::try_cast(item, *target)) {
      fail(ErrorKind::kInvalidArgument, "expected an array of numbers or strings, got {}", nb::inst_name(item).c_str());
    }
    ++target;
  }
  return tensor;
}

nb::object strings_to_python(const Tensor& tensor) {
  nb::list items;
  for (const std::string& text : tensor.as<std::string>()) items.append(nb::str(text.data(), text.size()));
  PyArray_Dims shape{const_cast<int64_t*>(tensor.extents().data()), tensor.rank()};
  const nb::object flat = dense_array(items, PyArray_DescrFromType(NPY_OBJECT));
  return checked(PyArray_Newshape(as_array(flat), &shape, NPY_CORDER));
}

nb::object tensor_to_python(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return strings_to_python(tensor);
  const int type = numpy_type(tensor.dtype());
  if (bits_of(tensor.dtype()) < 8) tensor = repacked(tensor, unsigned_like(tensor.dtype()), DType::kUint8);
  nb::object array = checked(PyArray_SimpleNewFromData(tensor.rank(), tensor.extents().data(), type, tensor.data()));
  if (tensor.data() == nullptr) return array;  // it is empty, and NumPy has allocated for it
  nb::capsule owner(new Tensor(std::move(tensor)), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

Tensor borrow_extra_type(nb::handle array, Extents extents) {
  const std::string name = nb::str(nb::object(array.attr("dtype"))).c_str();
  const auto* extra = std::ranges::find(kExtraTypes, name, &ExtraType::name);
  if (extra == kExtraTypes.end()) fail(ErrorKind::kInvalidArgument, "arrays of {} are not supported", name);
  Tensor tensor(extra->dtype, std::move(extents), PyArray_DATA(as_array(array)), nullptr);
  if (bits_of(extra->dtype) >= 8) return tensor;
  const Tensor packed = repacked(tensor, DType::kUint8, unsigned_like(extra->dtype));
  return {extra->dtype, packed.extents(), packed.data(), packed.owner()};
}

// The tensor has an owner only if it is a copy.
Tensor borrow_dense(nb::handle held) {
  PyArrayObject* array = as_array(held);
  Extents extents(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  if (PyArray_ISSTRING(array) || PyArray_ISOBJECT(array)) return copy_strings(held, std::move(extents));
  const auto* pair = std::ranges::find(kTypes, PyArray_TYPE(array), &TypePair::numpy);
  if (pair == kTypes.end()) return borrow_extra_type(held, std::move(extents));
  return {pair->dtype, std::move(extents), PyArray_DATA(array), nullptr};
}

nb::object maps_to_python(const Maps& maps) {
  const nb::object keys = tensor_to_python(maps.keys).attr("tolist")();
  const nb::object values = tensor_to_python(maps.values).attr("tolist")();
  const auto to_dict = [&](nb::handle row) { return nb::builtins()["dict"](nb::builtins()["zip"](keys, row)); };
  if (maps.values.rank() == 1) return to_dict(values);
  nb::list dicts;
  for (const nb::handle row : values) dicts.append(to_dict(row));
  return dicts;
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

BorrowedFeeds::BorrowedFeeds(nb::handle mapping, const std::vector<PortInfo>& inputs, int device_id)
    : device_id_(device_id) {
  const auto values =
      nb::borrow<nb::dict>(PyDict_CheckExact(mapping.ptr()) ? nb::borrow(mapping) : nb::builtins()["dict"](mapping));
  arrays_.reserve(values.size());
  for (const auto [key, value] : values) {
    std::string name;
    if (!nb::try_cast(key, name)) {
      fail(ErrorKind::kInvalidArgument, "the name of an input must be a str, got {}", nb::inst_name(key).c_str());
    }
    const auto port = std::ranges::find(inputs, name, &PortInfo::name);
    try {
      feeds_[name] = borrow_datum(value, port == inputs.end() ? nullptr : &*port);
    } catch (const Error& error) {
      throw error.within(fmt::format("input '{}'", name));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      fail(ErrorKind::kInvalidArgument, "input '{}': {}", name, nb::str(error.value()).c_str());
    }
  }
}

// The port is null for a name that the session will refuse, or that of an initializer.
Datum BorrowedFeeds::borrow_datum(nb::handle value, const PortInfo* port) {
  if (value.is_none()) return std::monostate();
  if (is_foreign(value)) return borrow_value(value);
  if (port == nullptr) return borrow_tensor(value, std::nullopt);
  if (nb::isinstance<nb::dict>(value)) {
    const auto map = nb::borrow<nb::dict>(value);
    const DType key_type = port->type.starts_with("map(string") ? DType::kString : DType::kInt64;
    return Maps{borrow_tensor(map.keys(), key_type), borrow_tensor(map.values(), port->dtype)};
  }
  if (!is_list(value) || !port->type.contains("seq(")) return borrow_tensor(value, port->dtype);
  Sequence sequence;
  for (const nb::handle item : value) sequence.push_back(borrow_tensor(item, port->dtype));
  return sequence;
}

Tensor BorrowedFeeds::borrow_tensor(nb::handle value, std::optional<DType> declared) {
  nb::object& held = arrays_.emplace_back(dense_array(value));
  if (declared && takes_declared_type(value, as_array(held), *declared)) {
    held = dense_array(value, PyArray_DescrFromType(numpy_type(*declared)));
  }
  return borrow_dense(held);
}

Datum BorrowedFeeds::borrow_value(nb::handle foreign) {
  const auto& value =
      nb::cast<const Value&>(arrays_.emplace_back(nb::module_::import_("glowplug.values").attr("core_value")(foreign)));
  if (value.is_on_device()) check_card(value.device_id, device_id_);
  uses_device_ |= value.is_on_device();
  return value.datum;
}

void BorrowedFeeds::await() const {
  if (uses_device_) wait_for_default_stream(device_id_);
}

void check_card(int card, int device_id) {
  if (card != device_id)
    fail(ErrorKind::kInvalidArgument, "it is on GPU {}, but the session's device_id is {}", card, device_id);
}

Value value_of_array(nb::handle array) {
  const nb::object held = dense_array(array);
  const Tensor tensor = borrow_dense(held);
  if (tensor.owner()) return {tensor};
  return {Tensor(tensor.dtype(), tensor.extents(), tensor.data(), keep_alive(held)), 0,
          PyArray_ISWRITEABLE(as_array(held)) != 0};
}

nb::object to_python(Datum datum) {
  if (auto* tensor = std::get_if<Tensor>(&datum)) return tensor_to_python(std::move(*tensor));
  if (const auto* maps = std::get_if<Maps>(&datum)) return maps_to_python(*maps);
  auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr) return nb::none();
  nb::list arrays;
  for (Tensor& tensor : *sequence) arrays.append(tensor_to_python(std::move(tensor)));
  return arrays;
}

}  // namespace glowplug::python
