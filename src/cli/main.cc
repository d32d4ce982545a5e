#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/test/test.h"
#include "cli/text.h"
#include "core/error.h"
#include "core/log.h"
#include "cpu/provider.h"
#include "session/ort_providers.h"

namespace glowplug::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

std::string options_help() {
  std::string help = "Keys for --option:\n";
  for (const OptionSpec& option : option_table()) {
    help += fmt::format("  {}={}", option.key, option.values);
    if (!option.default_value.empty()) help += fmt::format(" (default {})", option.default_value);
    help += fmt::format("\n      {}\n", option.help);
  }
  return help;
}

void apply_option(Options& options, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "--option expects key=value, got '{}'", assignment);
  }
  options.set(trim(assignment.substr(0, equals)), trim(assignment.substr(equals + 1)));
}

// A flag that stands for `--option KEY=value`.
void add_shorthand(CLI::App& command, Options& options, const std::string& key) {
  const OptionSpec& spec = *std::ranges::find(option_table(), key, &OptionSpec::key);
  const auto apply = [&options, key](const std::string& value) { options.set(key, value); };
  command.add_option_function<std::string>("--" + key, apply, std::string(spec.help))
      ->type_name(std::string(spec.values));
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description, Options& options) {
  CLI::App& command = *app.add_subcommand(name, description);
  add_shorthand(command, options, "device");
  add_shorthand(command, options, "precision");
  command.add_flag("--strict", options.strict, "Make it an error for any node to fall back to the CPU");
  const auto apply = [&options](const std::vector<std::string>& assignments) {
    for (const std::string& assignment : assignments) apply_option(options, assignment);
  };
  command.add_option_function<std::vector<std::string>>("--option", apply, "Set an option from the list below")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command.add_flag_callback("-v,--verbose", [] { set_log_level(LogLevel::kVerbose); }, "Log what is compiled, and why");
  command.footer(options_help());
  return command;
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& description,
                            ModelRequest& request, const std::string& input_flags = "-i,--input") {
  CLI::App& command = add_command(app, name, description, request.options);
  command.add_option("model,--onnx", request.model, "An .onnx file, or a file in ONNX's text syntax")
      ->type_name("FILE");
  // CLI11's own message would name only the flag.
  command.parse_complete_callback([&request] {
    if (request.model.empty()) throw CLI::RequiredError("a model");
  });
  command.add_option("inputs", request.inputs.files, "Input files (.npy or .pb), bound by name or else in order")
      ->type_name("FILE");
  command.add_option(input_flags, request.inputs.assignments, "Read an input from an .npy or .pb file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  return command;
}

void add_generation_flags(CLI::App& command, InputSources& inputs) {
  command.add_option("--shapes", inputs.shapes, "Shapes of generated inputs, as in ids:1x128,mask:1x128")
      ->type_name("NAME:AxB,...")
      ->allow_extra_args(false);
  command.add_option("-f", inputs.axis_sizes, "The size of a named axis, as in batch:8; may be repeated")
      ->type_name("AXIS:N")
      ->allow_extra_args(false);
  command.add_option("-S,--seed", inputs.seed, "Seed of generated inputs")->capture_default_str();
}

void add_run_flags(CLI::App& command, RunSettings& settings) {
  command.add_option("--output", settings.output_names, "Give only this output; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  CLI::Option* folder =
      command.add_option("-o,--output-dir", settings.output_dir, "Write the outputs here, in place of a summary")
          ->type_name("DIR");
  command.add_option("--output-format", settings.output_format, "Format of the output files")
      ->check(CLI::IsMember({"npy", "pb"}))
      ->capture_default_str()
      ->needs(folder);
}

// onnxruntime_perf_test stops at either its seconds or its runs, and trtexec goes on until it has both.
struct BenchLength {
  std::string mode;
  std::optional<double> seconds;
  std::optional<int> runs;
  std::optional<double> duration;
  std::optional<int> iterations;

  void apply(BenchSettings& settings) const {
    if (mode.empty() && seconds && runs) throw CLI::ExcludesError("--seconds", "--runs");
    if (duration || iterations) {
      settings.least_calls = iterations.value_or(10);
      settings.least_seconds = duration.value_or(3);
    } else if (mode == "times" || (mode.empty() && runs)) {
      settings.least_calls = runs.value_or(1000);
      settings.least_seconds = 0;
    } else {
      settings.least_seconds = seconds.value_or(mode.empty() ? settings.least_seconds : 600);
    }
  }
};

void add_length_flags(CLI::App& command, BenchLength& length) {
  const auto add = [&](const char* flag, auto& value, const char* help, const CLI::Validator& check) {
    return command.add_option(flag, value, help)->check(check);
  };
  const std::array exact = {
      add("-t,--seconds", length.seconds, "How long to time calls for (default 2)", CLI::PositiveNumber),
      add("-r,--runs", length.runs, "Time exactly this many calls", CLI::PositiveNumber),
      add("-m", length.mode, "Which of -t (then 600) and -r (then 1000) counts", CLI::IsMember({"duration", "times"}))};
  for (CLI::Option* least :
       {add("--duration", length.duration, "Time for at least these seconds (3)", CLI::NonNegativeNumber),
        add("--iterations", length.iterations, "Time at least this many calls (10)", CLI::PositiveNumber)}) {
    for (CLI::Option* other : exact) least->excludes(other);
  }
}

void add_bench_flags(CLI::App& command, BenchSettings& settings, Options& options) {
  constexpr int kMostThreads = 1024;
  command.add_option("--warmup", settings.warmup, "Untimed calls after the first")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command.add_option("--warmUp", settings.warmup_ms, "Milliseconds of untimed calls")->check(CLI::NonNegativeNumber);
  command.add_option("-c,--concurrency", settings.concurrency, "Calls at a time")->check(CLI::Range(1, kMostThreads));
  command.add_flag("--noDataTransfers", settings.no_transfers, "Keep the inputs and outputs on the GPU");
  command.add_flag("-I", settings.ignores_test_data, "Generate inputs even if the model has a test_data_set_0");
  command.add_option_function<std::string>(
      "-x", [&options](const std::string& threads) { options.set("threads", threads); }, "The option threads");
  for (const char* type : {"fp16", "bf16", "int8"}) {
    const std::string key = fmt::format("trt_{}_enable", type);
    command.add_flag_callback(
        fmt::format("--{}", type), [&options, key] { options.set(key, "true"); }, "The option " + key);
  }
  command.add_flag("-A,-M,-s,--useCudaGraph,--useSpinWait", "No effect");
  command.add_flag("--json", settings.json, "Print JSON");
  command.add_flag("--profile", settings.profile, "Also list each kernel's time");
  command.add_option("--trace", settings.trace, "Write the kernels' times as a Chrome trace")->type_name("FILE");
}

void add_calibrate_flags(CLI::App& command, std::filesystem::path& model, CalibrateSettings& settings) {
  command.add_option("model", model, "An fp32 model")->type_name("FILE")->required();
  command.add_option("--data", settings.data, "Samples: a folder of input files for each, or else one file for each")
      ->type_name("DIR")
      ->required();
  command.add_option("--method", settings.method, "How to choose each range")
      ->check(CLI::IsMember({"minmax", "percentile", "entropy"}))
      ->capture_default_str();
  command.add_option("--percentile", settings.percentile, "The share of values that --method percentile keeps")
      ->check(CLI::Range(50.0, 100.0))
      ->capture_default_str();
  command.add_option("-o,--table", settings.table, "Where to write the table")
      ->type_name("FILE")
      ->capture_default_str();
  command.add_option("--qdq", settings.qdq_model, "Also write the quantised model")->type_name("FILE");
}

// The short flags with which onnx_test_runner and onnxruntime_perf_test set up a session.
void add_session_flags(CLI::App& command, Options& options) {
  const auto add = [&](const char* flag, const char* value, const char* help,
                       const std::function<void(const std::string&)>& apply) {
    return command.add_option_function<std::string>(flag, apply, help)->type_name(value);
  };
  add("-e", "PROVIDER", "cuda and tensorrt mean --device gpu", [&](const std::string& provider) {
    options.device = provider == "cpu" ? Device::kCpu : Device::kGpu;
  })->check(CLI::IsMember({"cpu", "cuda", "tensorrt"}));
  add("-o", "LEVEL", "0 means the option optimize=false", [&](const std::string& level) {
    options.optimize = level != "0";
  })->check(CLI::IsMember({"0", "1", "2", "3", "99"}));
  const auto apply_pairs = [&options](const std::function<void(Options&, std::string_view, std::string_view)>& apply) {
    return [&options, apply](const std::string& pairs) {
      for (const std::string_view pair : split(pairs, " ")) {
        if (pair.empty()) continue;
        const size_t bar = pair.find('|');
        if (bar == std::string_view::npos) fail(ErrorKind::kInvalidArgument, "expected key|value, got '{}'", pair);
        apply(options, pair.substr(0, bar), pair.substr(bar + 1));
      }
    };
  };
  add("-i", "'KEY|VALUE ...'", "Set options", apply_pairs(&Options::set));
  add("-C", "'KEY|VALUE ...'", "Session entries; glowplug.KEY sets an option", apply_pairs(apply_session_entry));
}

void add_test_flags(CLI::App& command, TestSettings& settings, Options& options) {
  settings.workers = settings.concurrent_runs = cpu::report().cores;
  const auto add_positive = [&](const char* flag, auto& value, const char* help) {
    command.add_option(flag, value, help)->check(CLI::PositiveNumber)->capture_default_str();
  };
  command.add_option("folders", settings.roots, "Where to look for .onnx files, at any depth")
      ->type_name("DIR")
      ->required();
  command.add_option("-n", settings.names, "Run only this case; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option_function<std::string>(
          "-d", [&options](const std::string& id) { options.set("device_id", id); }, "The option device_id")
      ->type_name("ID");
  add_positive("-j", settings.workers, "Models at a time, each in a process");
  add_positive("-c", settings.concurrent_runs, "Data sets at a time on one session");
  add_positive("-r", settings.repeats, "How often to run each data set");
  add_positive("--timeout", settings.timeout_seconds, "Seconds after which a case fails");
  command.add_option("-t,--rtol", settings.rtol, "Relative tolerance")->check(CLI::NonNegativeNumber);
  command.add_option("-a,--atol", settings.atol, "Absolute tolerance")->check(CLI::NonNegativeNumber);
  command.add_option("--known-failures", settings.known_failures, "Cases that may fail, one on each line")
      ->type_name("FILE");
  command.add_option("--json", settings.json, "Write the results as JSON")->type_name("FILE");
  command.add_option("--junit", settings.junit, "Write the results as JUnit XML")->type_name("FILE");
  command.add_flag("-A,-M,-x", "No effect: these tune parts of ONNX Runtime that Glowplug does not have");
}

void add_compile_command(CLI::App& app, ModelRequest& request) {
  Options& options = request.options;
  CLI::App& command = add_command(app, "compile", "Write a model together with its GPU kernels", options);
  const auto add = [&](const char* flag, const char* value, const char* help, std::vector<const char*> keys) {
    const auto apply = [&options, keys = std::move(keys)](const std::string& text) {
      for (const char* key : keys) options.set(key, text);
    };
    command.add_option_function<std::string>(flag, apply, help)->type_name(value);
  };
  command.add_option("model", request.model, "An .onnx file")->type_name("FILE")->required();
  add("-o,--output", "FILE", "Where to write it; NAME_ctx.onnx beside the model by default", {"context_file"});
  add("--arch", "sm_XX,...", "Architectures to compile for; the card's by default", {"context_archs"});
  add("--shapes", "NAME:AxB,...", "Shapes to compile for, in place of the profile_* options",
      {"profile_min_shapes", "profile_opt_shapes", "profile_max_shapes"});
  command.add_flag("--embed", options.context_embed, "Write one file, with no side file");
  command.add_flag("--strip-weights", options.context_strip_weights, "Leave the original model out");
  command.preparse_callback([&options](size_t) { options.gpu_tune = true; });
  command.callback([&] { fmt::print("Wrote {}\n", Session::compile(request.model, options).string()); });
}

int parse_and_execute(int argc, char** argv) {
  ModelRequest request;
  RunSettings run_settings;
  BenchSettings bench_settings;
  BenchLength bench_length;
  TestSettings test_settings;
  CalibrateSettings calibrate_settings;
  double tolerance = 0;
  bool explain_as_json = false;
  int status = 0;

  CLI::App app("Runs ONNX models on NVIDIA GPUs and on CPUs.", "glowplug");
  app.set_version_flag("--version", "glowplug " GLOWPLUG_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);

  CLI::App& run_command = add_model_command(app, "run", "Run a model on input files", request);
  add_run_flags(run_command, run_settings);
  run_command.callback([&] { run(request, run_settings); });

  CLI::App& bench_command = add_model_command(app, "bench", "Time a model", request, "--input");
  add_generation_flags(bench_command, request.inputs);
  add_length_flags(bench_command, bench_length);
  add_bench_flags(bench_command, bench_settings, request.options);
  add_session_flags(bench_command, request.options);
  bench_command.callback([&] {
    bench_length.apply(bench_settings);
    bench(request, bench_settings);
  });

  CLI::App& explain_command = add_model_command(app, "explain", "Show where each node runs, and the kernels", request);
  add_generation_flags(explain_command, request.inputs);
  explain_command.add_flag("--json", explain_as_json, "Print JSON");
  explain_command.callback([&] { explain(request, explain_as_json); });

  CLI::App& check_command = add_model_command(app, "check", "Compare a precision with fp32 on the CPU", request);
  add_generation_flags(check_command, request.inputs);
  check_command.add_option("--tolerance", tolerance, "The largest relative L2 error that passes")
      ->check(CLI::PositiveNumber);
  check_command.callback([&] { status = check(request, tolerance) ? 0 : kFailure; });

  CLI::App& calibrate_command = add_command(app, "calibrate", "Measure the scales for int8", request.options);
  add_calibrate_flags(calibrate_command, request.model, calibrate_settings);
  calibrate_command.callback([&] { calibrate(request, calibrate_settings); });

  CLI::App& test_command = add_command(app, "test", "Check models against stored outputs", request.options);
  add_test_flags(test_command, test_settings, request.options);
  add_session_flags(test_command, request.options);
  test_command.callback([&] {
    test_settings.is_cuda = test_command["-e"]->as<std::string>() == "cuda";
    status = test(test_settings, request.options) ? 0 : kFailure;
  });

  add_command(app, "doctor", "Check the GPU, its driver, NVRTC and the CPU", request.options).callback([&] {
    doctor(request.options);
  });

  add_compile_command(app, request);

  CLI::App& cache_command = *app.add_subcommand("cache", "Manage the cache of compiled kernels")->require_subcommand(1);
  const auto add_cache_action = [&](const char* name, const char* description, void (*action)(const Options&)) {
    cache_command.add_subcommand(name, description)
        ->callback([&request, action] { action(request.options); })
        ->add_option("folder", request.options.cache_dir, "The cache's folder, if it is not the default one")
        ->type_name("DIR");
  };
  add_cache_action("list", "Show the cache's folder and what it holds", list_cache);
  add_cache_action("clear", "Delete the cache's files, and no others", clear_cache);

  app.add_subcommand("operators", "List the supported operators")->callback(list_operators);

  // The Python package's `glowplug` command takes these before it starts this program.
  for (const auto& [name, description] : {std::pair("suite", "Check and time a list of models beside their peers"),
                                          {"history", "List, merge and export the suite's results"},
                                          {"report", "Turn the suite's results into an HTML page"},
                                          {"stress", "Run a model on many threads, and watch its memory"}}) {
    app.add_subcommand(name, description)->prefix_command()->set_help_flag();
    app.get_subcommand(name)->callback([name = name] {
      fail(ErrorKind::kInvalidArgument, "this command needs the Python package: run python -m glowplug {}", name);
    });
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  }
  if (app.get_subcommands().empty())
    throw CLI::RequiredError(
        "A command (run, bench, explain, check, calibrate, test, doctor, compile, cache or operators)");
  if (std::fflush(stdout) != 0) fail(ErrorKind::kInvalidArgument, "cannot write to standard output");
  return status;
}

int report(std::string_view message, int status) {
  std::fflush(stdout);
  std::fputs(fmt::format("glowplug: {}\n", message).c_str(), stderr);
  return status;
}

}  // namespace
}  // namespace glowplug::cli

int main(int argc, char** argv) {
  using namespace glowplug;
  using namespace glowplug::cli;
  try {
    return parse_and_execute(argc, argv);
  } catch (const CLI::ParseError& error) {
    return report(one_line(error.what()) + " (see --help)", kBadUsage);
  } catch (const Error& error) {
    // A compiler's log, or a dump of the IR, is of no use without its line breaks.
    const bool may_hold_log = error.kind() == ErrorKind::kInternal || error.kind() == ErrorKind::kDevice;
    return report(may_hold_log ? error.what() : one_line(error.what()), kFailure);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailure);
  } catch (const std::exception& error) {
    return report(one_line(error.what()), kFailure);
  }
}
