find_package(ONNX REQUIRED)

glowplug_layer(onnx)
target_link_libraries(glowplug_onnx PUBLIC glowplug_ir PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# <sys/mman.h> defines MAP_TYPE, which is also a name in ONNX's parser.
set_source_files_properties(file_bytes.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Under ThreadSanitizer, protobuf's headers give each message a member that the prebuilt libraries lack.
if(GLOWPLUG_SANITIZE MATCHES thread)
  target_compile_options(glowplug_onnx PRIVATE -fno-sanitize=thread)
endif()
