#include "unit/session/text_models.h"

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

}  // namespace
}  // namespace glowplug
