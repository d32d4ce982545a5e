find_package(ONNX REQUIRED)
# Only the headers: ONNX Runtime hands the plugin its functions.
find_path(GLOWPLUG_ORT_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(glowplug_ort_plugin MODULE ${sources})
target_compile_definitions(glowplug_ort_plugin PRIVATE GLOWPLUG_VERSION="${PROJECT_VERSION}")
target_include_directories(glowplug_ort_plugin SYSTEM PRIVATE ${GLOWPLUG_ORT_INCLUDE_DIR})
# libonnx comes first: it may hold the protos too, and loading two copies of them aborts the process.
target_link_libraries(glowplug_ort_plugin PRIVATE glowplug_session ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# libonnx's schemas and protobuf's descriptors cannot be unloaded, so it stays once it is loaded.
target_link_options(glowplug_ort_plugin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
# Each of its files includes ONNX Runtime's large header.
set_target_properties(glowplug_ort_plugin PROPERTIES UNITY_BUILD ON INSTALL_RPATH $ORIGIN)

install(TARGETS glowplug_ort_plugin LIBRARY DESTINATION lib/glowplug COMPONENT library)
