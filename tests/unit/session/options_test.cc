#include "session/ort_option_table.h"
#include "session/ort_providers.h"
#include "unit/session/on_device.h"

namespace glowplug {
namespace {

TEST(Options, EachDefaultInTheTableIsAccepted) {
  for (const OptionSpec& spec : option_table())
    EXPECT_NO_THROW(Options().set(spec.key, spec.default_value)) << spec.key;
}

TEST(Options, ValuesMayBeTypedLoosely) {
  Options options;
  options.set(" precision", "FP16 ");
  options.set("optimize", "False");
  options.set("op_types_to_exclude", "TopK, NonZero,");
  EXPECT_EQ(options.precision, Precision::kFp16);
  EXPECT_FALSE(options.optimize);
  EXPECT_THAT(options.op_types_to_exclude, testing::ElementsAre("TopK", "NonZero"));
}

TEST(Options, AMistakeGetsTheNearestKeyOrTheAllowedValues) {
  EXPECT_THAT([] { Options().set("thread", "2"); }, testing::ThrowsMessage<Error>(testing::HasSubstr("'threads'")));
  EXPECT_THAT([] { Options().set("device", "tpu"); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("auto|gpu|cpu")));
}

const std::string kTensorrt(kTensorrtProvider);
const std::string kCuda(kCudaProvider);
const std::string kCpu(kCpuProvider);

Options options_for(const std::vector<ProviderRequest>& providers) {
  Options options;
  apply_providers(options, providers);
  return options;
}

TEST(OrtOptions, EachNamesARowOfTheTableOrHasItsOwnEffect) {
  for (const OrtOption& option : ort_option_table()) {
    EXPECT_EQ(std::ranges::count(option_table(), option.key, &OptionSpec::key), option.apply ? 0 : 1) << option.name;
    EXPECT_NO_THROW(Options().set(option.name, "0")) << option.name;
  }
}

TEST(OrtOptions, TheListChoosesTheDevice) {
  EXPECT_EQ(options_for({}).device, Device::kAuto);
  EXPECT_EQ(options_for({{kCuda}}).device, Device::kGpu);
  EXPECT_EQ(options_for({{kTensorrt}, {kCpu}}).device, Device::kPreferGpu);
  EXPECT_EQ(options_for({{kCpu}, {kCuda}}).device, Device::kCpu);
  EXPECT_EQ(options_for({{kTensorrt}, {kCuda}, {kCpu}}).excluded_device, Device::kGpu);
  EXPECT_EQ(options_for({{kTensorrt}, {kCpu}, {kCuda}}).excluded_device, Device::kCpu);
  expect_error([] { options_for({{kCuda}, {"DmlExecutionProvider"}}); }, "unknown provider 'DmlExecutionProvider'");
}

TEST(OrtOptions, TheFirstProviderWins) {
  const Options options = options_for(
      {{kTensorrt,
        {{"device_id", "1"},
         {"trt_fp16_enable", "True"},
         {"trt_engine_cache_path", "a"},
         {"trt_timing_cache_path", "b"}}},
       {kCuda, {{"device_id", "2"}, {"gpu_mem_limit", "18446744073709551615"}, {"cudnn_conv_algo_search", "DEFAULT"}}},
       {kCpu, {{"arena_extend_strategy", "kSameAsRequested"}}}});
  EXPECT_EQ(options.device_id, 1);
  EXPECT_EQ(options.precision, Precision::kFp16);
  EXPECT_EQ(options.cache_dir, "a");
  EXPECT_EQ(options.gpu_mem_limit, UINT64_MAX);
  EXPECT_EQ(options_for({{kCpu}, {kTensorrt, {{"trt_fp16_enable", "1"}}}}).precision, Precision::kFp32);
}

TEST(OrtOptions, VariablesCountOnlyForTensorrtWithNoOptions) {
  const ScopedVariable fp16("ORT_TENSORRT_FP16_ENABLE", "1");
  const ScopedVariable path("ORT_TENSORRT_CACHE_PATH", "engines");
  EXPECT_EQ(options_for({{kTensorrt}}).precision, Precision::kFp16);
  EXPECT_EQ(options_for({{kTensorrt}}).cache_dir, "engines");
  EXPECT_EQ(options_for({{kTensorrt, {{"device_id", "0"}}}}).precision, Precision::kFp32);
  EXPECT_EQ(options_for({{kCuda}}).precision, Precision::kFp32);
  const ScopedVariable size("ORT_TENSORRT_MIN_SUBGRAPH_SIZE", "few");
  expect_error([] { options_for({{kTensorrt}}); }, "ORT_TENSORRT_MIN_SUBGRAPH_SIZE: ");
}

TEST(OrtOptions, WhatCannotBeDoneIsSaid) {
  expect_error([] { Options().set("trt_dla_enable", "True"); }, "not on a DLA");
  expect_error([] { Options().set("trt_fp16_enabled", "1"); }, "the nearest is 'trt_fp16_enable'");
  expect_error([] { Options().set("trt_fp16_enable", "yes"); }, "'trt_fp16_enable' is 'yes', expected true|false");
}

TEST(OrtOptions, ThePrecisionVariableYieldsToAnyChoice) {
  const ScopedVariable precision("GLOWPLUG_PRECISION", " BF16 ");
  EXPECT_EQ(options_for({{kCuda, {{"device_id", "0"}}}}).with_environment().precision, Precision::kBf16);
  EXPECT_EQ(options_for({{kCuda, {{"precision", "fp32"}}}}).with_environment().precision, Precision::kFp32);
  EXPECT_EQ(options_for({{kTensorrt, {{"trt_fp16_enable", "0"}}}}).with_environment().precision, Precision::kFp32);
  const ScopedVariable typo("GLOWPLUG_PRECISION", "fp61");
  expect_error([] { Options().with_environment(); }, "GLOWPLUG_PRECISION: option 'precision' is 'fp61'");
}

TEST(OrtOptions, SessionEntriesSetOptions) {
  Options options;
  apply_session_entry(options, "session.disable_cpu_ep_fallback", "1");
  apply_session_entry(options, "glowplug.threads", "3");
  apply_session_entry(options, "session.intra_op.allow_spinning", "0");
  EXPECT_TRUE(options.strict);
  EXPECT_EQ(options.threads, 3);
}

}  // namespace
}  // namespace glowplug
