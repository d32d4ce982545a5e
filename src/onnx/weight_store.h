#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx/archive.h"
#include "onnx/file_bytes.h"

namespace glowplug::importer {

// Finds the bytes of tensors that are not in their own message: those skipped in the model's file, and external data.
class WeightStore {
 public:
  struct Bytes {
    std::string_view view;
    std::shared_ptr<const void> file;
  };
  using Entries = std::map<std::string, std::string, std::less<>>;  // a TensorProto's external_data

  // External data is in `packed`, which lies in the model's file too, or else beside `model_path`.
  WeightStore(std::shared_ptr<const FileBytes> model_file, std::vector<std::string_view> skipped,
              std::optional<std::filesystem::path> model_path, Sections packed = {});

  // `size` stands in for a missing length.
  Bytes find(const Entries& entries, size_t size);
  std::vector<std::shared_ptr<const FileBytes>> files() const;
  const std::map<std::string, std::shared_ptr<const FileBytes>>& external_files() const { return external_; }

 private:
  std::shared_ptr<const FileBytes> model_file_;
  std::vector<std::string_view> skipped_;
  std::optional<std::filesystem::path> model_path_;
  Sections packed_;
  std::map<std::string, std::shared_ptr<const FileBytes>> external_;
};

// The file that a model names. Throws if it is missing or outside the model's folder, or if the model has no path.
std::filesystem::path resolve_external(const std::optional<std::filesystem::path>& model_path,
                                       const std::string& location);

}  // namespace glowplug::importer
