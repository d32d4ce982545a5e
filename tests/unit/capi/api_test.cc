// The C API, through its C++ wrapper where that can express the call.
#include <gmock/gmock.h>

#include <glowplug/glowplug.hpp>
#include <thread>

namespace glowplug {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Session load(const std::string& graph, const Session::Options& options = {{"device", "cpu"}}) {
  return Session::from_bytes(R"(<ir_version: 10, opset_import: ["" : 21], metadata_props: ["labels" : "a,b"]>)" + graph,
                             options);
}

template <class T>
std::vector<T> listed(std::span<const T> values) {
  return {values.begin(), values.end()};
}

void expect_error(int32_t code, const std::string& words, const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "no error that says: " << words;
  } catch (const Exception& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(words));
  }
}

constexpr auto kNegate =
    "g (float[n,2] x) => (float[n,2] minus, float[n,2] same) { minus = Neg(x) same = Identity(x) }";
const std::vector<float> kPair{1, -2};

TEST(CApi, DescribesTheModel) {
  const Session session = load(kNegate);
  const glowplug_port& input = session.inputs()[0];
  EXPECT_STREQ(input.type, "tensor(float)");
  EXPECT_EQ(input.dtype, GLOWPLUG_FLOAT32);
  EXPECT_THAT(std::vector(input.shape, input.shape + input.rank), ElementsAre(-1, 2));
  EXPECT_STREQ(input.axis_names[0], "n");
  EXPECT_STREQ(session.outputs()[1].name, "same");
  EXPECT_STREQ(glowplug_session_metadata(session.get(), "labels"), "a,b");
  EXPECT_EQ(glowplug_session_metadata(session.get(), "other"), nullptr);
  EXPECT_EQ(glowplug_session_is_on_gpu(session.get()), 0);
}

TEST(CApi, ResultsOutliveTheSession) {
  const Result result = load(kNegate).run({{"x", kPair, {1, 2}}});
  EXPECT_THAT(listed(result.values<float>(0)), ElementsAre(-1, 2));
  EXPECT_THAT(listed(result.shape(1)), ElementsAre(1, 2));
  EXPECT_STREQ(result.tensors()[1].name, "same");
  expect_error(GLOWPLUG_INVALID_ARGUMENT, "element type", [&] { result.values<int32_t>(0); });
}

TEST(CApi, TakesAnEmptyTensorWithoutData) {
  const Result result = load(kNegate).run({{"x", GLOWPLUG_FLOAT32, {0, 2}, nullptr}});
  EXPECT_THAT(listed(result.shape(0)), ElementsAre(0, 2));
}

TEST(CApi, AnOutputMayOverwriteAnInput) {
  std::vector<float> x = kPair;
  std::vector<float> roomy(3, 9);
  load(kNegate).run({{"x", x, {1, 2}}}, {{"minus", x.data(), 8}, {"same", roomy.data(), 12}});
  EXPECT_THAT(x, ElementsAre(-1, 2));
  EXPECT_THAT(roomy, ElementsAre(1, -2, 9));
}

TEST(CApi, WritesNoBufferIfOneIsTooSmall) {
  std::vector<float> buffer(3, 9);
  expect_error(GLOWPLUG_INVALID_ARGUMENT, "'same' is float[1,2], which needs 8 bytes, but its buffer has 4", [&] {
    load(kNegate).run({{"x", kPair, {1, 2}}}, {{"minus", buffer.data(), 8}, {"same", &buffer[2], 4}});
  });
  EXPECT_THAT(buffer, ElementsAre(9, 9, 9));
}

TEST(CApi, PassesStrings) {
  const std::vector<glowplug_string> words{{"a\0b", 3}, {nullptr, 0}};
  const Result result = load("g (string[2] x) => (string[2] y) { y = StringConcat(x, x) }").run({{"x", words, {2}}});
  const auto doubled = result.values<glowplug_string>(0);
  EXPECT_EQ(std::string(doubled[0].data, doubled[0].size), std::string("a\0ba\0b", 6));
  EXPECT_EQ(doubled[1].size, 0);
}

