find_package(ONNX REQUIRED)

glowplug_layer(onnx)
target_link_libraries(glowplug_onnx PUBLIC glowplug_ir PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
