#include "session/shape_profiles.h"

#include <algorithm>

#include "session/option_text.h"
#include "session/port_checks.h"

namespace glowplug::session {
namespace {

Extents read_extents(std::string_view text) {
  constexpr double kMostElements = 0x1p48;
  Extents extents;
  double elements = 1;
  for (const std::string& size : option_text::to_list(option_text::lowercase(text), 'x')) {
    extents.push_back(option_text::to_number<int64_t>(size));
    elements *= static_cast<double>(std::max<int64_t>(extents.back(), 1));
  }
  if (elements > kMostElements) throw option_text::BadValue{};
  return extents;
}

Extents fixed_extents(const importer::Port& input) {
  const auto is_fixed = [](const auto& axis) { return std::holds_alternative<int64_t>(axis); };
  if (!input.type.shape || !std::ranges::all_of(*input.type.shape, is_fixed)) {
    fail(ErrorKind::kInvalidArgument, "input '{}' is missing, and the model does not fix its shape", input.name);
  }
  Extents extents;
  for (const auto& axis : *input.type.shape) extents.push_back(std::get<int64_t>(axis));
  return extents;
}

Tensor placeholder(const importer::Port& input, Extents extents) {
  if (input.type.kind != importer::Type::Kind::kTensor || !input.type.dtype) {
    fail(ErrorKind::kInvalidArgument, "input '{}' is {}, and a profile takes only tensors", input.name,
         input.type.text);
  }
  Tensor tensor(*input.type.dtype, std::move(extents), nullptr, nullptr);
  check_feed(input, tensor);
  return tensor;
}

void add_fixed_inputs(Feeds& feeds, const importer::Model& model) {
  for (const importer::Port& input : model.graph.inputs) {
    if (feeds.contains(input.name) || input.type.is_optional || model.values[input.id].stored) continue;
    feeds[input.name] = placeholder(input, fixed_extents(input));
  }
}

// One set of feeds for each profile.
std::vector<Feeds> read_feeds(const std::string& key, std::string_view text, const importer::Model& model) try {
  const ShapeLists lists = read_shape_lists(text);
  std::vector<Feeds> all(lists.empty() ? 0 : lists.begin()->second.size());
  for (const auto& [name, shapes] : lists) {
    const importer::Port& input = model.graph.inputs[find_port(model.graph.inputs, name, "input")];
    if (shapes.size() != all.size()) {
      fail(ErrorKind::kInvalidArgument, "'{}' has {} shape(s), but '{}' has {}", name, shapes.size(),
           lists.begin()->first, all.size());
    }
    for (size_t i = 0; i < all.size(); ++i) all[i][name] = placeholder(input, shapes[i]);
  }
  for (Feeds& feeds : all) add_fixed_inputs(feeds, model);
  return all;
} catch (const Error& error) {
  throw error.within(key);
}

void check_order(const Feeds& smaller, const Feeds& larger) {
  if (!std::ranges::equal(smaller, larger, {}, &Feeds::value_type::first, &Feeds::value_type::first)) {
    fail(ErrorKind::kInvalidArgument, "the min, opt and max shapes of a profile must name the same inputs");
  }
  for (const auto& [name, datum] : smaller) {
    const Extents& low = std::get<Tensor>(datum).extents();
    const Extents& high = std::get<Tensor>(larger.at(name)).extents();
    if (!std::ranges::equal(low, high, std::less_equal())) {
      fail(ErrorKind::kInvalidArgument, "a profile needs min <= opt <= max on every axis, but '{}' goes from {} to {}",
           name, to_string(low), to_string(high));
    }
  }
}

}  // namespace

ShapeLists read_shape_lists(std::string_view text) {
  ShapeLists lists;
  for (const std::string& entry : option_text::to_list(text)) {
    const size_t colon = entry.rfind(':');  // a name may hold others
    try {
      if (colon == std::string::npos) throw option_text::BadValue{};
      lists[std::string(option_text::trimmed(entry.substr(0, colon)))].push_back(read_extents(entry.substr(colon + 1)));
    } catch (const option_text::BadValue&) {
      fail(ErrorKind::kInvalidArgument, "expected entries such as ids:1x128, got '{}'", entry);
    }
  }
  return lists;
}

std::vector<ShapeProfile> read_shape_profiles(const Options& options, const importer::Model& model) {
  const std::vector<Feeds> min = read_feeds("profile_min_shapes", options.profile_min_shapes, model);
  const std::vector<Feeds> opt = read_feeds("profile_opt_shapes", options.profile_opt_shapes, model);
  const std::vector<Feeds> max = read_feeds("profile_max_shapes", options.profile_max_shapes, model);
  if (min.size() != opt.size() || opt.size() != max.size()) {
    fail(ErrorKind::kInvalidArgument,
         "profile_min_shapes, profile_opt_shapes and profile_max_shapes hold {}, {} and {} profile(s), expected as "
         "many in each",
         min.size(), opt.size(), max.size());
  }
  std::vector<ShapeProfile> profiles;
  for (size_t i = 0; i < opt.size(); ++i) {
    check_order(min[i], opt[i]);
    check_order(opt[i], max[i]);
    profiles.push_back({min[i], opt[i], max[i]});
  }
  return profiles;
}

ShapeProfile fixed_profile(const importer::Model& model) try {
  Feeds feeds;
  add_fixed_inputs(feeds, model);
  return {feeds, feeds, feeds};
} catch (const Error& error) {
  throw error.within("compiling needs --shapes or a profile");
}

Feeds zeros_like(Feeds feeds) {
  for (auto& [name, datum] : feeds) {
    auto& tensor = std::get<Tensor>(datum);
    tensor = Tensor(tensor.dtype(), tensor.extents());
    if (tensor.dtype() != DType::kString) std::fill_n(static_cast<char*>(tensor.data()), tensor.bytes(), 0);
  }
  return feeds;
}

}  // namespace glowplug::session
