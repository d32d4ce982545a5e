#include <algorithm>
#include <unordered_map>

#include "onnx/expansion.h"
#include "onnx/host_call.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// An n-gram is its tokens in a row, each with its length in front.
std::string token_at(const Tensor& tokens, int64_t index) {
  const std::string text =
      tokens.dtype() == DType::kString ? tokens.as<std::string>()[index] : std::to_string(tokens.integer_at(index));
  return std::to_string(text.size()) + ":" + text;
}

class Vectorizer {
 public:
  explicit Vectorizer(const Node& node)
      : shortest_(node.get<int64_t>("min_gram_length")),
        longest_(node.get<int64_t>("max_gram_length")),
        most_skipped_(node.get<int64_t>("max_skip_count")),
        mode_(node.choice("mode", {"TF", "IDF", "TFIDF"})) {
    const Tensor pool = tensor_attribute(node, node.has("pool_strings") ? "pool_strings" : "pool_int64s");
    const auto& columns = node.get<Extents>("ngram_indexes");
    require(!columns.empty() && std::ranges::min(columns) >= 0, "ngram_indexes is empty or has a negative entry");
    width_ = std::ranges::max(columns) + 1;
    weights_ = mode_ == "TF" ? std::vector<double>{} : node.get("weights", std::vector<double>{});
    weights_.resize(width_, 1);

    Extents starts = node.get<Extents>("ngram_counts");
    starts.push_back(pool.size());
    require(starts.front() >= 0 && std::ranges::is_sorted(starts), "ngram_counts does not suit the pool");
    size_t count = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      for (int64_t first = starts[length - 1]; first + length <= starts[length]; first += length) {
        require(count < columns.size(), "the pool has more n-grams than ngram_indexes");
        columns_[gram(pool, first, length, 1)] = columns[count++];
      }
    }
  }

  void operator()(HostCall& call) const {
    const Tensor x = call.to_host(call.tensor(0));
    require(x.rank() <= 2, "the input has rank {}, expected 1 or 2", x.rank());
    const int64_t rows = x.rank() == 2 ? x.extents()[0] : 1;
    const int64_t length = x.rank() == 0 ? 1 : x.extents().back();
    const Tensor result(DType::kFloat32, x.rank() == 2 ? Extents{rows, width_} : Extents{width_});
    std::ranges::fill(result.as<float>(), 0);
    for (int64_t row = 0; row < rows; ++row)
      add_up(x, row * length, (row + 1) * length, result.as<float>().subspan(row * width_, width_));
    call.outputs = {{result}};
  }

 private:
  static std::string gram(const Tensor& tokens, int64_t first, int64_t length, int64_t step) {
    std::string text;
    for (int64_t i = 0; i < length; ++i) text += token_at(tokens, first + i * step);
    return text;
  }

  void add_up(const Tensor& tokens, int64_t begin, int64_t end, std::span<float> counts) const {
    for (int64_t length = std::max<int64_t>(shortest_, 1); length <= std::min(longest_, end - begin); ++length) {
      for (int64_t skipped = 0; skipped <= (length == 1 ? 0 : std::min(most_skipped_, end - begin)); ++skipped) {
        for (int64_t first = begin; first + (length - 1) * (skipped + 1) < end; ++first) {
          const auto found = columns_.find(gram(tokens, first, length, skipped + 1));
          if (found == columns_.end()) continue;
          float& count = counts[found->second];
          count = (mode_ == "IDF" ? 0 : count) + static_cast<float>(weights_[found->second]);
        }
      }
    }
  }

  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  std::string mode_;
  int64_t width_ = 0;
  std::vector<double> weights_;  // by column
  std::unordered_map<std::string, int64_t> columns_;
};

}  // namespace

void add_ngrams(Registry& registry) {
  registry.add_expanded("TfIdfVectorizer",
                        [](Expansion& e) { e.add(e.own({.run = Vectorizer(e.node)}), e.node.inputs, e.node.outputs); });
}

}  // namespace glowplug::importer
