#include "session/model_tools.h"

#include "onnx/parsed_model.h"

namespace glowplug {

CalibrationTable blank_table(const std::filesystem::path& model) {
  CalibrationTable table;
  importer::ParsedModel::with_file(model, {}, [&](auto& parsed) { table = importer::blank_table(parsed); });
  return table;
}

void write_qdq_model(const std::filesystem::path& model, const CalibrationTable& table, const Options& options,
                     const std::filesystem::path& target) {
  importer::ParsedModel::with_file(model, {}, [&](auto& parsed) {
    importer::quantize(parsed, {table, options.fp32_nodes});
    parsed.save(target);
  });
}

}  // namespace glowplug