TEST(CApi, RefusesBadCallsAndGoesOn) {
  const Session session = load(kNegate);
  const Input good("x", kPair, {1, 2});
  const void* misaligned = reinterpret_cast<const char*>(kPair.data()) + 1;
  const std::vector<std::pair<std::vector<Input>, std::string>> cases{
      {{}, "input 'x' is missing"},
      {{good, good}, "input 'x': it is given twice"},
      {{{"x", GLOWPLUG_FLOAT32, {1, 2}, nullptr}}, "input 'x': its address is null"},
      {{{"x", GLOWPLUG_FLOAT32, {1, 2}, misaligned}}, "not a multiple of 4"},
      {{{"x", GLOWPLUG_FLOAT32, {-1, 2}, kPair.data()}}, "negative"},
      {{{"x", GLOWPLUG_INT32, {1, 2}, kPair.data()}}, "has type int32, expected float"},
      {{{"x", GLOWPLUG_FLOAT32, {1, 2}, kPair.data(), 7}}, "its memory is 7"},
      {{{"x", GLOWPLUG_FLOAT32, {1, 2}, kPair.data(), GLOWPLUG_DEVICE}}, "the session runs on the CPU"}};
  for (const auto& bad : cases) expect_error(GLOWPLUG_INVALID_ARGUMENT, bad.second, [&] { session.run(bad.first); });
  expect_error(GLOWPLUG_INVALID_ARGUMENT, "its shape needs 4", [&] { session.run({{"x", kPair, {2, 2}}}); });
  expect_error(GLOWPLUG_INVALID_ARGUMENT, "call is NULL", [&] {
    glowplug_result* result = nullptr;
    check(glowplug_session_run(session.get(), nullptr, &result));
  });
  EXPECT_THAT(listed(session.run({good}).values<float>(0)), ElementsAre(-1, 2));
}

TEST(CApi, ReportsEachKindOfError) {
  expect_error(GLOWPLUG_INVALID_MODEL, "empty", [] { Session::from_bytes(""); });
  expect_error(GLOWPLUG_INVALID_ARGUMENT, "'threads'", [] { load(kNegate, {{"thread", "1"}}); });
  expect_error(GLOWPLUG_UNSUPPORTED, "only tensors",
               [] { load("g (float[2] x) => (seq(float[1]) y) { y = SplitToSequence(x) }").run({{"x", kPair, {2}}}); });
}

TEST(CApi, StopsAnEndlessLoop) {
  const Session session = load(R"(g (float[2] x) => (float[2] y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[2] v) => (bool c, float[2] w) { w = Neg(v) }>
  })");
  const std::jthread runner([&](const std::stop_token& stop) {
    expect_error(GLOWPLUG_STOPPED, "stopped", [&] { session.run({{"x", kPair, {2}}}, {}, stop); });
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

TEST(CApiOnGpu, KeepsTensorsOnTheDeviceBetweenRuns) {
  const Session session = load(kNegate, {});
  if (glowplug_session_is_on_gpu(session.get()) == 0) GTEST_SKIP() << "no GPU";
  const Result first = session.run({{"x", kPair, {1, 2}}}, {{.name = "minus", .memory = GLOWPLUG_DEVICE}});
  const glowplug_tensor& minus = first.tensors()[0];
  ASSERT_EQ(minus.memory, GLOWPLUG_DEVICE);
  const Input resident("x", minus.dtype, {1, 2}, minus.data, minus.memory);
  const Result second =
      session.run({resident}, {{"same"}, {"minus", const_cast<void*>(minus.data), 8, GLOWPLUG_DEVICE}});
  EXPECT_THAT(listed(second.values<float>(0)), ElementsAre(-1, 2));
  EXPECT_THAT(listed(session.run({resident}).values<float>(1)), ElementsAre(1, -2));
}

}  // namespace
}  // namespace glowplug
