find_package(ONNX REQUIRED)

glowplug_layer(onnx)
target_link_libraries(glowplug_onnx PUBLIC glowplug_ir PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# <sys/mman.h> defines MAP_TYPE, which is also a name in ONNX's parser.
set_source_files_properties(file_bytes.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
