#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "core/datum.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace glowplug::importer {

class WeightStore;

Tensor to_tensor(const onnx::TensorProto& proto, WeightStore& store);
Tensor to_tensor(const onnx::SparseTensorProto& proto, WeightStore& store);
void from_tensor(const std::string& name, const Tensor& tensor, onnx::TensorProto& proto);

std::pair<std::string, Tensor> read_tensor_file(const std::filesystem::path& path);
Sequence read_sequence_file(const std::filesystem::path& path);
Datum read_optional_file(const std::filesystem::path& path);
void write_tensor_file(const std::filesystem::path& path, const std::string& name, const Tensor& tensor);

}  // namespace glowplug::importer
