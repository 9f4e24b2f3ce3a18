# Defines hal::hal, the shared library, and hal::hal_static if the static one is installed.
get_filename_component(_hal_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET hal::hal)
    add_library(hal::hal SHARED IMPORTED)
    set_target_properties(hal::hal PROPERTIES
        IMPORTED_LOCATION "${_hal_prefix}/lib/@SONAME@"
        IMPORTED_SONAME "@SONAME@"
        INTERFACE_INCLUDE_DIRECTORIES "${_hal_prefix}/include")
endif()

if(NOT TARGET hal::hal_static AND EXISTS "${_hal_prefix}/lib/libhal.a")
    add_library(hal::hal_static STATIC IMPORTED)
    set_target_properties(hal::hal_static PROPERTIES
        IMPORTED_LOCATION "${_hal_prefix}/lib/libhal.a"
        INTERFACE_INCLUDE_DIRECTORIES "${_hal_prefix}/include")
    target_link_libraries(hal::hal_static INTERFACE @SYSTEM_LIBRARIES@)
endif()

unset(_hal_prefix)
