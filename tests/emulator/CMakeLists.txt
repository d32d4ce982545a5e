# Stand-ins for libcuda and libnvrtc, which a program finds through LD_LIBRARY_PATH. See docs/building.md.
file(GLOB driver_sources CONFIGURE_DEPENDS *.cc driver/*.cc)
list(FILTER driver_sources EXCLUDE REGEX "nvrtc.cc$")
add_library(emulated_cuda SHARED ${driver_sources})
target_link_libraries(emulated_cuda PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_source_files_properties(tensor_cores.cc PROPERTIES COMPILE_OPTIONS "-O3;-march=x86-64-v3")

add_library(emulated_nvrtc SHARED nvrtc.cc)
target_compile_definitions(emulated_nvrtc PRIVATE GLOWPLUG_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
                           GLOWPLUG_DEVICE_DIR="${CMAKE_CURRENT_SOURCE_DIR}/device"
                           GLOWPLUG_KERNEL_CACHE="${PROJECT_BINARY_DIR}/emulator/kernels")
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)

foreach(library emulated_cuda emulated_nvrtc)
  target_include_directories(${library} PRIVATE ..)
  target_include_directories(${library} SYSTEM PRIVATE ${GLOWPLUG_CUDA_INCLUDE_DIR})
  # AddressSanitizer cannot follow the fibers from stack to stack.
  target_compile_options(${library} PRIVATE -fno-sanitize=all)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
endforeach()
add_custom_target(emulator DEPENDS emulated_cuda emulated_nvrtc)

function(add_emulated_test name program)
  add_dependencies(${program} emulator)
  add_test(NAME ${name} COMMAND ${program} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator
                       FAIL_REGULAR_EXPRESSION "PASSED  . 0 tests")
endfunction()

add_executable(emulator_test ../unit/emulator/faults_test.cc)
target_link_libraries(emulator_test PRIVATE glowplug_gpu GTest::gmock_main)
target_compile_options(emulator_test PRIVATE -O0)
add_emulated_test(emulator emulator_test --gtest_death_test_style=threadsafe)  # a forked child cannot use CUDA
add_emulated_test(capi_emulated capi_test --gtest_filter=*OnGpu*)
add_emulated_test(session_emulated session_test --gtest_filter=Gpu/*)

if(GLOWPLUG_SANITIZE)
  # By default AddressSanitizer holds back more freed memory than the tests of memory allow.
  set_property(TEST session_emulated APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=quarantine_size_mb=32)
  # The sanitizers see only the provider's host code, which a few graphs cover.
  add_emulated_test(gpu_emulated gpu_test --gtest_filter=*Fp16/*block*:*Fp32/*out_of_range*)
else()
  add_emulated_test(gpu_emulated_fp32 gpu_test --gtest_filter=*GpuCase.Fp32/*)
  # Other precisions and older cards change mainly products and attention. A card runs every case in each of them.
  add_emulated_test(gpu_emulated_fp16 gpu_test --gtest_filter=*GpuCase.Fp16/*-*casts*:*int*:*double)
  set(graphs *block feed_forward product_37_by_83 convolution_stem quantised_products attention_odd_sizes)
  list(JOIN graphs ":*GpuCase.*/" graphs)
  add_emulated_test(gpu_emulated_others gpu_test --gtest_filter=*GpuCase.*/${graphs}-*.Fp32/*:*.Fp16/*)
  add_emulated_test(gpu_emulated_rest gpu_test --gtest_filter=-*GpuCase*:*BuildFor*)
  # With so few SMs, each block of a persistent kernel takes several tiles.
  set_property(TEST gpu_emulated_rest APPEND PROPERTY ENVIRONMENT GLOWPLUG_EMULATOR_SMS=4)
endif()
