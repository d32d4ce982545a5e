glowplug_layer(ir)
target_link_libraries(glowplug_ir PUBLIC glowplug_core)
# Whole weights pass through these loops, which only -O3 vectorises.
set_source_files_properties(interpreter/elements.cc interpreter/movement.cc PROPERTIES COMPILE_OPTIONS -O3)
