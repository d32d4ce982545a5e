#include <algorithm>

#include "cli/json.h"
#include "cli/test/test.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

using enum Outcome::Status;

// Through JSON, which replaces the bytes that are not UTF-8.
std::string xml_text(const std::string& text) {
  std::string escaped;
  for (const char letter : Json::parse(to_text(one_line(text))).get<std::string>()) {
    const bool is_markup = std::string_view("<>&\"").contains(letter);
    escaped += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return escaped;
}

}  // namespace

int64_t count_with(const std::vector<Outcome>& outcomes, Outcome::Status status) {
  return std::ranges::count(outcomes, status, &Outcome::status);
}

std::string json_report(const std::vector<Outcome>& outcomes) {
  Json cases = Json::array();
  for (const auto& [name, status, message, seconds] : outcomes) {
    const char* word = status == kPassed ? "passed" : status == kFailed ? "failed" : "skipped";
    cases.push_back({{"name", name}, {"status", word}, {"message", message}, {"seconds", seconds}});
  }
  return to_text({{"passed", count_with(outcomes, kPassed)},
                  {"failed", count_with(outcomes, kFailed)},
                  {"skipped", count_with(outcomes, kSkipped)},
                  {"cases", cases}});
}

std::string junit_report(const std::vector<Outcome>& outcomes) {
  std::string xml = fmt::format("<testsuite name=\"glowplug\" tests=\"{}\" failures=\"{}\" skipped=\"{}\">\n",
                                outcomes.size(), count_with(outcomes, kFailed), count_with(outcomes, kSkipped));
  for (const auto& [name, status, message, seconds] : outcomes) {
    xml += fmt::format(R"(  <testcase classname="glowplug" name="{}" time="{:.3f}">)", xml_text(name), seconds);
    if (status != kPassed)
      xml += fmt::format(R"(<{} message="{}"/>)", status == kFailed ? "failure" : "skipped", xml_text(message));
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n";
}

}  // namespace glowplug::cli
