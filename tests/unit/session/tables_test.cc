// Operators whose own code walks tables or text, so that the sanitizers see it, on good tables and on bad.
#include "unit/session/text_models.h"

namespace glowplug {
namespace {

using testing::ElementsAre;

std::vector<Datum> run_alone(const std::string& constants, const std::string& node) {
  return load_text(fmt::format("g () => (y) <{}> {{ {} }}", constants, node)).run({});
}

Numbers run_tree(const std::string& yes, const std::string& targets) {
  return numbers_in(
      run_alone("float[3,1] x = {0, 1, 2}", fmt::format(R"(y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1,
      nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0], nodes_values = [1.0, 0.0, 0.0],
      nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = {}, nodes_falsenodeids = [2, 0, 0],
      target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = {}, target_weights = [5.0, 7.0]>(x))",
                                                        yes, targets))[0]);
}

TEST(Tables, ATreeIsCheckedBeforeItIsWalked) {
  const auto refuses = [](const char* words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); };
  EXPECT_THAT(run_tree("[1, 0, 0]", "[0, 0]"), ElementsAre(5, 5, 7));
  EXPECT_THAT([] { run_tree("[9, 0, 0]", "[0, 0]"); }, refuses("tree 0 has no node 9"));
  EXPECT_THAT([] { run_tree("[0, 0, 0]", "[0, 0]"); }, refuses("cycle"));
  EXPECT_THAT([] { run_tree("[1, 0, 0]", "[0, 1]"); }, refuses("target 1"));
}

TEST(Tables, NgramsAreCountedAcrossSkips) {
  EXPECT_THAT(
      numbers_in(run_alone("int64[5] x = {1, 2, 1, 3, 2}", R"(y = TfIdfVectorizer<mode = "TF", min_gram_length = 1,
      max_gram_length = 2, max_skip_count = 9, pool_int64s = [3, 1, 2], ngram_counts = [0, 1], ngram_indexes = [1, 0]>(x))")
                     [0]),
      ElementsAre(3, 1));
}

TEST(Tables, TextIsSplitCasedSortedAndParsed) {
  const Datum words =
      run_alone(R"(string[2] x = {" été  1e1", "2"}, int64[1] flat = {-1})", R"(parts, counts = StringSplit(x)
      row = Reshape(parts, flat)  upper = StringNormalizer<case_change_action = "UPPER">(row)  y = Unique(upper))")[0];
  EXPECT_THAT(std::get<Tensor>(words).as<std::string>(), ElementsAre("", "1E1", "2", "ÉTÉ"));
  EXPECT_THAT(numbers_in(run_alone(R"(string[2] x = {"1E1", " +2 "})", "y = Cast<to = 6>(x)")[0]), ElementsAre(10, 2));
}

TEST(Tables, SuppressionKeepsTheBestOfBoxesThatOverlap) {
  EXPECT_THAT(
      numbers_in(run_alone("float[1,3,4] b = {0,0,2,2, 2,2,0,0, 3,3,4,4}, float[1,1,3] s = {1, 3, 2}, int64 most = {9}",
                           "y = NonMaxSuppression(b, s, most)")[0]),
      ElementsAre(0, 0, 1, 0, 0, 2));
}

}  // namespace
}  // namespace glowplug
