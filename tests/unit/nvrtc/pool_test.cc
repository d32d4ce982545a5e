#include "nvrtc/pool.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <future>

#include "core/error.h"

namespace glowplug::nvrtc {
namespace {

using ::testing::HasSubstr;

Library library() { return Library::load(GLOWPLUG_NVRTC_LIBRARY).value(); }

Request storing(const std::string& number) {
  return {.source = "#include \"number.h\"\nextern \"C\" __global__ void store(int* x) { *x = NUMBER; }",
          .flags = {"-arch=compute_80"},
          .header_names = {"number.h"},
          .header_texts = {"#define NUMBER " + number},
          .wants_ptx = true};
}

TEST(Helper, GivesWhatThisProcessWould) {
  const Helper helper(library());
  for (const char* number : {"12345", "54321"})
    EXPECT_EQ(helper.compile(storing(number)), library().compile(storing(number)));
}

TEST(Helper, GivesNothingOnceItHasEnded) {
  const Helper helper(library());
  EXPECT_EQ(helper.compile(storing("undeclared")), std::nullopt);
  EXPECT_EQ(helper.compile(storing("1")), std::nullopt);
  EXPECT_EQ(Helper(library(), "no such program").compile(storing("1")), std::nullopt);
}

TEST(Pool, GivesEachThreadItsOwnKernelOrErrorAndLeavesNoProcess) {
  {
    Pool pool;
    const auto start = [&](const std::string& number) {
      return std::async(std::launch::async, [&pool, number] { return pool.compile(library(), storing(number)); });
    };
    std::vector<std::future<std::string>> images;
    images.reserve(5);
    for (int i = 0; i < 5; ++i) images.push_back(start(std::to_string(77700 + i)));
    std::future<std::string> broken = start("undeclared");
    for (int i = 0; i < 5; ++i) EXPECT_THAT(images[i].get(), HasSubstr(std::to_string(77700 + i)));
    EXPECT_THAT([&] { broken.get(); }, ::testing::ThrowsMessage<Error>(HasSubstr("undeclared")));
  }
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

}  // namespace
}  // namespace glowplug::nvrtc
