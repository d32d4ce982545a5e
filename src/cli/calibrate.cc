#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/histogram.h"
#include "cli/text.h"
#include "core/error.h"
#include "session/model_tools.h"

namespace glowplug::cli {
namespace {

namespace fs = std::filesystem;

struct Sample {
  fs::path place;
  std::vector<fs::path> files;
};

// Shorter names first, which puts input_2 ahead of input_10.
std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  std::ranges::sort(paths, {}, [](const fs::path& path) { return std::pair(path.string().size(), path); });
  return paths;
}

// ONNX's test data keeps expected outputs beside the inputs.
bool is_input_file(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".npy" || (extension == ".pb" && !path.filename().string().starts_with("output_"));
}

std::vector<Sample> find_samples(const fs::path& data) {
  if (!fs::is_directory(data)) fail(ErrorKind::kInvalidArgument, "--data: there is no folder '{}'", data.string());
  std::vector<Sample> samples;
  for (const fs::path& path : visible_entries(data)) {
    Sample sample{path, fs::is_directory(path) ? visible_entries(path) : std::vector{path}};
    std::erase_if(sample.files, std::not_fn(is_input_file));
    if (!sample.files.empty()) samples.push_back(std::move(sample));
  }
  if (samples.empty()) {
    fail(ErrorKind::kInvalidArgument, "{}: it has no .npy or .pb files, and no folders of them", data.string());
  }
  return samples;
}

// Runs the samples, and shows a visitor each value that the table names.
class Observer {
 public:
  using Visit = std::function<void(const std::string& name, std::span<const float> values)>;

  Observer(const ModelRequest& request, const CalibrationTable& table, std::vector<Sample> samples, size_t passes)
      : session_(open(request, table)), samples_(std::move(samples)), runs_(passes * samples_.size()) {}

  size_t samples() const { return samples_.size(); }

  void pass(const Visit& visit) {
    for (const Sample& sample : samples_) {
      const Feeds feeds = to_feeds(read_input_files(session_.inputs(), {.files = sample.files}));
      try {
        const std::vector<Datum> values = session_.run(feeds);
        for (size_t i = 0; i < values.size(); ++i) {
          visit(session_.outputs()[i].name, std::get<Tensor>(values[i]).as<float>());
        }
      } catch (const Error& error) {
        throw error.within(sample.place.string());
      }
      show_progress(++done_, runs_);
    }
  }

 private:
  static Session open(const ModelRequest& request, const CalibrationTable& table) {
    Options options = request.options;
    options.set("precision", "fp32");
    std::vector<std::string> names;
    for (const auto& [name, range] : table.ranges) names.push_back(name);
    return Session::from_file(request.model, options, std::move(names));
  }

  Session session_;
  std::vector<Sample> samples_;
  size_t runs_;
  size_t done_ = 0;
};

void find_largest(Observer& observer, CalibrationTable& table) {
  observer.pass([&](const std::string& name, std::span<const float> values) {
    float& largest = table.ranges.at(name);
    for (const float value : values) {
      if (!std::isfinite(value)) fail(ErrorKind::kInvalidArgument, "'{}' holds {}, so it has no range", name, value);
      largest = std::max(largest, std::abs(value));
    }
  });
}

void clip_outliers(Observer& observer, const CalibrateSettings& settings, CalibrationTable& table) {
  std::map<std::string, Histogram> histograms;
  for (const auto& [name, largest] : table.ranges) histograms.emplace(name, largest);
  observer.pass([&](const std::string& name, std::span<const float> values) { histograms.at(name).add(values); });
  for (const auto& [name, histogram] : histograms) {
    table.ranges[name] =
        settings.method == "entropy" ? histogram.least_divergent() : histogram.percentile(settings.percentile);
  }
}

// Before the samples run, which may take long.
void check_targets(const fs::path& model, const CalibrateSettings& settings) {
  for (const fs::path& target : {settings.table, settings.qdq_model}) {
    if (target.has_parent_path() && !fs::is_directory(target.parent_path())) {
      fail(ErrorKind::kInvalidArgument, "{}: there is no such folder to write in", target.string());
    }
    if (std::error_code absent; fs::equivalent(target, model, absent)) {
      fail(ErrorKind::kInvalidArgument, "{}: this would overwrite the model", target.string());
    }
  }
  if (settings.table == settings.qdq_model) fail(ErrorKind::kInvalidArgument, "--table and --qdq name the same file");
}

}  // namespace

void calibrate(const ModelRequest& request, const CalibrateSettings& settings) {
  check_targets(request.model, settings);
  CalibrationTable table = blank_table(request.model);
  const bool clips = settings.method != "minmax";
  Observer observer(request, table, find_samples(settings.data), clips ? 2 : 1);
  find_largest(observer, table);
  if (clips) clip_outliers(observer, settings, table);

  write_file(settings.table, {table.text()});
  fmt::print("{}: {} ranges, from {} samples\n", settings.table.string(), table.ranges.size(), observer.samples());
  if (settings.qdq_model.empty()) return;
  write_qdq_model(request.model, table, request.options, settings.qdq_model);
  fmt::print("{}: the quantised model\n", settings.qdq_model.string());
}

}  // namespace glowplug::cli
