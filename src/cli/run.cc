#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "cli/commands.h"
#include "cli/npy.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

namespace fs = std::filesystem;

// A tensor output, or one element of a sequence output. An empty sequence or optional has no tensor.
struct Output {
  std::string name;
  std::optional<Tensor> tensor;
};

std::vector<Output> flatten(const std::vector<std::string>& names, const std::vector<Datum>& data) {
  std::vector<Output> outputs;
  for (size_t i = 0; i < data.size(); ++i) {
    const auto* sequence = std::get_if<Sequence>(&data[i]);
    if (const auto* tensor = std::get_if<Tensor>(&data[i])) {
      outputs.push_back({names[i], *tensor});
    } else if (const auto* maps = std::get_if<Maps>(&data[i])) {
      outputs.push_back({names[i] + ".keys", maps->keys});
      outputs.push_back({names[i] + ".values", maps->values});
    } else if (sequence == nullptr || sequence->empty()) {
      outputs.push_back({names[i], std::nullopt});
    } else {
      for (size_t k = 0; k < sequence->size(); ++k)
        outputs.push_back({fmt::format("{}.{}", names[i], k), (*sequence)[k]});
    }
  }
  return outputs;
}

std::string statistics(const Tensor& tensor) {
  double least = NAN;
  double most = NAN;
  double sum = 0;
  const int64_t count = tensor.size();
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.float_at(i);
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    sum += value;
  }
  return fmt::format("(min {:.6g}, mean {:.6g}, max {:.6g})", least, sum / static_cast<double>(count), most);
}

std::string summarise(const Tensor& tensor) {
  constexpr int64_t kShown = 8;
  std::vector<std::string> words;
  for (int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) words.push_back(element_text(tensor, i));
  if (tensor.size() > kShown) {
    words.emplace_back("...");
    if (tensor.dtype() != DType::kString) words.push_back(statistics(tensor));
  }
  return fmt::to_string(fmt::join(words, " "));
}

// Gives each output a file of its own inside one folder, even where the file system ignores case.
class OutputFolder {
 public:
  OutputFolder(const RunSettings& settings, const std::vector<InputFile>& inputs)
      : folder_(settings.output_dir), format_(settings.output_format) {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) fail(ErrorKind::kInvalidArgument, "{}: cannot make the folder: {}", folder_.string(), error.message());
    for (const InputFile& input : inputs) {
      const fs::path name = input.path.filename();
      if (fs::equivalent(folder_ / name, input.path, error)) taken_.insert(lower_case(name.string()));
    }
  }

  std::string write(const std::string& name, const Tensor& tensor) {
    const bool as_npy = format_ == "npy" && npy_can_hold(tensor.dtype());
    const fs::path path = folder_ / claim(safe_stem(name), as_npy ? "npy" : "pb");
    if (as_npy) {
      write_npy(path, tensor);
    } else {
      write_tensor_proto(path, name, tensor);
    }
    return path.string();
  }

 private:
  static std::string safe_stem(const std::string& name) {
    constexpr size_t kLongest = 200;
    std::string stem = name.substr(0, kLongest);
    std::ranges::replace_if(
        stem, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '-'; }, '_');
    return stem.starts_with('.') || stem.starts_with('-') ? "_" + stem : stem;
  }

  std::string claim(const std::string& stem, std::string_view extension) {
    std::string file = fmt::format("{}.{}", stem, extension);
    for (int n = 2; !taken_.insert(lower_case(file)).second; ++n) file = fmt::format("{}-{}.{}", stem, n, extension);
    return file;
  }

  fs::path folder_;
  std::string format_;
  std::set<std::string> taken_;
};

}  // namespace

void run(const ModelRequest& request, const RunSettings& settings) {
  const Session session = Session::from_file(request.model, request.options);
  const std::vector<InputFile> inputs = read_input_files(session.inputs(), request.inputs);
  std::vector<std::string> names = settings.output_names;
  if (names.empty()) {
    for (const PortInfo& output : session.outputs()) names.push_back(output.name);
  }
  const std::vector<Output> outputs = flatten(names, session.run(to_feeds(inputs), names));

  std::optional<OutputFolder> folder;
  if (!settings.output_dir.empty()) folder.emplace(settings, inputs);
  std::vector<Row> rows;
  for (const auto& [name, tensor] : outputs) {
    if (tensor) {
      rows.push_back({name, describe(*tensor), folder ? folder->write(name, *tensor) : summarise(*tensor)});
    } else {
      rows.push_back({name, "empty"});
    }
  }
  print_table(rows, "lll");
}

}  // namespace glowplug::cli
