#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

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

  // With no `model_path`, external data is refused.
  WeightStore(std::shared_ptr<const FileBytes> model_file, std::vector<std::string_view> skipped,
              std::optional<std::filesystem::path> model_path);

  // `size` stands in for a missing length.
  Bytes find(const Entries& entries, size_t size);
  std::vector<std::shared_ptr<const FileBytes>> files() const;

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::shared_ptr<const FileBytes> model_file_;
  std::vector<std::string_view> skipped_;
  std::optional<std::filesystem::path> model_path_;
  std::map<std::string, std::shared_ptr<const FileBytes>> external_;
};

}  // namespace glowplug::importer
