find_package(GTest REQUIRED)

add_subdirectory(support)

# One program for each folder of unit tests, named after the layer that it tests.
foreach(layer core ir onnx passes provider cpu nvrtc gpu session capi)
  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_test PRIVATE glowplug_${layer} GTest::gmock_main)
    target_compile_options(${layer}_test PRIVATE -O0)  # optimising tests takes longer than running them
    if(layer MATCHES "^(cpu|gpu)$")
      target_link_libraries(${layer}_test PRIVATE glowplug_test_support)
    endif()
    if(layer MATCHES "^(session|capi)$")
      target_sources(${layer}_test PRIVATE unit/own_cache.cc)
    endif()
    if(NOT layer STREQUAL gpu)
      add_test(NAME ${layer} COMMAND ${layer}_test)
    endif()
  endif()
endforeach()

add_dependencies(nvrtc_test glowplug-nvrtc)
find_library(GLOWPLUG_NVRTC_LIBRARY nvrtc REQUIRED)
target_compile_definitions(nvrtc_test PRIVATE GLOWPLUG_NVRTC_LIBRARY="${GLOWPLUG_NVRTC_LIBRARY}")

# Without a card, no test of `gpu` runs. NVRTC comes with its header, so `gpu_builds` always must.
add_test(NAME gpu COMMAND gpu_test --gtest_filter=-*BuildFor*)
set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")

if(NOT GLOWPLUG_SANITIZE)
  add_test(NAME gpu_builds COMMAND gpu_test --gtest_filter=*BuildFor*)
  set_tests_properties(gpu_builds PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED|PASSED  . 0 tests")
  add_test(NAME capi_installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed/c_library.sh ${PROJECT_BINARY_DIR} ${CMAKE_COMMAND})
  set_tests_properties(capi_installed PROPERTIES ENVIRONMENT GLOWPLUG_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endif()

add_subdirectory(emulator)
add_subdirectory(fuzz)
