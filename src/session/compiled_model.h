#pragma once

#include <functional>

#include "gpu/bundle.h"
#include "onnx/context_model.h"
#include "session/options.h"

namespace glowplug::session {

// Where `options` are at their defaults, they become those that the source was compiled with, if it was.
Options with_compiled_options(Options options, const importer::ModelSource& source);
// Null if the source was not compiled.
std::shared_ptr<gpu::Bundle> bundle_in(const importer::ModelSource& source);

// Builds the model under these options, into the bundle.
using RecordKernels = std::function<void(const Options&, const std::shared_ptr<gpu::Bundle>&)>;
// As the context_* options say.
importer::ContextModel compile_model(const importer::ModelSource& source, const Options& options,
                                     const RecordKernels& record);

}  // namespace glowplug::session
