#include "tools.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "cpu/provider.h"
#include "gpu/provider.h"
#include "session/foreign_tensors.h"
#include "session/sample_inputs.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;

nb::dict describe_cpu() {
  const cpu::Report report = cpu::report();
  nb::dict facts;
  facts["cpu"] = report.processor;
  facts["cores"] = report.cores;
  facts["instruction_set"] = report.instruction_set;
  return facts;
}

nb::dict describe_gpu() {
  const gpu::Report report = gpu::report();
  nb::list cards;
  for (const gpu::Report::Card& card : report.cards) cards.append(nb::make_tuple(card.name, card.memory_bytes));
  nb::dict facts;
  facts["cards"] = cards;
  facts["cuda"] = report.driver_version;
  facts["nvrtc"] = report.nvrtc_version;
  facts["problems"] = report.problems;
  return facts;
}

// Only a tensor's name is read.
nb::tuple read_proto(const std::filesystem::path& path, const std::string& type) {
  if (!type.starts_with("tensor(")) return nb::make_tuple("", to_python(read_datum_proto(path, {.type = type})));
  auto [name, tensor] = read_tensor_proto(path);
  return nb::make_tuple(name, to_python(std::move(tensor)));
}

std::optional<DType> element_of(const std::string& type) {
  for (const auto& [first, last] : {std::pair(DType::kFloat32, DType::kUint64), {DType::kBfloat16, DType::kInt2}}) {
    for (int number = static_cast<int>(first); number <= static_cast<int>(last); ++number) {
      if (type == fmt::format("tensor({})", name_of(foreign_dtype(number)))) return foreign_dtype(number);
    }
  }
  return {};
}

nb::object sample(const std::string& name, const std::string& type, const Extents& extents, uint64_t seed) {
  std::mt19937_64 random(seed);
  return to_python(sample_input({name, type, element_of(type)}, extents, random));
}

}  // namespace

void bind_tools(nb::module_& module) {
  module.def("describe_cpu", &describe_cpu);
  module.def("describe_gpu", &describe_gpu);
  module.def("read_proto", &read_proto);
  module.def("sample_input", &sample);
  module.def("bytes_in_use_on_card", &bytes_in_use_on_card, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace glowplug::python
