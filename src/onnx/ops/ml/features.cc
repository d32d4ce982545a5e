// Operators that prepare features, or name results.
#include <algorithm>
#include <map>

#include "ir/interpreter.h"
#include "onnx/host_call.h"
#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"

namespace glowplug::importer {
namespace {

// Equality under which a NaN is itself.
Expr same(const Expr& a, const Expr& b) {
  return is_float(a.dtype()) ? equal(a, b) | (is_nan(a) & is_nan(b)) : equal(a, b);
}

Expr matches(const Expr& x, const Expr& keys) { return same(x.unsqueeze(x.rank()), keys); }

// Of equal keys, the last one counts.
void look_up(Lowering& c, const Expr& keys, const Expr& values) {
  const Expr x = c.input(0);
  c.expect_size("the number of values", values.size(0), keys.size(0));
  const DType dtype = values.dtype();
  const char* name = c.node.has("default_tensor") ? "default_tensor"
                     : dtype == DType::kString    ? "default_string"
                     : is_float(dtype)            ? "default_float"
                                                  : "default_int64";
  const Expr table = concat({c.attribute(name).flatten().cast(dtype), values}, 0);
  const Expr rows = where(matches(x, keys), c.iota(keys.size(0)) + 1, 0).reduce(Reduction::kMax, {x.rank()});
  c.set(table.take(0, rows.squeeze(x.rank())));
}

void map_categories(Lowering& c, const Expr& strings, const Expr& integers) {
  const bool from_strings = c.input(0).dtype() == DType::kString;
  look_up(c, from_strings ? strings : integers, from_strings ? integers : strings);
}

void label_encoder(Lowering& c) {
  if (c.node.opset < 2)
    return map_categories(c, c.attribute("classes_strings"), c.iota(c.attribute("classes_strings").size(0)));
  look_up(c, c.attribute(any_of(c.node, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"})),
          c.attribute(any_of(c.node, {"values_tensor", "values_strings", "values_int64s", "values_floats"})));
}

void one_hot_encoder(Lowering& c) {
  const Expr categories = c.attribute(any_of(c.node, {"cats_strings", "cats_int64s"}));
  const Expr is_hot = matches(c.input(0).cast(categories.dtype()), categories);
  if (!c.node.flag("zeros")) {
    const Expr all_known = is_hot.reduce(Reduction::kMax, {-1}).flatten().reduce(Reduction::kMin, {0});
    require(c.assume.equal(c.read("all known", all_known)[0], 1), "the input has an unknown category, and zeros is 0");
  }
  c.set(is_hot.cast(DType::kFloat32));
}

void imputer(Lowering& c) {
  const Expr x = c.input(0);
  const bool has_floats = is_float(x.dtype());
  const Expr missing = c.attribute(has_floats ? "replaced_value_float" : "replaced_value_int64").cast(x.dtype());
  c.set(where(same(x, missing),
              c.attribute(has_floats ? "imputed_value_floats" : "imputed_value_int64s").cast(x.dtype()), x));
}

void normalizer(Lowering& c) {
  const Expr x = c.input(0).cast(DType::kFloat32);
  const std::string_view kind = c.node.choice("norm", {"MAX", "L1", "L2"});
  const Expr norm = kind == "MAX"  ? x.reduce(Reduction::kMax, {-1})
                    : kind == "L1" ? abs(x).sum(-1)
                                   : sqrt((x * x).sum(-1));
  c.set(where(equal(norm, 0), x, x / norm));
}

void scaler(Lowering& c) {
  const DType dtype = c.input(0).dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  c.set(((c.input(0).cast(dtype) - c.attribute("offset").cast(dtype)) * c.attribute("scale").cast(dtype))
            .cast(DType::kFloat32));
}

void feature_vectorizer(Lowering& c) {
  const auto& widths = c.node.get<Extents>("inputdimensions");
  require(widths.size() == c.node.inputs.size(), "it has {} inputs, but {} inputdimensions", c.node.inputs.size(),
          widths.size());
  std::vector<Expr> parts;
  for (Expr x : c.inputs()) {
    x = (x.rank() < 2 ? x.reshape({1, x.count()})
                      : x.reshape({x.size(0), element_count(part_of(x.shape(), 1, x.rank()))}))
            .cast(DType::kFloat32);
    parts.push_back(x.pad(1, 0, widths[parts.size()] - x.size(1), x.like(0)));
  }
  c.set(concat(parts, 1));
}

void array_feature_extractor(Lowering& c) {
  const Expr x = c.input(0).rank() == 1 ? c.input(0).unsqueeze(0) : c.input(0);
  c.set(x.take(normalize_axis(-1, x.rank()), c.input(1).flatten()));
}

void zip_map(HostCall& call) {
  const Tensor keys = tensor_attribute(call.node, any_of(call.node, {"classlabels_strings", "classlabels_int64s"}));
  const Tensor x = call.to_host(call.tensor(0));
  require((x.rank() == 1 || x.rank() == 2) && x.extents().back() == keys.size(),
          "the input has shape {}, expected rows of {}", to_string(x.extents()), keys.size());
  call.outputs = {{Maps{keys, x.viewed_as({x.size() / keys.size(), keys.size()})}}};
}

const Maps& map_input(const HostCall& call) {
  const auto* map = std::get_if<Maps>(&call.inputs[0].datum);
  require(map != nullptr && map->values.rank() == 1, "expected one map, got {}", kind_of(call.inputs[0].datum));
  return *map;
}

// The map's values at the given keys, as `dtype`. A key that it lacks gives `absent`.
Tensor values_at(const Maps& map, const Tensor& keys, DType dtype, const std::string& absent) {
  require(keys.dtype() == map.keys.dtype(), "the keys have type {}, expected {}", name_of(map.keys.dtype()),
          name_of(keys.dtype()));
  const auto text = [](const Tensor& x, int64_t i) {
    return x.dtype() == DType::kString ? x.as<std::string>()[i] : std::to_string(x.integer_at(i));
  };
  std::map<std::string, int64_t> rows;
  for (int64_t i = 0; i < map.keys.size(); ++i) rows[text(map.keys, i)] = i + 1;
  const Tensor chosen(DType::kInt64, {1, keys.size()});
  for (int64_t i = 0; i < keys.size(); ++i) chosen.set_integer(i, rows[text(keys, i)]);
  const Tensor filler(DType::kString, {1});
  filler.as<std::string>()[0] = absent;

  Assumptions none;
  ir::Builder builder(none);
  const auto constant = [&](const Tensor& tensor) { return Expr(builder, builder.constant(tensor)); };
  return ir::evaluate_constant(
      concat({constant(filler).cast(dtype), constant(map.values).cast(dtype)}, 0).take(0, constant(chosen)).value());
}

void dict_vectorizer(HostCall& call) {
  const Maps& map = map_input(call);
  const Tensor vocabulary = tensor_attribute(call.node, any_of(call.node, {"string_vocabulary", "int64_vocabulary"}));
  call.outputs = {{values_at(map, vocabulary, map.values.dtype(), map.values.dtype() == DType::kString ? "" : "0")}};
}

void cast_map(HostCall& call) {
  const Maps& map = map_input(call);
  const bool is_dense = call.node.choice("map_form", {"DENSE", "SPARSE"}) == "DENSE";
  const Tensor keys(DType::kInt64, {is_dense ? map.keys.size() : call.node.get<int64_t>("max_map")});
  for (int64_t i = 0; i < keys.size(); ++i) keys.set_integer(i, is_dense ? map.keys.integer_at(i) : i);
  std::ranges::sort(keys.as<int64_t>());
  const std::string_view target = call.node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"});
  const DType dtype = target == "TO_FLOAT" ? DType::kFloat32 : target == "TO_INT64" ? DType::kInt64 : DType::kString;
  call.outputs = {{values_at(map, keys, dtype, "0")}};
}

}  // namespace

void add_ml_features(Registry& registry) {
  registry.add("ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor);
  registry.add("ai.onnx.ml.Binarizer",
               [](Lowering& c) { c.set((c.input(0) > c.node.get<double>("threshold")).cast(c.input(0).dtype())); });
  registry.add("ai.onnx.ml.CategoryMapper",
               [](Lowering& c) { map_categories(c, c.attribute("cats_strings"), c.attribute("cats_int64s")); });
  registry.add("ai.onnx.ml.FeatureVectorizer", feature_vectorizer);
  registry.add("ai.onnx.ml.Imputer", imputer);
  registry.add("ai.onnx.ml.LabelEncoder", label_encoder);
  registry.add("ai.onnx.ml.Normalizer", normalizer);
  registry.add("ai.onnx.ml.OneHotEncoder", one_hot_encoder);
  registry.add("ai.onnx.ml.Scaler", scaler);
  registry.add_host("ai.onnx.ml.CastMap", cast_map);
  registry.add_host("ai.onnx.ml.DictVectorizer", dict_vectorizer);
  registry.add_host("ai.onnx.ml.ZipMap", zip_map);
}

}  // namespace glowplug::importer
