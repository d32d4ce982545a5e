#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>

#include "cli/commands.h"
#include "cli/text.h"
#include "core/log.h"
#include "session/model_tools.h"

namespace glowplug::cli {
namespace {

using Errors = std::vector<double>;

// Infinities and NaNs must be in the same places, and then count for nothing.
double relative_error(const Tensor& got, const Tensor& expected) {
  if (got.dtype() != expected.dtype() || got.extents() != expected.extents()) return INFINITY;
  if (got.dtype() == DType::kString) {
    return std::ranges::equal(got.as<std::string>(), expected.as<std::string>()) ? 0 : INFINITY;
  }
  double difference = 0;
  double size = 0;
  for (int64_t i = 0, count = got.size(); i < count; ++i) {
    const double actual = got.float_at(i);
    const double wanted = expected.float_at(i);
    if (std::isfinite(actual) && std::isfinite(wanted)) {
      difference += (actual - wanted) * (actual - wanted);
      size += wanted * wanted;
    } else if (actual != wanted && !(std::isnan(actual) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

Sequence tensors_in(const Datum& datum) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return {*tensor};
  if (const auto* maps = std::get_if<Maps>(&datum)) return {maps->keys, maps->values};
  return std::holds_alternative<Sequence>(datum) ? std::get<Sequence>(datum) : Sequence();
}

Errors errors_of(const std::vector<Datum>& got, const std::vector<Datum>& expected) {
  Errors errors;
  for (size_t i = 0; i < got.size(); ++i) {
    const Sequence actual = tensors_in(got[i]);
    const Sequence wanted = tensors_in(expected[i]);
    double& worst = errors.emplace_back(actual.size() == wanted.size() ? 0 : INFINITY);
    for (size_t j = 0; j < std::min(actual.size(), wanted.size()); ++j) {
      worst = std::max(worst, relative_error(actual[j], wanted[j]));
    }
  }
  return errors;
}

double usual_tolerance(const Options& options, Device device) {
  if (options.int8) return 1e-1;
  if (options.precision == Precision::kBf16) return 5e-2;
  return device == Device::kCpu || options.precision == Precision::kFp32 ? 1e-4 : 1e-2;
}

// Nothing is fused, so that it shares as little as it can with what it judges.
Options reference_options(const Options& tested) {
  return {.device = Device::kCpu,
          .is_precision_chosen = true,
          .threads = tested.threads,
          .optimize = false,
          .original_model_folder = tested.original_model_folder};
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : one_line(text)) word += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return word + "'";
}

// Finds where an error starts by running ever shorter parts of the model, each fused as the whole is.
class Search {
 public:
  using Nodes = std::set<size_t>;

  Search(const ModelRequest& request, Feeds feeds, double tolerance)
      : request_(request),
        feeds_(std::move(feeds)),
        tolerance_(tolerance),
        nodes_(outline_file(request.model, {.original_folder = request.options.original_model_folder})) {
    for (size_t node = 0; node < nodes_.size(); ++node) {
      std::erase(nodes_[node].outputs, "");
      if (nodes_[node].origin.op_type == "Constant") continue;
      for (const std::string& output : nodes_[node].outputs) producers_[output] = node;
    }
  }

  const ir::Origin& origin(size_t node) const { return nodes_[node].origin; }
  size_t producer(const std::string& value) const { return producers_.at(value); }

  // Of these values, or of the model's outputs if there are none.
  Errors errors(const Options& options, const std::vector<std::string>& values = {}) const {
    const auto run = [&](const Options& how) { return Session::from_file(request_.model, how, values).run(feeds_); };
    return errors_of(run(options), run(reference_options(options)));
  }
  double error(const Options& options, size_t node) const {
    return std::ranges::max(errors(options, nodes_[node].outputs));
  }

  // A bisection: a node that agrees clears all that it is computed from.
  size_t first_to_diverge(const Options& options, size_t diverging) const {
    Nodes suspects = sources(diverging);
    for (suspects.erase(diverging); !suspects.empty();) {
      const size_t middle = *std::next(suspects.begin(), std::ssize(suspects) / 2);
      const bool diverges = error(options, middle) > tolerance_;
      const Nodes upstream = sources(middle);
      std::erase_if(suspects, [&](size_t node) { return node == middle || upstream.contains(node) != diverges; });
      if (diverges) diverging = middle;
    }
    return diverging;
  }

  // A node may only magnify the rounding of earlier ones, so the list reaches back until the node agrees.
  void protect(size_t node, Options& options, std::vector<std::string>& list) const {
    constexpr int kFurthest = 16;
    for (int steps = 0; steps <= kFurthest; steps = std::max(1, 2 * steps)) {
      for (const size_t source : sources(node, steps)) {
        const auto& [op_type, name] = origin(source);
        const bool can_be_listed = !name.contains(',') && name == one_line(name);
        const std::string& word = can_be_listed ? name : op_type;
        if (!std::ranges::contains(list, word)) list.push_back(word);
      }
      if (error(options, node) <= tolerance_) return;
    }
  }

 private:
  // The node, and those that it is computed from in up to this many steps.
  Nodes sources(size_t node, int steps = INT_MAX) const {
    Nodes found{node};
    for (std::vector<size_t> newest{node}; steps > 0 && !newest.empty(); --steps) {
      for (const size_t reader : std::exchange(newest, {})) {
        for (const std::string& name : nodes_[reader].reads) {
          const auto source = producers_.find(name);
          if (source != producers_.end() && found.insert(source->second).second) newest.push_back(source->second);
        }
      }
    }
    return found;
  }

  const ModelRequest& request_;
  Feeds feeds_;
  double tolerance_;
  std::vector<NodeOutline> nodes_;
  std::map<std::string, size_t> producers_;
};

void suggest_remedy(const Search& search, const Session& session, Options options, Errors errors, double tolerance) {
  constexpr int kMostCauses = 4;
  const bool is_on_gpu = session.device() == Device::kGpu;
  const bool is_narrow =
      options.int8 || options.precision == Precision::kBf16 || (is_on_gpu && options.precision == Precision::kFp16);
  std::vector<std::string>& list = is_narrow ? options.fp32_nodes : options.nodes_to_exclude;
  options.strict = false;
  for (int cause = 0; cause < kMostCauses && std::ranges::max(errors) > tolerance; ++cause) {
    const std::string& worst = session.outputs()[std::ranges::max_element(errors) - errors.begin()].name;
    const size_t node = search.first_to_diverge(options, search.producer(worst));
    fmt::print("{} {}, with an error of {:.1e}\n", cause == 0 ? "\nThe first to diverge is" : "The next is",
               one_line(search.origin(node).describe()), search.error(options, node));
    std::fflush(stdout);
    if (!is_narrow && !is_on_gpu) return fmt::print("The reference ran with\n  --option optimize=false\n");
    search.protect(node, options, list);
    errors = search.errors(options);
  }
  fmt::print("The worst output's error is {}{:.1e} with\n  --option {}\n",
             std::ranges::max(errors) > tolerance ? "still " : "", std::ranges::max(errors),
             shell_word(fmt::format("{}={}", is_narrow ? "fp32_nodes" : "nodes_to_exclude", fmt::join(list, ","))));
}

}  // namespace

bool check(const ModelRequest& request, double tolerance) {
  const Options options = request.options.with_environment();
  const Session session = Session::from_file(request.model, options);
  if (tolerance == 0) tolerance = usual_tolerance(options, session.device());
  const Feeds feeds = complete_feeds(session.inputs(), request.inputs);
  const Errors errors =
      errors_of(session.run(feeds), Session::from_file(request.model, reference_options(options)).run(feeds));

  std::vector<Row> rows = call_rows(session, feeds);
  rows.push_back({"tolerance", fmt::format("{:.1e}", tolerance)});
  print_table(rows, "ll");
  fmt::print("\n");
  rows = {{"output", "error", "verdict"}};
  const auto agrees = [&](double error) { return error <= tolerance; };
  for (size_t i = 0; i < errors.size(); ++i) {
    rows.push_back(
        {session.outputs()[i].name, fmt::format("{:.1e}", errors[i]), agrees(errors[i]) ? "agrees" : "DIVERGES"});
  }
  print_table(rows, "lrl");
  if (std::ranges::all_of(errors, agrees)) return true;
  std::fflush(stdout);
  set_log_level(LogLevel::kError);  // each part of the model would repeat the warnings of the whole
  suggest_remedy(Search(request, feeds, tolerance), session, options, errors, tolerance);
  return false;
}

}  // namespace glowplug::cli
