find_package(GTest REQUIRED)

add_subdirectory(support)

# One program for each folder of unit tests, named after the layer that it tests.
foreach(layer core ir onnx passes provider cpu gpu session)
  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${layer}_test PRIVATE glowplug_${layer} GTest::gmock_main)
    if(layer MATCHES "^(cpu|gpu)$")
      target_link_libraries(${layer}_test PRIVATE glowplug_test_support)
    endif()
    add_test(NAME ${layer} COMMAND ${layer}_test)
  endif()
endforeach()

add_subdirectory(emulator)
