#include "cli/test/test.h"

#include <algorithm>

#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

using enum Outcome::Status;

void show(const Outcome& outcome) {
  if (outcome.status == kSkipped || outcome.message.empty()) return;
  fmt::print("{} {}: {}\n", outcome.status == kFailed ? "FAILED" : "passed", one_line(outcome.name),
             one_line(outcome.message));
  std::fflush(stdout);
}

}  // namespace

bool test(const TestSettings& settings, const Options& options) {
  const std::vector<Case> cases = find_cases(settings);
  const auto known =
      settings.known_failures.empty() ? std::vector<std::string>{} : read_case_names(settings.known_failures);
  std::vector<Outcome> outcomes(cases.size());
  size_t done = 0;
  const auto check = [&](size_t index) { return check_case(cases[index], settings, options); };
  run_in_workers(cases.size(), settings.workers, settings.timeout_seconds, check,
                 [&](size_t index, Verdict verdict, double seconds) {
                   const bool is_known = std::ranges::contains(known, cases[index].name);
                   if (is_known && verdict.passed) verdict.message = "it is listed as a known failure";
                   outcomes[index] = {cases[index].name,
                                      verdict.passed ? kPassed
                                      : is_known     ? kSkipped
                                                     : kFailed,
                                      std::move(verdict.message), seconds};
                   show(outcomes[index]);
                   show_progress(++done, cases.size());
                 });
  fmt::print("{} passed, {} failed, {} skipped\n", count_with(outcomes, kPassed), count_with(outcomes, kFailed),
             count_with(outcomes, kSkipped));
  if (!settings.json.empty()) write_file(settings.json, {json_report(outcomes)});
  if (!settings.junit.empty()) write_file(settings.junit, {junit_report(outcomes)});
  return count_with(outcomes, kFailed) == 0;
}

}  // namespace glowplug::cli
