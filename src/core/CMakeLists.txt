glowplug_layer(core)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
target_include_directories(glowplug_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(glowplug_core PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog_header_only)
