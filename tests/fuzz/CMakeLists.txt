# It links only with Clang: see dev_fuzz in ./dev.
add_executable(fuzzer EXCLUDE_FROM_ALL targets.cc ${PROJECT_SOURCE_DIR}/src/cli/npy.cc ${PROJECT_SOURCE_DIR}/src/cli/text.cc)
target_link_libraries(fuzzer PRIVATE glowplug_session)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
