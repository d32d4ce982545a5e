#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "session/dispatcher.h"

namespace glowplug::session {

// What a call ran, for explain() and profile().
struct Trace {
  bool measures = false;
  Explanation explanation;
  std::vector<EngineTiming> timings;

  std::unordered_set<std::shared_ptr<const Variant>> variants;
  std::unordered_set<const importer::Graph*> graphs;
};

// One call's way through the stages of a model.
class Execution {
 public:
  // `trace` may be null.
  Execution(Plan& plan, Devices& devices, Dispatcher& dispatcher, Frame& frame, Trace* trace, Purpose purpose)
      : plan_(plan), devices_(devices), dispatcher_(dispatcher), frame_(frame), trace_(trace), purpose_(purpose) {}

  // Takes the graph's inputs from the frame, and leaves its outputs there.
  void run(const importer::Graph& graph);

 private:
  class HostCall;

  std::shared_ptr<const Variant> run_segment(Stage& stage);
  void run_engine(const std::shared_ptr<const Variant>& variant);
  void store_results(const Variant& variant);
  void run_on_host(const Variant::HostStep& step);
  std::vector<importer::Live> call(const importer::Graph& graph, std::vector<importer::Live> arguments);
  void record(const std::shared_ptr<const Variant>& variant, const Call& call);

  Plan& plan_;
  Devices& devices_;
  Dispatcher& dispatcher_;
  Frame& frame_;
  Trace* trace_;
  Purpose purpose_;
};

}  // namespace glowplug::session
